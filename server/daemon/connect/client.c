#include "server/daemon/connect/client.h"

#include "common/limits.h"
#include "common/text.h"
#include "server/daemon/http/request.h"
#include "server/daemon/http/socket.h"
#include "server/daemon/sessions/life.h"
#include "server/daemon/sessions/opening.h"

#define OWN_METHOD "Deskbox.getSession"
#define OWN_COMMAND_BYTES 512
#define BACKLOG_BYTES MIB
#define BACKLOG_COMMANDS 1000
#define UNREAD_BYTES (16 * MIB)
#define CDP_SERVER_ERROR (-32000)
/* How long a refused client has to send a command, and then to send those that go with it. */
#define FIRST_COMMAND_MS 10000
#define LAST_COMMAND_MS 100

struct connect_client {
    struct sessions *sessions;
    struct request *request; /* until it is known what the client wants */
    struct socket *socket;   /* NULL if the client has left before that */
    char *base_url;
    struct opening opening;

    struct session *session; /* which outlives the stream */
    bool created;            /* the session was started for this client */
    struct stream *stream;
    bool heard;   /* the worker has sent something, so it has not refused the client */
    bool writing; /* a message of the worker's is only partly written */

    struct buffer command; /* the one that is arriving, while it is not passed on */
    json_t *backlog;       /* the commands, as text, until the worker is heard */
    size_t backlog_bytes;
    json_t *answers; /* our own, which wait for the end of the worker's message */

    bool refused, told;
    struct error refusal;
    struct timer closing;
};

static void client_free(struct connect_client *client)
{
    opening_cancel(&client->opening);
    timer_free(&client->closing);
    buffer_free(&client->command);
    json_decref(client->backlog);
    json_decref(client->answers);
    free(client->base_url);
    free(client);
}

static void leave_session(struct connect_client *client, bool cut_off)
{
    struct stream *stream = STEAL(client->stream);
    if (stream && stream_congested(stream))
        stream_fail(stream, ERROR(ERROR_CANCELLED, "the client left"));
    else
        stream_close(stream, NULL);
    if (client->session)
        linger_remove_client(STEAL(client->session), cut_off);
}

static void client_close(struct connect_client *client, const struct error *why)
{
    socket_close(STEAL(client->socket), why);
    leave_session(client, why);
    if (!client->request)
        client_free(client);
}

/* Our own answers */

static void send_answers(struct connect_client *client)
{
    if (client->writing)
        return;
    for (size_t i = 0; i < json_array_size(client->answers); i++) {
        AUTO_BUFFER struct buffer text = {0};
        json_write(&text, json_array_get(client->answers, i));
        socket_write(client->socket, text.data, text.length, false, true);
    }
    json_array_clear(client->answers);
}

/* Steals `result`, or gives `err` if that is NULL. */
static void answer(struct connect_client *client, const json_t *command, json_t *result,
                   const struct error *err)
{
    json_t *error = result ? NULL
                           : json_pack("{si so ss}", "code", CDP_SERVER_ERROR, "message",
                                       json_sprintf("Deskbox refused: %s", err->message), "data",
                                       error_name(err->code));
    json_array_append_new(client->answers,
                          json_pack("{sI ss* so* so*}", "id",
                                    (json_int_t)json_get_integer(command, "id", 0), "sessionId",
                                    json_get_string(command, "sessionId", NULL), "result", result,
                                    "error", error));
    send_answers(client);
}

static json_t *describe_session(struct connect_client *client, struct error *err)
{
    struct session *session = client->session;
    AUTO_FREE char *viewer =
        session_token(session, ROLE_VIEWER, socket_token(client->socket), 0, err);
    return viewer ? json_pack("{ss so}", "id", session->record.id, "view_url",
                              session_console_url(session, client->base_url, "", viewer))
                  : NULL;
}

static bool answer_own_command(struct connect_client *client, const void *text, size_t size)
{
    struct error err;
    if (size > OWN_COMMAND_BYTES || !memmem(text, size, OWN_METHOD, strlen(OWN_METHOD)))
        return false;
    json_auto_t *command = json_parse(text, size, &err);
    if (!text_equal(json_get_string(command, "method", NULL), OWN_METHOD))
        return false;
    answer(client, command, describe_session(client, &err), &err);
    return true;
}

static void on_closing(void *owner)
{
    struct connect_client *client = owner;
    client_close(client, &client->refusal);
}

static void answer_with_refusal(struct connect_client *client, const void *text, size_t size)
{
    struct error err;
    json_auto_t *command = json_parse(text, size, &err);
    answer(client, command, NULL, &client->refusal);
    if (!client->told)
        timer_start(&client->closing, LAST_COMMAND_MS);
    client->told = true;
}

/* Commands */

/* Returns false if the worker did not get it. */
static bool run_command(struct connect_client *client, const void *text, size_t size)
{
    if (client->refused) {
        answer_with_refusal(client, text, size);
        return false;
    }
    if (answer_own_command(client, text, size))
        return false;
    stream_send(client->stream, text, size);
    return true;
}

static void run_backlog(struct connect_client *client)
{
    json_auto_t *backlog = client->backlog;
    client->backlog = json_array();
    size_t index;
    json_t *text;
    json_array_foreach(backlog, index, text)
        if (run_command(client, json_string_value(text), json_string_length(text)))
            json_array_append(client->backlog, text);
}

static void take_command(struct connect_client *client)
{
    struct buffer *command = &client->command;
    const char *text = buffer_text(command);
    bool unanswered =
        !(client->stream || client->refused) || run_command(client, text, command->length);
    if (unanswered && !client->heard) {
        json_array_append_new(client->backlog, json_stringn_nocheck(text, command->length));
        client->backlog_bytes += command->length;
    }
    buffer_clear(command);
}

