/* An HTTP request, passed to a session's worker as a call, and its answer on the way back. */
#include "common/limits.h"
#include "common/text.h"
#include "server/daemon/http/handlers.h"
#include "server/daemon/http/route.h"
#include "server/daemon/sessions/relay.h"
#include "server/protocol/methods.h"

#include <inttypes.h>

#define HEAD_LIMIT (4 * KIB)

struct relay {
    struct request *request;
    struct stream *stream;
    struct buffer head; /* the worker's first message: {status, type, size?, seq?, attachment?} */
    bool started;
};

struct session *relay_session(struct sessions *sessions, struct request *request)
{
    struct error err;
    struct session *session =
        sessions_running(sessions, request_token(request), request_part(request, "id"), &err);
    if (!session)
        respond_error(request, &err);
    return session;
}

static void relay_finish(struct relay *relay, const struct error *err)
{
    /* It is failed and not closed, as a close would queue behind a body that may never be read. */
    stream_fail(relay->stream, ERROR(ERROR_CANCELLED, "the request is over"));
    if (relay->started) {
        respond_finish(relay->request, !err);
    } else {
        /* The worker answers every call that it can, so what became of this one is not known. */
        json_t *error = error_to_json(ERROR(ERROR_GUEST_FAILED, "the session's worker failed: %s",
                                            err ? err->message : "it gave no answer"));
        json_object_set_new(error, "performed", json_string("unknown"));
        respond_json(relay->request, error_http_status(ERROR_GUEST_FAILED),
                     json_pack("{so}", "error", error));
    }
    buffer_free(&relay->head);
    free(relay);
}

/* A guest may have subverted the worker, which must not serve a page from the console's origin. */
static const char *harmless_type(const char *type)
{
    static const char *const TYPES[] = {"application/json", "image/png", "image/jpeg"};
    for (size_t i = 0; i < ARRAY_SIZE(TYPES); i++)
        if (text_equal(type, TYPES[i]))
            return TYPES[i];
    return "application/octet-stream";
}

static void relay_start(struct relay *relay)
{
    struct error err;
    json_auto_t *head = json_parse(relay->head.data, relay->head.length, &err);
    if (json_object_get(head, "seq")) {
        AUTO_FREE char *seq = xasprintf("%" PRId64, json_get_integer(head, "seq", 0));
        respond_header(relay->request, "X-Deskbox-Seq", seq);
    }
    if (json_is_false(json_object_get(head, "settled")))
        respond_header(relay->request, "X-Deskbox-Settled", "false");
    const char *attachment = json_get_string(head, "attachment", NULL);
    if (attachment)
        respond_as_attachment(relay->request, attachment);
    int64_t status = json_get_integer(head, "status", 200);
    respond_start(relay->request, status == 200 || (status >= 400 && status < 600) ? status : 502,
                  harmless_type(json_get_string(head, "type", NULL)),
                  json_get_integer(head, "size", -1));
    relay->started = true;
}

static void on_worker_data(void *owner, const uint8_t *data, size_t size, bool last)
{
    struct relay *relay = owner;
    if (relay->started) {
        respond_write(relay->request, data, size);
        if (respond_congested(relay->request))
            stream_pause(relay->stream);
    } else if (!buffer_append_within(&relay->head, data, size, HEAD_LIMIT)) {
        relay_finish(relay, NULL);
    } else if (last) {
        relay_start(relay);
    }
}

static void on_worker_drain(void *owner)
{
    struct relay *relay = owner;
    request_pause(relay->request, false);
}

static void on_worker_close(void *owner, json_t *result, const struct error *err)
{
    struct relay *relay = owner;
    relay->stream = NULL;
    relay_finish(relay, err);
}

static void on_client_body(void *owner, const void *data, size_t size)
{
    struct relay *relay = owner;
    if (size == 0) {
        stream_end(relay->stream);
        return;
    }
    stream_write(relay->stream, data, size);
    if (stream_congested(relay->stream))
        request_pause(relay->request, true);
}

static void on_client_drain(void *owner)
{
    struct relay *relay = owner;
    stream_resume(relay->stream);
}

static void on_client_leave(void *owner)
{
    relay_finish(owner, ERROR(ERROR_CANCELLED, "the client left"));
}

void relay_call(struct session *session, struct request *request, const char *method,
                json_t *params, bool raw)
{
    static const struct request_ops CLIENT = {on_client_body, on_client_drain, on_client_leave};
    static const struct stream_ops WORKER = {
        .on_data = on_worker_data, .on_drain = on_worker_drain, .on_close = on_worker_close};
    struct relay *relay = NEW(struct relay);
    relay->request = request;
    relay->stream =
        session_open_stream(session, request_token(request), request_base_url(request),
                            json_pack("{ss ss so ss* sb}", "op", "call", "method", method, "params",
                                      params, "key", request_key(request), "raw", raw),
                            &WORKER, relay);
    stream_widen(relay->stream, MIB); /* a screenshot in one go */
    request_watch(request, &CLIENT, relay);
}

void relay_query(struct sessions *sessions, struct request *request, const char *method,
                 json_t *more, bool raw)
{
    json_auto_t *extra = more;
    struct session *session = relay_session(sessions, request);
    if (!session)
        return;
    json_t *params = route_query_params(request, method_find(method)->fields);
    json_object_update(params, extra);
    relay_call(session, request, method, params, raw);
}

void relay_file(struct sessions *sessions, struct request *request, const char *method)
{
    int64_t size = request_length(request), most = request_limits(request)->file_bytes;
    struct error err;
    if (request_limit_body(request, (uint64_t)most, "file_bytes", &err))
        relay_query(sessions, request, method,
                    json_pack("{so}", "size", size < 0 ? json_null() : json_integer(size)), true);
    else
        respond_error(request, &err);
}
