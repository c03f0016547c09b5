#include "server/daemon/e2b/rpc.h"

#include "common/text.h"
#include "server/daemon/e2b/envelope.h"
#include "server/daemon/e2b/errors.h"
#include "server/daemon/e2b/sandbox.h"
#include "server/daemon/http/request.h"

#define UNARY_TYPE "application/json"
#define STREAM_TYPE "application/connect+json"
#define TIMEOUT_MOST_MS 9999999999 /* Connect allows ten digits */
#define PING_MOST_S 30             /* proxies commonly close a stream that is quiet for 60 s */
#define TICK_MS 1000

struct rpc {
    struct e2b *e2b;
    struct request *request; /* NULL once it is over */
    const struct rpc_ops *ops;
    void *owner;

    rpc_start *start; /* of a stream from the server, with its one `message` */
    json_t *message;
    struct buffer input;
    bool paused, input_ended, reading;

    json_t *ping;
    uint64_t quiet_s, ping_s, timeout_ms;
    struct timer tick, deadline, resumption;
};

static char *header_of(const struct request *request, const char *name)
{
    return request->wsi ? request_custom_header(request, name) : NULL;
}

static char *content_type_of(const struct request *request)
{
    char *type = request->wsi ? request_header(request, WSI_TOKEN_HTTP_CONTENT_TYPE) : NULL;
    if (!type)
        return xstrdup("");
    type[strcspn(type, "; ")] = '\0';
    text_make_lower(type);
    return type;
}

/* The Python SDK multiplies seconds by 1000, and so may send "1500.0". */
static bool read_timeout(const struct request *request, uint64_t *ms)
{
    AUTO_FREE char *text = header_of(request, "connect-timeout-ms:");
    char *dot = text ? strchr(text, '.') : NULL;
    if (dot && !dot[1 + strspn(dot + 1, "0123456789")])
        *dot = '\0';
    return !text || text_to_unsigned(text, TIMEOUT_MOST_MS, ms);
}

bool rpc_is_call(const struct request *request)
{
    AUTO_FREE char *version = header_of(request, "connect-protocol-version:");
    return version;
}

bool rpc_check_headers(const struct request *request, struct error *err)
{
    if (request->hops)
        return true;
    bool streams = request->route->body == BODY_STREAM;
    const char *wanted = streams ? STREAM_TYPE : UNARY_TYPE;
    AUTO_FREE char *type = content_type_of(request);
    if (!text_equal(type, wanted))
        return error_set(err, ERROR_UNSUPPORTED, "Deskbox takes this method as %s, not \"%.60s\"",
                         wanted, type);
    AUTO_FREE char *encoding = streams ? header_of(request, "connect-content-encoding:")
                                       : request_header(request, WSI_TOKEN_HTTP_CONTENT_ENCODING);
    if (encoding && !text_equal(encoding, "identity"))
        return error_set(err, ERROR_UNSUPPORTED, "Deskbox takes no compressed Connect messages");
    uint64_t ms;
    return read_timeout(request, &ms) ||
           error_set(err, ERROR_BAD_REQUEST,
                     "Connect-Timeout-Ms must be a number of up to 10 digits");
}

/* Steals `message`. */
static void write_frame(struct request *request, uint8_t flags, json_t *message)
{
    AUTO_BUFFER struct buffer frame = {0};
    envelope_put(&frame, flags, message);
    json_decref(message);
    if (!request->started)
        respond_start(request, 200, STREAM_TYPE, -1);
    respond_write(request, frame.data, frame.length);
}

static json_t *describe(struct e2b *e2b, const struct request *request, const struct error *err,
                        int *status)
{
    struct error cause = e2b_explain(e2b, request, err);
    return e2b_connect_error(&cause, status);
}

/* A stream's error is always in its last frame: clients do not read the body of another status. */
static void finish_stream(struct e2b *e2b, struct request *request, const struct error *err)
{
    int status;
    write_frame(request, ENVELOPE_END,
                json_pack("{so*}", "error", err ? describe(e2b, request, err, &status) : NULL));
    respond_finish(request, true);
}

bool rpc_refuse(void *owner, struct request *request, const struct error *err)
{
    AUTO_FREE char *type = content_type_of(request);
    if (text_after(type, "application/connect+")) {
        finish_stream(owner, request, err);
    } else {
        int status;
        json_t *error = describe(owner, request, err, &status);
        e2b_respond(request, status, error);
    }
    return true;
}

static void rpc_free(struct rpc *rpc)
{
    timer_free(&rpc->tick);
    timer_free(&rpc->deadline);
    timer_free(&rpc->resumption);
    buffer_free(&rpc->input);
    json_decref(rpc->message);
    json_decref(rpc->ping);
    free(rpc);
}

void rpc_end(struct rpc *rpc, const struct error *err)
{
    finish_stream(rpc->e2b, STEAL(rpc->request), err);
    if (!rpc->reading)
        rpc_free(rpc);
}

static void rpc_abort(struct rpc *rpc, const struct error *why)
{
    if (rpc->ops && rpc->ops->on_abort)
        rpc->ops->on_abort(rpc->owner, why);
    rpc_end(rpc, why);
}

