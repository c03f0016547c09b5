#include "common/clock.h"
#include "common/text.h"
#include "server/daemon/config/config.h"
#include "server/daemon/http/status.h"
#include "server/daemon/ports/client_private.h"
#include "server/daemon/ports/rewrite.h"
#include "server/daemon/ports/sandbox_id.h"

#define RECORDED_PATH_MAX 2048

static void become_idle(struct client *client)
{
    client->idle_since_ms = clock_monotonic_ms();
    client->ports->idle_count++;
    TAILQ_INSERT_TAIL(&client->ports->idle, client, in_ports);
}

static void leave_idle(struct client *client)
{
    client->ports->idle_count--;
    TAILQ_REMOVE(&client->ports->idle, client, in_ports);
}

void client_take_stream(struct client *client, struct stream *stream, enum client_phase phase)
{
    client->stream = stream;
    client->phase = phase;
    leave_idle(client);
    TAILQ_INSERT_TAIL(&client->ports->busy, client, in_ports);
}

void client_forget_stream(struct client *client)
{
    client->stream = NULL;
    buffer_free(&client->reply_head);
    TAILQ_REMOVE(&client->ports->busy, client, in_ports);
    become_idle(client);
}

static void drop_stream(struct client *client, const struct error *why)
{
    if (!client->stream)
        return;
    stream_fail(client->stream, why);
    client_forget_stream(client);
}

static void client_free(struct client *client)
{
    bool cut_short =
        client->phase == CLIENT_BROKEN || client->stream || client->channel.output.length > 0;
    drop_stream(client, ERROR(ERROR_CANCELLED, "the client left"));
    leave_idle(client);
    channel_close(&client->channel, cut_short);
    visit_free(&client->visit);
    free(client);
}

/* Answers */

void client_send_head(struct client *client, int status, const struct head *head)
{
    buffer_printf(&client->channel.output, "HTTP/1.1 %d %s\r\n", status, status_text(status));
    head_write(head, &client->channel.output);
}

void client_answer(struct client *client, int status, struct head *head, const char *body)
{
    head_add(head, "Cache-Control", "no-store");
    head_add(head, "X-Content-Type-Options", "nosniff");
    head_add(head, "Content-Length", "%zu", strlen(body));
    head_add(head, "Connection", "close");
    client_send_head(client, status, head);
    if (!text_equal(client->visit.method, "HEAD"))
        buffer_append_text(&client->channel.output, body);
    client->phase = CLIENT_CLOSING;
}

void client_fail(struct client *client, const struct error *err)
{
    drop_stream(client, err);
    if (client->phase == CLIENT_WATCHING) {
        host_client_say_why(client, err);
        return;
    }
    if (client->phase > CLIENT_WAITING) {
        client->phase = CLIENT_BROKEN;
        return;
    }
    AUTO_HEAD struct head head = {0};
    AUTO_BUFFER struct buffer body = {0};
    json_auto_t *outcome = outcome_of_error(err);
    if (client->visit.is_navigation)
        buffer_printf(&body, "Deskbox: %s", err->message);
    else
        json_write(&body, outcome);
    buffer_put_u8(&body, '\n');
    head_add(&head, "Content-Type",
             client->visit.is_navigation ? "text/plain; charset=utf-8" : "application/json");
    client_answer(client, error_http_status(err->code), &head, buffer_text(&body));
}

/* From the worker */

static bool begin_reply(struct client *client, struct error *err)
{
    struct visit *visit = &client->visit;
    struct body *body = &client->reply;
    AUTO_HEAD struct head reply = {0}, head = {0};
    uint64_t status;
    error_set(err, ERROR_GUEST_FAILED, "it has no proper status");
    if (head_read(&reply, &client->reply_head, err) != PARSE_DONE ||
        !text_to_unsigned(reply.line, 999, &status) || !body_expect(body, &reply, err) ||
        (status < 200 && !(status == 101 && visit->is_websocket)))
        return false;
    bool bodiless = status == 101 || status == 204 || status == 304;
    body->chunked = !bodiless && !body->has_length && visit->is_http11;
    /* What is left of the request's body could not be told from the next request. */
    visit->keep_alive &= visit->body.state == BODY_DONE;

    rewrite_reply(visit, &reply, &head);
    if (!bodiless)
        body_announce(body, &head);
    if (status == 101) {
        head_add(&head, "Connection", "Upgrade");
        head_add(&head, "Upgrade", "websocket");
    } else if (!visit->keep_alive) {
        head_add(&head, "Connection", "close");
    }
    client_send_head(client, (int)status, &head);
    if (bodiless || text_equal(visit->method, "HEAD"))
        *body = (struct body){.has_length = status != 101};
    client->phase = status == 101 ? CLIENT_TUNNEL : CLIENT_REPLYING;
    return true;
}

