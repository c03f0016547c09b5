#include "server/worker/start.h"

#include "common/clock.h"
#include "policy/policy.h"
#include "server/imaging/screenshot.h"
#include "server/protocol/mapping.h"
#include "server/protocol/supervisor_request.h"
#include "server/worker/egress.h"
#include "server/worker/events.h"
#include "server/worker/expiry.h"
#include "server/worker/handshake.h"
#include "server/worker/lifecycle.h"
#include "server/worker/quarantine.h"
#include "server/worker/saved_state.h"
#include "server/worker/screen/mirror.h"
#include "server/worker/screen/settle.h"
#include "server/worker/settling.h"
#include "server/worker/viewers.h"

static void on_mirror_fault(void *owner, const struct error *err)
{
    worker_fail(owner, "the guest stopped", err);
}

/* The parts that do not depend on whose session this is. */
static bool open_common_parts(struct worker *worker, struct error *err)
{
    const struct session_record *session = &worker->order.session;
    if (worker->mirror)
        return true;
    worker->mirror = mirror_new(worker->loop, (int)session->width, (int)session->height,
                                on_mirror_fault, worker);
    if (ISOLATION_TRAITS[session->isolation].shares_memory)
        mirror_share_memory(worker->mirror);
    worker->encoder = screenshot_encoder_new(mirror_picture(worker->mirror));
    settling_open(worker, ISOLATION_TRAITS[session->isolation].is_slow);
    worker->viewers = viewers_new(worker);
    worker->unstarted_events = events_new(worker);
    return quarantine_open(worker, err);
}

static bool open_own_parts(struct worker *worker, struct error *err)
{
    const struct order *order = &worker->order;
    worker->policy = policy_parse_behind(order->policy.document, order->session.firewall, err);
    if (!worker->policy || !events_start(worker->unstarted_events, err))
        return false;
    worker->events = STEAL(worker->unstarted_events);
    return true;
}

/* The values are often keys to other services. */
static json_t *names_of(json_t *variables)
{
    json_t *names = variables ? json_array() : NULL, *value;
    const char *name;
    json_object_foreach(variables, name, value)
        json_array_append_new(names, json_string(name));
    return names;
}

static bool record_start(struct worker *worker, struct error *err)
{
    const struct session_record *session = &worker->order.session;
    json_t *started = json_pack(
        "{ss sI sI so ss* sO*}", "isolation", ISOLATION_NAMES[session->isolation], "width",
        (json_int_t)session->width, "height", (json_int_t)session->height, "policy",
        policy_to_json(worker->policy), "url", worker->order.url, "parent", session->parent);
    json_object_set(started, "firewall", session->firewall);
    json_object_set_new(started, "env", names_of(worker->order.env));
    return events_record(worker->events, "session.started", worker->order.actor, started, err);
}

static void on_order_close(void *owner, json_t *result, const struct error *err)
{
    struct worker *worker = owner;
    worker->starting = NULL;
}

/* The order has been read into the worker. Its stream stays open until it is carried out. */
static bool take_order(struct worker *worker, struct stream *stream)
{
    static const struct stream_ops OPS = {.on_close = on_order_close};
    stream_accept(stream, &OPS, worker);
    worker->starting = stream;
    timer_stop(&worker->deadline);
    struct error err;
    bool opened =
        limits_read(&worker->limits, worker->order.limits, &err) && open_common_parts(worker, &err);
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
    worker->is_new = true;
    order_read(&worker->order, MEMBERS_ALL, order);
    if (take_order(worker, stream))
        handshake_begin(worker->handshake, on_warm);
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
    settle_set_limit(worker->settle, worker->limits.settle_ms);
    worker->last_mark = settle_mark(worker->settle);
    expiry_start(worker->expiry);
    worker_watch_guest(worker, true);
    stream_close(STEAL(worker->starting), worker_status(worker));
    if (worker->order.stand_by)
        lifecycle_stand_by(worker->lifecycle);
}

static void on_replay_file(void *owner, int fd, const struct error *why)
{
    struct worker *worker = owner;
    struct error err;
    worker->replay = fd;
    if (worker->phase != WORKER_STARTING)
        return;
    if (!why && open_own_parts(worker, &err) && record_start(worker, &err) &&
        egress_open(worker, &err))
        handshake_begin(worker->handshake, on_painted);
    else
        worker_fail(worker, "starting", why ? why : &err);
}

void start_accept(struct worker *worker, struct stream *stream, json_t *order)
{
    worker->is_new = true;
    order_read(&worker->order, MEMBERS_ALL, order);
    if (take_order(worker, stream))
        supervisor_request_send(worker->supervisor, SUPERVISOR_REPLAY, on_replay_file, worker);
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
    worker->replay = fd;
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
    order_read(&worker->order, MEMBERS_ALL, order);
    json_auto_t *state = saved_state_read(&worker->order, &err);
    if (!state) {
        stream_fail(stream, &err);
        worker_fail(worker, "restoring it", &err);
    } else if (take_order(worker, stream)) {
        struct restoring *restoring = NEW(struct restoring);
        *restoring = (struct restoring){worker, STEAL(state)};
        supervisor_request_send(worker->supervisor, SUPERVISOR_REPLAY, on_replay_reopened,
                                restoring);
    }
}
