#include "server/worker/screen_size.h"

#include "server/worker/call.h"
#include "server/worker/events.h"
#include "server/worker/runs.h"
#include "server/worker/settling.h"

json_t *screen_size_describe(const struct worker *worker)
{
    const struct session_record *session = &worker->order.session;
    return json_pack(
        "{sI sI}", "width", (json_int_t)json_get_integer(worker->resized, "width", session->width),
        "height", (json_int_t)json_get_integer(worker->resized, "height", session->height));
}

/* Steals `size`, which is NULL for the session's own. */
static void change_size(struct worker *worker, json_t *size, json_t *actor)
{
    json_auto_t *before = screen_size_describe(worker);
    json_replace(&worker->resized, size);
    json_auto_t *after = screen_size_describe(worker);
    if (json_equal(before, after))
        return;
    events_note(worker->events, "session.resized", actor, json_incref(after));
    worker_report(worker);
}

void screen_size_reset(struct worker *worker, json_t *actor)
{
    change_size(worker, NULL, actor);
}

static json_t *size_asked_for(const struct call *call)
{
    return json_pack("{sO sO}", "width", json_object_get(call->params, "width"), "height",
                     json_object_get(call->params, "height"));
}

static void on_settled(void *owner, const struct settle_result *result, const struct error *err)
{
    struct call *call = owner;
    call->settle = NULL;
    call_on_result(call, NULL, err);
}

/* The call lasts until the windows have followed, since a click waits for nothing before it. */
static void on_resized(void *owner, json_t *result, const struct error *err)
{
    struct call *call = owner;
    struct worker *worker = call->worker;
    call->guest = NULL;
    if (err) {
        if (err->code == ERROR_UNSUPPORTED) {
            change_size(worker, json_incref(call->state), call->actor);
            err = ERROR(ERROR_UNSUPPORTED, "this session is a copy of a machine from before "
                                           "`resize`; create one with `width` and `height`");
        }
        call_fail(call, err);
        return;
    }
    settling_call_ran(call);
    call->settle = settle_wait(worker->settle, SETTLE_UNTIL_SETTLED, call->mark,
                               SETTLE_DEFAULT_TIMEOUT, on_settled, call);
}

static void free_size(void *size)
{
    json_decref(size);
}

/* The size counts from when the guest is told, as it obeys even if the call is then cancelled. */
void run_resize(struct call *call)
{
    static const struct stream_ops OPS = {.on_close = on_resized};
    struct worker *worker = call->worker;
    json_auto_t *size = size_asked_for(call);
    call->state = screen_size_describe(worker);
    call->free_state = free_size;
    change_size(worker, json_incref(size), call->actor);
    call_guest(call, "resize", size, &OPS);
}
