#include "server/cli/forwarder.h"

#include "common/list.h"
#include "common/text.h"
#include "server/cli/client.h"
#include "server/cli/output.h"
#include "server/cli/upstream.h"
#include "server/cli/verbs.h"
#include "server/daemon/ports/channel.h"
#include "server/daemon/ports/forward.h"

#include <netinet/tcp.h>
#include <signal.h>

#define HOST "127.0.0.1"
#define SESSION "/v1/sessions/*"
#define PORTS SESSION "/ports"
#define TTL_DEFAULT_S (30 * 86400)

static const int SIGNALS[] = {SIGINT, SIGTERM, SIGHUP};

const struct field FORWARDER_OPTIONS[] = {
    {"ttl_s", FIELD_INTEGER, "How long it works; by default as long as the session"},
    {0},
};

struct forwarder {
    uv_loop_t *loop;
    int fd;
    uv_poll_t listener;
    uv_signal_t signals[ARRAY_SIZE(SIGNALS)];
    struct lws_context *upstreams;
    char *path, *session_path, *token;
    TAILQ_HEAD(, connection) connections;
    int status;
};

struct connection {
    struct forwarder *forwarder;
    struct channel channel;
    struct upstream *upstream; /* NULL once it is done */
    bool end_passed;
    TAILQ_ENTRY(connection) in_forwarder;
};

static void connection_free(struct connection *connection, bool reset)
{
    upstream_close(connection->upstream);
    channel_close(&connection->channel, reset);
    TAILQ_REMOVE(&connection->forwarder->connections, connection, in_forwarder);
    free(connection);
}

static void connection_advance(void *owner)
{
    struct connection *connection = owner;
    struct channel *channel = &connection->channel;
    struct upstream *upstream = connection->upstream;
    if (upstream && !upstream_congested(upstream)) {
        if (channel->input.length > 0)
            upstream_send_bytes(upstream, channel->input.data, channel->input.length);
        buffer_clear(&channel->input);
        if (channel->ended && !channel->failed && !connection->end_passed)
            upstream_send(upstream, FORWARD_END, strlen(FORWARD_END));
        connection->end_passed = channel->ended;
    }
    channel_flush(channel);
    if (channel->failed || (!upstream && channel->output.length == 0))
        connection_free(connection, channel->failed);
    else if (upstream)
        upstream_pause(upstream, channel_congested(channel));
}

static void on_bytes(void *owner, const void *data, size_t size)
{
    buffer_append(&((struct connection *)owner)->channel.output, data, size);
    connection_advance(owner);
}

static void on_message(void *owner, const char *text, size_t length)
{
    struct connection *connection = owner;
    if (text_equal(text, FORWARD_DONE))
        upstream_close(STEAL(connection->upstream));
    channel_end(&connection->channel);
    connection_advance(connection);
}

/* Returns whether the session has ended. Leaves `why` alone if nothing is wrong with it. */
static bool check_session(const struct forwarder *forwarder, struct error *why)
{
    struct error err;
    json_auto_t *session = client_call("GET", forwarder->session_path, NULL, &err);
    const char *state = json_get_string(session, "state", "");
    bool ended = text_equal(state, "ended") || text_equal(state, "failed");
    if (ended)
        error_set(why, ERROR_WRONG_STATE, "the session has ended: %s",
                  json_get_string(session, "end_reason", state));
    else if (!session)
        *why = err;
    return ended;
}

static void on_close(void *owner, const struct error *why)
{
    struct connection *connection = owner;
    struct forwarder *forwarder = connection->forwarder;
    connection->upstream = NULL;
    connection_free(connection, true);
    if (!why)
        return;
    /* libwebsockets does not pass on why a handshake was refused. */
    struct error cause = *why;
    bool ended = (why->code == ERROR_UNAVAILABLE || why->code == ERROR_WRONG_STATE) &&
                 check_session(forwarder, &cause);
    int status = output_error(&cause);
    if (ended || cause.code == ERROR_NOT_FOUND || cause.code == ERROR_UNAUTHORIZED) {
        forwarder->status = status;
        uv_stop(forwarder->loop);
    }
}

