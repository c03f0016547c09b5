#include "server/daemon/http/connections.h"

#include "common/clock.h"
#include "common/limits.h"
#include "common/text.h"
#include "server/daemon/http/request.h"
#include "server/daemon/http/socket.h"
#include "server/protocol/token.h"

#include <inttypes.h>
#include <poll.h>

struct connection {
    struct connections *connections;
    struct lws *wsi;
    struct request *request; /* or NULL */
    struct account *account; /* NULL once it has been cut off */
    int64_t since_ms;        /* when it came to that account */
    TAILQ_ENTRY(connection) in_account;
};

struct account {
    char token_id[NAME_SIZE];
    TAILQ_HEAD(, connection) connections; /* oldest first */
    int64_t count;
    TAILQ_ENTRY(account) in_connections;
};

struct connections {
    const struct limits *limits;
    struct account strangers;
    TAILQ_HEAD(, account) tokens; /* those that have a connection, or had since the last review */
};

struct connections *connections_new(const struct limits *limits)
{
    struct connections *connections = NEW(struct connections);
    connections->limits = limits;
    TAILQ_INIT(&connections->strangers.connections);
    TAILQ_INIT(&connections->tokens);
    return connections;
}

static void account_free(struct connections *connections, struct account *account)
{
    TAILQ_REMOVE(&connections->tokens, account, in_connections);
    free(account);
}

void connections_free(struct connections *connections)
{
    struct account *account;
    TAILQ_FOREACH_SAFE(account, &connections->tokens, in_connections)
        account_free(connections, account);
    free(connections);
}

static struct account *account_of(struct connections *connections, const struct token *token)
{
    struct account *account;
    TAILQ_FOREACH(account, &connections->tokens, in_connections)
        if (text_equal(account->token_id, token->id))
            return account;
    account = NEW(struct account);
    text_copy(account->token_id, sizeof(account->token_id), token->id);
    TAILQ_INIT(&account->connections);
    TAILQ_INSERT_TAIL(&connections->tokens, account, in_connections);
    return account;
}

static void connection_move(struct connection *connection, struct account *account)
{
    if (connection->account) {
        TAILQ_REMOVE(&connection->account->connections, connection, in_account);
        connection->account->count--;
    }
    connection->account = account;
    if (account) {
        connection->since_ms = clock_monotonic_ms();
        TAILQ_INSERT_TAIL(&account->connections, connection, in_account);
        account->count++;
    }
}

/* libwebsockets closes it on the loop's next turn, where no callback is under way. */
static void connection_cut_off(struct connection *connection)
{
    connection_move(connection, NULL);
    shutdown(lws_get_socket_fd(connection->wsi), SHUT_RDWR);
    lws_set_timeout(connection->wsi, PENDING_TIMEOUT_USER_OK, LWS_TO_KILL_ASYNC);
}

/* The memory that it takes, or soon will, here and in a worker. */
static uint64_t connection_weight(const struct connection *connection)
{
    const struct request *request = connection->request;
    if (!request)
        return 0;
    if (request->socket)
        return socket_queued(request->socket);
    bool reading =
        request->unread && !request->started && request->route && request->route->body != BODY_NONE;
    /* Of a longer body, which is passed on as it comes, no more than this is ever here. */
    uint64_t body = !reading ? 0 : request->length < 0 ? MIB : MIN((uint64_t)request->length, MIB);
    return body + request->output.length + request->promised;
}

static uint64_t account_weight(const struct account *account)
{
    uint64_t weight = 0;
    const struct connection *connection;
    TAILQ_FOREACH(connection, &account->connections, in_account)
        weight += connection_weight(connection);
    return weight;
}

static void account_lighten(struct account *account, uint64_t most)
{
    for (uint64_t weight = account_weight(account); weight > most;) {
        struct connection *connection, *heaviest = TAILQ_FIRST(&account->connections);
        TAILQ_FOREACH(connection, &account->connections, in_account)
            if (connection_weight(connection) > connection_weight(heaviest))
                heaviest = connection;
        weight -= connection_weight(heaviest);
        connection_cut_off(heaviest);
    }
}