static bool is_backlog_full(const struct connect_client *client)
{
    return client->backlog_bytes + client->command.length > BACKLOG_BYTES ||
           json_array_size(client->backlog) > BACKLOG_COMMANDS;
}

static void forget_backlog(struct connect_client *client)
{
    json_array_clear(client->backlog);
    client->backlog_bytes = 0;
}

/* Only a short command can be ours, so the server holds no long one once the worker is there. */
static void pass_on_piece(struct connect_client *client, const uint8_t *data, size_t size,
                          bool last)
{
    if (client->command.length)
        stream_write(client->stream, client->command.data, client->command.length);
    buffer_free(&client->command);
    (last ? stream_send : stream_write)(client->stream, data, size);
}

static void on_client_data(void *owner, const uint8_t *data, size_t size, size_t offset,
                           bool binary, bool last)
{
    struct connect_client *client = owner;
    if (client->stream && offset + size > OWN_COMMAND_BYTES) {
        pass_on_piece(client, data, size, last);
    } else {
        buffer_append(&client->command, data, size);
        if (last)
            take_command(client);
    }
    if (is_backlog_full(client) && client->stream)
        forget_backlog(client);
    if (is_backlog_full(client))
        client_close(client, ERROR(ERROR_TOO_LARGE, "until the session runs, commands may number "
                                                    "1,000 and have 1 MiB in all"));
    else if (json_array_size(client->answers) > BACKLOG_COMMANDS ||
             socket_queued(client->socket) > UNREAD_BYTES)
        client_close(client, ERROR(ERROR_RATE_LIMITED, "read the answers before asking again"));
    else if (client->stream && stream_congested(client->stream))
        socket_pause(client->socket, true);
}

static void on_client_drain(void *owner)
{
    struct connect_client *client = owner;
    if (client->stream)
        stream_resume(client->stream);
}

static void on_client_close(void *owner)
{
    struct connect_client *client = owner;
    client->socket = NULL;
    leave_session(client, false);
    if (!client->request)
        client_free(client);
}

/* The worker */

static void on_worker_data(void *owner, const uint8_t *data, size_t size, bool last)
{
    struct connect_client *client = owner;
    client->heard = true;
    forget_backlog(client);
    socket_write(client->socket, data, size, false, last);
    client->writing = !last;
    send_answers(client);
    if (socket_congested(client->socket))
        stream_pause(client->stream);
}

static void on_worker_drain(void *owner)
{
    struct connect_client *client = owner;
    socket_pause(client->socket, false);
}

static void on_worker_close(void *owner, json_t *result, const struct error *err)
{
    struct connect_client *client = owner;
    struct error late;
    client->stream = NULL;
    if (outcome_failed(result, &late))
        err = &late;
    if (!err || client->heard) {
        client_close(client, err);
        return;
    }
    /* A policy that allows no CDP would leave a session behind at each try. */
    struct session *useless =
        client->created && err->code == ERROR_POLICY_DENIED ? client->session : NULL;
    connect_client_refuse(client, err);
    if (useless)
        session_end(useless, "its policy refused its client", NULL, NULL);
}

/* Returns false, and frees the client, if it has left. */
static bool release_request(struct connect_client *client)
{
    if (client->request)
        request_release(STEAL(client->request));
    if (client->socket)
        return true;
    client_free(client);
    return false;
}

void connect_client_refuse(struct connect_client *client, const struct error *why)
{
    if (!release_request(client))
        return;
    leave_session(client, true);
    client->refused = true;
    client->refusal = *why;
    timer_start(&client->closing, FIRST_COMMAND_MS);
    socket_pause(client->socket, false);
    run_backlog(client);
}

void connect_client_join(struct connect_client *client, const char *id)
{
    static const struct stream_ops OPS = {
        .on_data = on_worker_data, .on_drain = on_worker_drain, .on_close = on_worker_close};
    if (!release_request(client))
        return;
    const struct token *token = socket_token(client->socket);
    struct error err;
    client->session = sessions_running(client->sessions, token, id, &err);
    if (!client->session) {
        connect_client_refuse(client, &err);
        return;
    }
    linger_add_client(client->session);
    client->stream =
        session_open_stream(client->session, token, client->base_url,
                            json_pack("{ss s{}}", "op", "cdp", "params"), &OPS, client);
    run_backlog(client);
}

static void on_opened(void *owner, json_t *outcome)
{
    struct error err;
    if (outcome_failed(outcome, &err))
        connect_client_refuse(owner, &err);
    else
        connect_client_join(owner, json_get_string(outcome, "id", ""));
}

void connect_client_create(struct connect_client *client, json_t *fields)
{
    struct request *request = STEAL(client->request);
    client->created = true;
    if (client->socket) {
        opening_start(&client->opening, client->sessions, request, fields, on_opened, client);
    } else {
        json_decref(fields);
        client_free(client);
    }
    request_release(request);
}

struct connect_client *connect_client_new(struct sessions *sessions, struct request *request)
{
    static const struct socket_ops OPS = {on_client_data, on_client_drain, on_client_close};
    struct connect_client *client = NEW(struct connect_client);
    *client =
        (struct connect_client){sessions, request, .base_url = xstrdup(request_base_url(request)),
                                .backlog = json_array(), .answers = json_array()};
    timer_init(&client->closing, sessions->loop, on_closing, client);
    /* The worker holds it to the session's own limit, which may be lower. */
    client->socket = socket_upgrade(
        request, (struct message_limit){LIMIT_CDP_MESSAGE, "cdp_message_bytes"}, &OPS, client);
    return client;
}