static bool take_reply(struct client *client, const uint8_t *data, size_t size, bool last,
                       struct error *err)
{
    struct body *body = &client->reply;
    if (client->phase == CLIENT_WAITING &&
        !buffer_append_within(&client->reply_head, data, size, HEAD_BYTES_MAX))
        return error_set(err, ERROR_GUEST_FAILED, "its head is longer than 64 KiB");
    if (client->phase == CLIENT_WAITING)
        return !last || begin_reply(client, err);
    if (body->has_length && size > body->left)
        return error_set(err, ERROR_GUEST_FAILED, "it is longer than it said");
    body->left -= body->has_length ? size : 0;
    body_write(body->chunked, data, size, false, &client->channel.output);
    return true;
}

static void on_worker_data(void *owner, const uint8_t *data, size_t size, bool last)
{
    struct error err;
    if (!take_reply(owner, data, size, last, &err))
        client_fail(owner, ERROR(ERROR_GUEST_FAILED, "the guest's reply: %s", err.message));
    client_advance(owner);
}

static void on_worker_end(void *owner)
{
    struct client *client = owner;
    if (client->phase == CLIENT_TUNNEL)
        channel_end(&client->channel);
    client_advance(client);
}

static void on_worker_close(void *owner, json_t *result, const struct error *err)
{
    struct client *client = owner;
    client_forget_stream(client);
    if (err || client->phase == CLIENT_WAITING || client->reply.left > 0) {
        client_fail(client, err ?: ERROR(ERROR_GUEST_FAILED, "the reply was cut short"));
    } else {
        body_write(client->reply.chunked, NULL, 0, true, &client->channel.output);
        bool goes_on = client->phase == CLIENT_REPLYING && client->visit.keep_alive;
        client->phase = goes_on ? CLIENT_READING : CLIENT_CLOSING;
        visit_free(&client->visit);
    }
    client_advance(client);
}

/* To the worker */

static json_t *describe_request(const struct visit *visit)
{
    bool repeatable = (text_equal(visit->method, "GET") || text_equal(visit->method, "HEAD")) &&
                      visit->body.state == BODY_DONE && !visit->is_websocket;
    /* A query is not recorded, as servers take their own tokens there. */
    size_t path_length = MIN(strcspn(visit->target, "?"), RECORDED_PATH_MAX);
    return json_pack("{ss so sb sb}", "method", visit->method, "path",
                     json_lossy(visit->target, path_length), "websocket", visit->is_websocket,
                     "repeatable", repeatable);
}

/* The end of a message on the stream is the end of the request. */
static void send_request(struct client *client, const struct buffer *bytes)
{
    bool whole = client->visit.body.state == BODY_DONE;
    (whole ? stream_send : stream_write)(client->stream, bytes->data, bytes->length);
}

bool client_pass_request(struct client *client, struct error *err)
{
    static const struct stream_ops OPS = {.on_data = on_worker_data,
                                          .on_end = on_worker_end,
                                          .on_drain = client_advance,
                                          .on_close = on_worker_close,
                                          .bulk = true};
    const struct visit *visit = &client->visit;
    struct token token;
    struct session *session =
        ports_find_token(client->ports, visit->key.token_id, &token, err)
            ? sessions_running(client->ports->sessions, &token, visit->key.session, err)
            : NULL;
    if (!session)
        return false;
    json_t *op = json_pack("{ss ss so}", "op", "port", "id", visit->key.id, "request",
                           describe_request(visit));
    client_take_stream(client, session_open_stream(session, &token, NULL, op, &OPS, client),
                       CLIENT_WAITING);

    AUTO_HEAD struct head head = {0};
    AUTO_BUFFER struct buffer text = {0};
    rewrite_request(visit, &head);
    body_announce(&visit->body, &head);
    if (visit->is_websocket) {
        head_add(&head, "Connection", "Upgrade");
        head_add(&head, "Upgrade", "websocket");
    }
    buffer_printf(&text, "%s %s HTTP/1.1\r\n", visit->method, visit->target);
    head_write(&head, &text);
    send_request(client, &text);
    if (visit->is_http11 && head_lists(&visit->head, "Expect", "100-continue"))
        buffer_append_text(&client->channel.output, "HTTP/1.1 100 Continue\r\n\r\n");
    return true;
}

static bool is_genuine(const void *vault, const struct port_key *key)
{
    return port_key_is_genuine(key, vault);
}