static void take_message(struct rpc *rpc, json_t *message)
{
    if (!rpc->start)
        rpc->ops->on_message(rpc->owner, message);
    else if (rpc->message)
        rpc_abort(rpc,
                  ERROR(ERROR_BAD_REQUEST, "this method takes one Connect frame, not several"));
    else
        rpc->message = json_incref(message);
}

static void take_end(struct rpc *rpc)
{
    struct error err;
    struct session *session;
    if (rpc->input.length)
        rpc_abort(rpc, ERROR(ERROR_BAD_REQUEST, "the body ends inside a Connect frame"));
    else if (!rpc->start)
        rpc->ops->on_message(rpc->owner, NULL);
    else if (!rpc->message)
        rpc_abort(rpc, ERROR(ERROR_BAD_REQUEST, "the body has no Connect frame"));
    else if (!(session = e2b_running(rpc->e2b, request_token(rpc->request), &err)))
        rpc_abort(rpc, &err);
    else
        rpc->start(rpc, session, rpc->message);
}

static void read_input(void *owner)
{
    struct rpc *rpc = owner;
    size_t limit = (size_t)request_limits(rpc->request)->call_bytes;
    enum parse_status status = PARSE_DONE;
    rpc->reading = true;
    while (rpc->request && !rpc->paused && status == PARSE_DONE) {
        struct error err;
        json_auto_t *message = NULL;
        status = envelope_take(&rpc->input, limit, &message, &err);
        if (status == PARSE_DONE) {
            take_message(rpc, message);
        } else if (status == PARSE_ERROR) {
            rpc_abort(rpc, &err);
        } else if (rpc->input_ended) {
            rpc->input_ended = false;
            take_end(rpc);
        } else {
            request_pause(rpc->request, false);
        }
    }
    rpc->reading = false;
    if (!rpc->request)
        rpc_free(rpc);
}

static void on_body(void *owner, const void *data, size_t size)
{
    struct rpc *rpc = owner;
    if (size)
        buffer_append(&rpc->input, data, size);
    else
        rpc->input_ended = true;
    read_input(rpc);
}

static void on_drain(void *owner)
{
    struct rpc *rpc = owner;
    if (rpc->ops && rpc->ops->on_drain)
        rpc->ops->on_drain(rpc->owner);
}

static void on_leave(void *owner)
{
    struct rpc *rpc = owner;
    rpc_abort(rpc, request_why_left(rpc->request));
}

static void on_deadline(void *owner)
{
    rpc_abort(owner, ERROR(ERROR_TIMEOUT, "the call's time is up"));
}

static void on_tick(void *owner)
{
    struct rpc *rpc = owner;
    struct error err;
    if (!request_check_token(rpc->request, &err)) {
        rpc_abort(rpc, &err);
        return;
    }
    timer_start(&rpc->tick, TICK_MS);
    if (rpc->ping && ++rpc->quiet_s >= rpc->ping_s && !rpc_congested(rpc))
        rpc_send(rpc, json_incref(rpc->ping));
}

struct rpc *rpc_receive(struct e2b *e2b, struct request *request, const struct rpc_ops *ops,
                        void *owner)
{
    static const struct request_ops OPS = {on_body, on_drain, on_leave};
    uv_loop_t *loop = e2b->sessions->loop;
    struct rpc *rpc = NEW(struct rpc);
    *rpc = (struct rpc){e2b, request, ops, owner, .ping_s = PING_MOST_S};
    AUTO_FREE char *interval = header_of(request, "keepalive-ping-interval:");
    if (interval)
        text_to_unsigned(interval, PING_MOST_S, &rpc->ping_s);
    timer_init(&rpc->tick, loop, on_tick, rpc);
    timer_init(&rpc->deadline, loop, on_deadline, rpc);
    timer_init(&rpc->resumption, loop, read_input, rpc);
    timer_start(&rpc->tick, TICK_MS);
    if (read_timeout(request, &rpc->timeout_ms) && rpc->timeout_ms)
        timer_start(&rpc->deadline, rpc->timeout_ms);
    request_watch(request, &OPS, rpc);
    if (ops) {
        /* Each of a client's messages has a limit, but not their number or the time between. */
        struct error err;
        request_limit_body(request, INT64_MAX, NULL, &err);
        request_allow_silence(request);
    }
    return rpc;
}

void rpc_serve(struct e2b *e2b, struct request *request, rpc_start *start)
{
    rpc_receive(e2b, request, NULL, NULL)->start = start;
}

void rpc_watch(struct rpc *rpc, const struct rpc_ops *ops, void *owner)
{
    rpc->ops = ops;
    rpc->owner = owner;
}

void rpc_pause(struct rpc *rpc, bool paused)
{
    rpc->paused = paused;
    if (paused)
        request_pause(rpc->request, true);
    else
        timer_start(&rpc->resumption, 0);
}

struct request *rpc_request(const struct rpc *rpc)
{
    return rpc->request;
}

uint64_t rpc_timeout_ms(const struct rpc *rpc)
{
    return rpc->timeout_ms;
}

void rpc_send(struct rpc *rpc, json_t *message)
{
    rpc->quiet_s = 0;
    write_frame(rpc->request, ENVELOPE_MESSAGE, message);
}

bool rpc_congested(const struct rpc *rpc)
{
    return respond_congested(rpc->request);
}

void rpc_keep_alive(struct rpc *rpc, json_t *ping)
{
    json_replace(&rpc->ping, ping);
}