/* Another node's call has no token, and may wait long for its answer. */
static bool connection_awaits_server(const struct connection *connection)
{
    const struct request *request = connection->request;
    return request && request->held && !request->unread;
}

static void strangers_thin_out(struct connections *connections)
{
    const struct limits *limits = connections->limits;
    int64_t overdue_ms = clock_monotonic_ms() - limits->socket_dead_s * 1000;
    struct connection *connection;
    TAILQ_FOREACH_SAFE(connection, &connections->strangers.connections, in_account) {
        bool newest = !TAILQ_NEXT(connection, in_account);
        bool crowded = !newest && connections->strangers.count > limits->idle_connections;
        if (!crowded && connection->since_ms > overdue_ms)
            break;
        if (!connection_awaits_server(connection))
            connection_cut_off(connection);
    }
}

/* While the server does not read a body, as when a person has yet to approve it, libwebsockets no
 * longer watches the socket. */
static void account_review_requests(struct account *account)
{
    struct connection *connection;
    TAILQ_FOREACH_SAFE(connection, &account->connections, in_account) {
        struct request *request = connection->request;
        if (request && request->paused &&
            poll(&(struct pollfd){lws_get_socket_fd(connection->wsi)}, 1, 0) > 0)
            connection_cut_off(connection);
        else if (request)
            intake_review(request);
    }
}

void connections_review(struct connections *connections)
{
    strangers_thin_out(connections);
    account_review_requests(&connections->strangers);
    struct account *account;
    TAILQ_FOREACH_SAFE(account, &connections->tokens, in_connections) {
        account_review_requests(account);
        account_lighten(account, (uint64_t)connections->limits->token_buffer_bytes);
        if (account->count == 0)
            account_free(connections, account);
    }
}

void http_connection_open(struct connections *connections, struct lws *wsi)
{
    struct connection *connection = NEW(struct connection);
    *connection = (struct connection){connections, wsi};
    lws_set_opaque_user_data(wsi, connection);
    connection_move(connection, &connections->strangers);
    strangers_thin_out(connections);
}

void http_connection_close(struct lws *wsi)
{
    AUTO_FREE struct connection *connection = lws_get_opaque_user_data(wsi);
    lws_set_opaque_user_data(wsi, NULL);
    if (connection)
        connection_move(connection, NULL);
}

struct request *http_connection_request(struct lws *wsi)
{
    const struct connection *connection = lws_get_opaque_user_data(wsi);
    return connection ? connection->request : NULL;
}

void http_connection_set_request(struct lws *wsi, struct request *request)
{
    struct connection *connection = lws_get_opaque_user_data(wsi);
    connection->request = request;
    if (connection->account)
        connection_move(connection, &connection->connections->strangers);
}

static bool account_has_room(const struct account *account, const struct connection *newcomer,
                             struct error *err)
{
    const struct limits *limits = newcomer->connections->limits;
    if (account->count >= limits->token_connections)
        return error_set(err, ERROR_RATE_LIMITED,
                         "this token has %" PRId64
                         " requests and sockets open; close one (limit token_connections)",
                         account->count);
    return account_weight(account) + connection_weight(newcomer) <=
               (uint64_t)limits->token_buffer_bytes ||
           error_set(err, ERROR_RATE_LIMITED,
                     "this token's unfinished requests and unread answers would pass %" PRId64
                     " bytes (limit token_buffer_bytes)",
                     limits->token_buffer_bytes);
}

bool http_connection_admit(struct request *request, struct error *err)
{
    struct connection *connection = lws_get_opaque_user_data(request->wsi);
    struct connections *connections = connection->connections;
    if (!connection->account)
        return error_set(err, ERROR_CANCELLED, "the connection is closing");
    if (request->route->roles == ROLES_PUBLIC) {
        if (request->unread)
            account_lighten(&connections->strangers,
                            (uint64_t)connections->limits->token_buffer_bytes);
        return true;
    }
    /* Whoever has run into a limit must be able to end what holds them there. */
    bool ends = text_equal(request->route->verb, "DELETE") && !request->unread;
    struct account *account = account_of(connections, &request->token);
    if (!ends && !account_has_room(account, connection, err))
        return false;
    connection_move(connection, account);
    return true;
}