static bool begin_request(struct client *client, struct error *err)
{
    struct ports *ports = client->ports;
    struct visit *visit = &client->visit;
    AUTO_FREE char *sandbox = visit_sandbox(visit, &ports->settings);
    if (sandbox_id_read(ports->sessions->vault, sandbox, visit->key.session)) {
        visit_admit_to_sandbox(visit, &ports->settings, channel_is_secure(&client->channel));
        return host_client_begin(client, err);
    }
    if (!visit_admit(visit, &ports->settings, is_genuine, ports->sessions->vault, err))
        return false;
    if (visit->key_in_path && visit->is_navigation) {
        AUTO_HEAD struct head head = {0};
        rewrite_redirect(visit, &head);
        client_answer(client, 307, &head, "");
        return true;
    }
    return client_pass_request(client, err);
}

static bool pass_body(struct client *client, struct error *err)
{
    struct body *body = &client->visit.body;
    AUTO_BUFFER struct buffer piece = {0}, framed = {0};
    enum parse_status status = body_read(body, &client->channel.input, &piece, err);
    if (status == PARSE_ERROR)
        return false;
    body_write(body->chunked, piece.data, piece.length, status == PARSE_DONE, &framed);
    send_request(client, &framed);
    return true;
}

static bool take_input(struct client *client, struct error *err)
{
    struct channel *channel = &client->channel;
    if (client->phase == CLIENT_READING && !channel_congested(channel)) {
        enum parse_status status = visit_read(&client->visit, &channel->input, err);
        if (status == PARSE_ERROR || (status == PARSE_DONE && !begin_request(client, err)))
            return false;
    }
    if (!client->stream || stream_congested(client->stream) || client->phase == CLIENT_FINDING)
        return true;
    if (client->phase == CLIENT_WATCHING)
        return host_client_take_input(client, err);
    if (client->phase != CLIENT_TUNNEL)
        return client->visit.body.state == BODY_DONE || pass_body(client, err);
    stream_write(client->stream, channel->input.data, channel->input.length);
    buffer_clear(&channel->input);
    if (channel->ended && !client->end_passed)
        stream_end(client->stream);
    client->end_passed = channel->ended;
    return true;
}

/* Outside a tunnel, a client that closes its side has left. Nothing else would end a reply that is
 * quiet for long, as server-sent events are. */
static bool is_over(const struct client *client)
{
    const struct channel *channel = &client->channel;
    if (client->phase == CLIENT_BROKEN || channel->failed)
        return true;
    return channel->ended && client->phase != CLIENT_TUNNEL &&
           (client->stream || channel->output.length == 0);
}

void client_advance(void *owner)
{
    struct client *client = owner;
    struct channel *channel = &client->channel;
    struct error err;
    bool was_congested;
    do {
        was_congested = channel_congested(channel);
        if (!take_input(client, &err))
            client_fail(client, &err);
        if (client->phase == CLIENT_CLOSING) {
            buffer_clear(&channel->input);
            channel_end(channel);
        }
        channel_flush(channel);
    } while (was_congested && !channel_congested(channel));
    if (is_over(client))
        client_free(client);
    else if (client->stream)
        (channel_congested(channel) ? stream_pause : stream_resume)(client->stream);
}

/* All of them */

void client_accept(struct ports *ports, int fd)
{
    struct client *client = NEW(struct client);
    client->ports = ports;
    channel_open(&client->channel, ports->sessions->loop, fd, ports->tls, !ports->certificate,
                 client_advance, client);
    become_idle(client);
    clients_thin_out(ports);
}

void clients_thin_out(struct ports *ports)
{
    const struct limits *limits = &ports->sessions->config->limits;
    int64_t overdue_ms = clock_monotonic_ms() - limits->socket_dead_s * 1000;
    struct client *client;
    TAILQ_FOREACH_SAFE(client, &ports->idle, in_ports) {
        bool crowded = ports->idle_count > limits->idle_connections;
        if (!crowded && client->idle_since_ms > overdue_ms)
            break;
        /* The kernel times out one that has stopped reading. */
        if (crowded || client->channel.output.length == 0)
            client_free(client);
    }
}

void clients_check_tokens(struct ports *ports)
{
    struct token token;
    struct error err;
    struct client *client;
    TAILQ_FOREACH_SAFE(client, &ports->busy, in_ports)
        if (*client->visit.key.token_id &&
            !ports_find_token(ports, client->visit.key.token_id, &token, &err)) {
            client_fail(client, &err);
            client_advance(client);
        }
}

void clients_close(struct ports *ports)
{
    struct client *client;
    TAILQ_FOREACH_SAFE(client, &ports->busy, in_ports)
        client_free(client);
    TAILQ_FOREACH_SAFE(client, &ports->idle, in_ports)
        client_free(client);
}
