#include "server/worker/start.h"

#include "common/clock.h"
#include "common/text.h"
#include "policy/policy.h"
#include "server/screen/screenshot.h"
#include "server/session/errand.h"
#include "server/worker/egress.h"
#include "server/worker/events.h"
#include "server/worker/expiry.h"
#include "server/worker/greeting.h"
#include "server/worker/lifecycle.h"
#include "server/worker/quarantine.h"
#include "server/worker/saved_state.h"
#include "server/worker/settling.h"
#include "server/worker/viewers.h"

static void on_mirror_fault(void *owner, const struct error *err)
{
    worker_fail(owner, "the guest stopped", err);
}

/* The parts that do not depend on whose session this is. */
static bool open_common_parts(struct worker *worker, struct error *err)
{
    const json_t *session = worker->session;
    if (worker->mirror)
        return true;
    bool slow = text_equal(json_get_string(session, "isolation", NULL), "emulated");
    worker->mirror =
        mirror_new(worker->loop, (int)json_get_integer(session, "width", 0),
                   (int)json_get_integer(session, "height", 0), on_mirror_fault, worker);
    if (text_equal(json_get_string(session, "isolation", NULL), "container"))
        mirror_share_memory(worker->mirror);
    worker->encoder = screenshot_encoder_new(mirror_picture(worker->mirror));
    settling_open(worker, slow);
    worker->viewers = viewers_new(worker);
    worker->unstarted_events = events_new(worker, err);
    return worker->unstarted_events && quarantine_open(worker, err);
}

static bool open_own_parts(struct worker *worker, struct error *err)
{
    const json_t *order = worker->order;
    worker->policy_name = json_incref(json_object_get(order, "name"));
    worker->policy_warrant = json_incref(json_object_get(order, "warrant"));
    if (!(worker->policy = policy_parse(json_object_get(order, "policy"), err)) ||
        !events_start(worker->unstarted_events, err))
        return false;
    worker->events = STEAL(worker->unstarted_events);
    return true;
}

static bool record_start(struct worker *worker, struct error *err)
{
    const json_t *session = worker->session, *order = worker->order;
    json_t *started = json_pack(
        "{sO sO sO so sO* sO*}", "isolation", json_object_get(session, "isolation"), "width",
        json_object_get(session, "width"), "height", json_object_get(session, "height"), "policy",
        policy_to_json(worker->policy), "url", json_object_get(order, "url"), "parent",
        json_object_get(session, "parent"));
    return events_record(worker->events, "session.started", json_object_get(order, "actor"),
                         started, err);
}

static void on_order_close(void *owner, json_t *result, const struct error *err)
{
    struct worker *worker = owner;
    worker->starting = NULL;
}

static bool take_order(struct worker *worker, struct stream *stream, json_t *order)
{
    static const struct stream_ops OPS = {.on_close = on_order_close};
    stream_accept(stream, &OPS, worker);
    worker->starting = stream;
    timer_stop(&worker->deadline);
    json_decref(worker->order);
    worker->order = json_incref(order);
    worker->session = json_object_get(order, "session");
    struct error err;
    bool opened = limits_read(&worker->limits, json_object_get(order, "limits"), &err) &&
                  open_common_parts(worker, &err);
    if (!opened)
        worker_fail(worker, "starting", &err);
    return opened;
}

static void on_warm(struct worker *worker)
{
    screenshot_encoder_warm(worker->encoder);
    events_warm(worker->unstarted_events);
    worker_watch_guest(worker, true);
    stream_close(STEAL(worker->starting), NULL);
}

void start_accept_warm(struct worker *worker, struct stream *stream, json_t *order)
{
    if (take_order(worker, stream, order))
        greeting_begin(worker->greeting, on_warm);
}

static void on_painted(struct worker *worker)
{
    struct error err;
    if (!events_frame(worker->events, &err)) {
        worker_fail(worker, "starting", &err);
        return;
    }
    worker->phase = WORKER_RUNNING;
    worker->started_ms = clock_wall_ms();
    worker->latest_end_ms = clock_monotonic_ms() + worker->limits.session_ttl_s * 1000;
    settle_set_limit(worker->settle, worker->limits.settle_ms);
    worker->last_mark = settle_mark(worker->settle);
    expiry_set(worker->expiry, json_get_integer(worker->session, "ttl_s", 0) * 1000,
               json_get_integer(worker->session, "idle_timeout_s", 0) * 1000);
    worker_watch_guest(worker, true);
    stream_close(STEAL(worker->starting), worker_status(worker));
    if (json_get_boolean(worker->order, "stand_by", false))
        lifecycle_stand_by(worker->lifecycle);
}

static void on_replay_file(void *owner, int fd, const struct error *why)
{
    struct worker *worker = owner;
    struct error err;
    worker->files.replay = fd;
    if (worker->phase != WORKER_STARTING)
        return;
    if (!why && open_own_parts(worker, &err) && record_start(worker, &err) &&
        egress_open(worker, &err))
        greeting_begin(worker->greeting, on_painted);
    else
        worker_fail(worker, "starting", why ? why : &err);
}

void start_accept(struct worker *worker, struct stream *stream, json_t *order)
{
    if (take_order(worker, stream, order))
        errand_send(worker->errands, ERRAND_REPLAY, on_replay_file, worker);
}

/* Restoring */

struct restoring {
    struct worker *worker;
    json_t *state;
};

static bool restore(struct worker *worker, const json_t *state, struct error *err)
{
    if (!open_own_parts(worker, err) || !egress_open(worker, err))
        return false;
    saved_state_apply(worker, state);
    settle_set_limit(worker->settle, worker->limits.settle_ms);
    worker->last_mark = settle_mark(worker->settle);
    /* A full disk is no reason to lose the session, and every call checks for itself. */
    events_note(worker->events, "session.restored", NULL, json_object());
    events_frame(worker->events, err);
    worker_notice(worker,
                  json_pack("{ss ss}", "type", "session.restored", "message",
                            "the session was restored from disk, so its connections, terminals and "
                            "foreground commands have ended"));
    return true;
}

static void on_replay_reopened(void *owner, int fd, const struct error *why)
{
    AUTO_FREE struct restoring *restoring = owner;
    json_auto_t *state = restoring->state;
    struct worker *worker = restoring->worker;
    struct error err;
    worker->files.replay = fd;
    if (worker->phase != WORKER_STARTING)
        return;
    if (why || !restore(worker, state, &err)) {
        worker_fail(worker, "restoring it", why ? why : &err);
        return;
    }
    worker->phase = WORKER_RUNNING;
    stream_close(STEAL(worker->starting), worker_status(worker));
}

void start_accept_restore(struct worker *worker, struct stream *stream, json_t *order)
{
    struct error err;
    json_auto_t *state = saved_state_read(order, &err);
    if (!state) {
        stream_fail(stream, &err);
        worker_fail(worker, "restoring it", &err);
    } else if (take_order(worker, stream, order)) {
        struct restoring *restoring = NEW(struct restoring);
        *restoring = (struct restoring){worker, STEAL(state)};
        errand_send(worker->errands, ERRAND_REPLAY, on_replay_reopened, restoring);
    }
}