static void on_connection(uv_poll_t *poll, int status, int events)
{
    static const struct upstream_ops OPS = {on_message, connection_advance, on_close, on_bytes};
    struct forwarder *forwarder = poll->data;
    int fd = accept4(forwarder->fd, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
    if (fd < 0)
        return;
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    struct connection *connection = NEW(struct connection);
    connection->forwarder = forwarder;
    connection->upstream = upstream_new(forwarder->loop, &OPS, connection);
    TAILQ_INSERT_TAIL(&forwarder->connections, connection, in_forwarder);
    channel_open(&connection->channel, forwarder->loop, fd, NULL, false, connection_advance,
                 connection);
    upstream_dial(connection->upstream, forwarder->upstreams, forwarder->path, forwarder->token);
}

static void on_signal(uv_signal_t *handle, int signal)
{
    uv_stop(handle->loop);
}

static void serve(struct forwarder *forwarder, json_t *shown, bool as_json)
{
    signal(SIGPIPE, SIG_IGN);
    for (size_t i = 0; i < ARRAY_SIZE(SIGNALS); i++) {
        uv_signal_init(forwarder->loop, &forwarder->signals[i]);
        uv_signal_start(&forwarder->signals[i], on_signal, SIGNALS[i]);
    }
    uv_poll_init(forwarder->loop, &forwarder->listener, forwarder->fd);
    forwarder->listener.data = forwarder;
    uv_poll_start(&forwarder->listener, UV_READABLE, on_connection);
    if (as_json)
        json_dumpf(shown, stdout, 0);
    puts(as_json ? "" : json_get_string(shown, "address", ""));
    fflush(stdout);
    uv_run(forwarder->loop, UV_RUN_DEFAULT);

    for (size_t i = 0; i < ARRAY_SIZE(SIGNALS); i++)
        uv_close((uv_handle_t *)&forwarder->signals[i], NULL);
    uv_close((uv_handle_t *)&forwarder->listener, NULL);
    struct connection *connection;
    TAILQ_FOREACH_SAFE(connection, &forwarder->connections, in_forwarder)
        connection_free(connection, true);
    upstreams_close(&forwarder->upstreams);
    uv_run(forwarder->loop, UV_RUN_DEFAULT);
    upstreams_close(&forwarder->upstreams);
}

static bool read_ports(const char *text, uint64_t *local, uint64_t *remote, struct error *err)
{
    const char *colon = strchr(text, ':');
    AUTO_FREE char *first = xstrndup(text, strcspn(text, ":"));
    return (text_to_unsigned(first, UINT16_MAX, local) &&
            text_to_unsigned(colon ? colon + 1 : first, UINT16_MAX, remote) && *remote) ||
           error_set(err, ERROR_BAD_REQUEST,
                     "give the guest's port, or LOCAL:PORT such as 15432:5432, not \"%s\"", text);
}

/* Leaves the port that it got in `port`. */
static int listen_on(uint64_t *port, struct error *err)
{
    struct sockaddr_in address;
    uv_ip4_addr(HOST, (int)*port, &address);
    AUTO_CLOSE int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) != 0 ||
        bind(fd, (struct sockaddr *)&address, sizeof(address)) != 0 || listen(fd, SOMAXCONN) != 0 ||
        getsockname(fd, (struct sockaddr *)&address, &(socklen_t){sizeof(address)}) != 0) {
        error_errno(err, "cannot listen on port %u here; name another as LOCAL:PORT, or 0 for any",
                    (unsigned)*port);
        return -1;
    }
    *port = ntohs(address.sin_port);
    return fd_steal(&fd);
}

int forwarder_run(json_t *options, char **arguments, bool as_json)
{
    struct error err;
    uint64_t local = 0, remote = 0;
    AUTO_CLOSE int fd =
        read_ports(arguments[1], &local, &remote, &err) ? listen_on(&local, &err) : -1;
    if (fd < 0)
        return output_local_error(&err);
    AUTO_FREE char *ports = verbs_path(PORTS, arguments, NULL);
    json_auto_t *port =
        client_call("POST", ports,
                    json_pack("{sI ss sI}", "port", (json_int_t)remote, "protocol", "tcp", "ttl_s",
                              (json_int_t)json_get_integer(options, "ttl_s", TTL_DEFAULT_S)),
                    &err);
    AUTO_FREE char *token = port ? client_token(&err) : NULL;
    if (!token)
        return output_error(&err);

    AUTO_FREE char *id = client_escape(json_get_string(port, "id", ""));
    AUTO_FREE char *own = xasprintf("%s/%s", ports, id), *path = xasprintf("%s/tcp", own);
    AUTO_FREE char *session_path = verbs_path(SESSION, arguments, NULL);
    struct forwarder forwarder = {uv_default_loop(), fd, .path = path, .session_path = session_path,
                                  .token = token};
    TAILQ_INIT(&forwarder.connections);
    json_object_set_new(port, "address", json_sprintf(HOST ":%u", (unsigned)local));
    if (upstreams_open(&forwarder.upstreams, forwarder.loop, &err))
        serve(&forwarder, port, as_json);
    else
        forwarder.status = output_local_error(&err);
    json_decref(client_call("DELETE", own, NULL, &err));
    return forwarder.status;
}
