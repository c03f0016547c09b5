/* Watching a folder. The guest keeps each watch, so a watcher that is polled is just its id, and a
 * stream is a loop of reads. */
#include "common/limits.h"
#include "common/text.h"
#include "server/daemon/e2b/errors.h"
#include "server/daemon/e2b/files.h"
#include "server/daemon/e2b/proto.h"
#include "server/daemon/e2b/rpc.h"
#include "server/daemon/http/request.h"
#include "server/daemon/sessions/worker_call.h"

struct watch_stream {
    struct e2b *e2b;
    struct rpc *rpc; /* NULL once it is over */
    struct token token;
    char *base_url, *id;
    struct worker_call call;
};

static json_t *read_request(const struct request *request, const json_t *message, struct error *err)
{
    bool recursive = false, entries = false;
    if (!proto_boolean(message, "recursive", &recursive, err) ||
        !proto_boolean(message, "includeEntry", &entries, err))
        return NULL;
    if (entries) {
        error_set(err, ERROR_UNSUPPORTED, "Deskbox's events have no entry; call getInfo()");
        return NULL;
    }
    json_t *params = e2b_file_message(request, message, err);
    json_object_set_new(params, "recursive", json_boolean(recursive));
    return params;
}

static json_t *events_of(const json_t *result)
{
    static const char *const TYPES[][2] = {
        {"created", "EVENT_TYPE_CREATE"},   {"modified", "EVENT_TYPE_WRITE"},
        {"deleted", "EVENT_TYPE_REMOVE"},   {"moved", "EVENT_TYPE_RENAME"},
        {"attributes", "EVENT_TYPE_CHMOD"},
    };
    json_t *events = json_array(), *change;
    size_t index;
    json_array_foreach(json_object_get(result, "items"), index, change)
        for (size_t i = 0; i < ARRAY_SIZE(TYPES); i++)
            if (text_equal(json_get_string(change, "type", NULL), TYPES[i][0]))
                json_array_append_new(events, json_pack("{ss ss}", "name",
                                                        json_get_string(change, "name", ""), "type",
                                                        TYPES[i][1]));
    return events;
}

/* Streams */

static void on_closed(void *owner, json_t *body)
{
    struct watch_stream *watch = owner;
    json_decref(body);
    free(watch->base_url);
    free(watch->id);
    free(watch);
}

/* Steals `params`. */
static bool watch_call(struct watch_stream *watch, const char *method, json_t *params,
                       void (*on_answer)(void *owner, json_t *body), struct error *err)
{
    json_auto_t *given = params;
    struct session *session = e2b_running(watch->e2b, &watch->token, err);
    watch->call.on_answer = on_answer;
    if (session)
        worker_call_start(&watch->call, session, &watch->token, watch->base_url, method,
                          STEAL(given));
    return session;
}

static void watch_end(struct watch_stream *watch, const struct error *why)
{
    if (watch->rpc)
        rpc_end(STEAL(watch->rpc), why);
    worker_call_leave(&watch->call);
    struct error err;
    if (!watch->id ||
        !watch_call(watch, "watch_close", json_pack("{ss}", "watch", watch->id), on_closed, &err))
        on_closed(watch, NULL);
}

static void on_changes(void *owner, json_t *body);

static void watch_read(void *owner)
{
    struct watch_stream *watch = owner;
    struct error err;
    if (worker_call_is_under_way(&watch->call) || rpc_congested(watch->rpc))
        return;
    json_t *params = json_pack("{ss si}", "watch", watch->id, "timeout_ms", LIMIT_WAIT_MS);
    if (!watch_call(watch, "watch_read", params, on_changes, &err))
        watch_end(watch, &err);
}

static void on_changes(void *owner, json_t *body)
{
    struct watch_stream *watch = owner;
    json_auto_t *answer = body, *events = events_of(answer);
    struct error err;
    if (e2b_file_failed(answer, &err)) {
        watch_end(watch, &err);
        return;
    }
    for (size_t i = 0; i < json_array_size(events); i++)
        rpc_send(watch->rpc, json_pack("{sO}", "filesystem", json_array_get(events, i)));
    watch_read(watch);
}

static void on_opened(void *owner, json_t *body)
{
    struct watch_stream *watch = owner;
    json_auto_t *answer = body;
    struct error err;
    if (e2b_file_failed(answer, &err)) {
        watch_end(watch, &err);
        return;
    }
    watch->id = xstrdup(json_get_string(answer, "watch", ""));
    if (!watch->rpc) {
        watch_end(watch, NULL);
        return;
    }
    rpc_send(watch->rpc, json_pack("{s{}}", "start"));
    rpc_keep_alive(watch->rpc, json_pack("{s{}}", "keepalive"));
    watch_read(watch);
}

/* One that is still opening is closed once its id is known. */
static void on_abort(void *owner, const struct error *why)
{
    struct watch_stream *watch = owner;
    watch->rpc = NULL;
    if (watch->id)
        watch_end(watch, why);
}

static void start_stream(struct rpc *rpc, struct session *session, json_t *message)
{
    static const struct rpc_ops OPS = {on_abort, watch_read};
    struct request *request = rpc_request(rpc);
    struct error err;
    json_t *params = read_request(request, message, &err);
    if (!params) {
        rpc_end(rpc, &err);
        return;
    }
    struct watch_stream *watch = NEW(struct watch_stream);
    *watch = (struct watch_stream){
        .e2b = request->route_owner,
        .rpc = rpc,
        .token = *request_token(request),
        .base_url = xstrdup(request_base_url(request)),
        .call = {.owner = watch, .waits_for_room = true},
    };
    rpc_watch(rpc, &OPS, watch);
    if (!watch_call(watch, "watch_open", params, on_opened, &err))
        watch_end(watch, &err);
}

void e2b_watch_dir(void *owner, struct request *request)
{
    rpc_serve(owner, request, start_stream);
}

/* Polling */

static void on_created(struct request *request, json_t *result, json_t *context)
{
    e2b_respond(request, 200, json_pack("{ss}", "watcherId", json_get_string(result, "watch", "")));
}

void e2b_create_watcher(void *owner, struct request *request)
{
    struct error err;
    json_t *params = read_request(request, request_body(request), &err);
    e2b_file_call(owner, request, "watch_open", params, &err, on_created);
}

static void call_watcher(struct e2b *e2b, struct request *request, const char *method,
                         e2b_result *on_result)
{
    const char *id = "";
    struct error err;
    bool sound = proto_string(request_body(request), "watcherId", &id, &err);
    e2b_file_call(e2b, request, method, sound ? json_pack("{ss}", "watch", id) : NULL, &err,
                  on_result);
}

static void on_events(struct request *request, json_t *result, json_t *context)
{
    e2b_respond(request, 200, json_pack("{so}", "events", events_of(result)));
}

void e2b_get_watcher_events(void *owner, struct request *request)
{
    call_watcher(owner, request, "watch_read", on_events);
}

void e2b_remove_watcher(void *owner, struct request *request)
{
    call_watcher(owner, request, "watch_close", e2b_respond_empty);
}
