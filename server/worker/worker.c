#include "server/worker/worker.h"

#include "server/protocol/folder.h"
#include "server/protocol/profile_file.h"
#include "server/protocol/supervisor_request.h"
#include "server/protocol/worker_files.h"
#include "server/worker/approvals.h"
#include "server/worker/calls.h"
#include "server/worker/clients.h"
#include "server/worker/control.h"
#include "server/worker/events.h"
#include "server/worker/expiry.h"
#include "server/worker/extensions.h"
#include "server/worker/handshake.h"
#include "server/worker/lifecycle.h"
#include "server/worker/page_text.h"
#include "server/worker/ports.h"
#include "server/worker/profile.h"
#include "server/worker/quarantine.h"
#include "server/worker/saved_state.h"
#include "server/worker/screen_size.h"
#include "server/worker/secrets.h"
#include "server/worker/sleep.h"
#include "server/worker/timings.h"
#include "server/worker/usage.h"
#include "server/worker/volumes.h"

#define ORDER_TIMEOUT_MS 300000
#define HEARTBEAT_MS 60000
#define FINAL_FLUSH_MS 1000
#define ENDING_POLL_MS 5

json_t *worker_status(struct worker *worker)
{
    json_t *status = json_pack(
        "{so s{sI sI sO?} sO? ss? sO? sb sb sO?}", "controller", control_to_json(worker->control),
        "waiting", "approvals", (json_int_t)approvals_pending(worker->approvals), "downloads",
        (json_int_t)quarantine_held(worker), "help", control_help(worker->control), "page",
        worker->page, "policy", worker->order.policy.name, "expiring",
        expiry_warning(worker->expiry), "paused", lifecycle_paused(worker->lifecycle), "on_disk",
        lifecycle_on_disk(worker->lifecycle), "secrets", worker->secrets);
    json_object_set(status, "firewall", worker->order.session.firewall ?: json_null());
    json_object_update_new(status, expiry_describe(worker->expiry));
    json_object_update_new(status, sleep_describe(worker->sleep));
    json_object_update_new(status, screen_size_describe(worker));
    return status;
}

void worker_report(struct worker *worker)
{
    if (worker->phase != WORKER_RUNNING)
        return;
    saved_state_update(worker);
    if (worker->event_stream)
        stream_send_json(worker->event_stream, worker_status(worker));
}

void worker_notice(struct worker *worker, json_t *notice)
{
    notice = secrets_mask(worker, notice);
    size_t index;
    json_t *known;
    json_array_foreach(worker->notices, index, known)
        if (json_equal(known, notice)) {
            json_decref(notice);
            return;
        }
    if (json_array_size(worker->notices) == LIMIT_NOTICES)
        json_array_remove(worker->notices, 0);
    json_array_append_new(worker->notices, notice);
}

void worker_tell_guest(struct worker *worker, json_t *head)
{
    static const struct stream_ops NO_CALLBACKS = {0};
    stream_open(worker->guest, head, &NO_CALLBACKS, NULL);
}

void worker_touch(struct worker *worker)
{
    expiry_touch(worker->expiry);
}

static void on_deadline(void *owner)
{
    worker_end(owner, "no session came for it", NULL);
}

static void on_heartbeat_answer(void *owner, json_t *result, const struct error *err)
{
    struct worker *worker = owner;
    worker->heartbeat_unanswered = false;
    usage_note(worker, result);
}

/* Any answer of the guest's shows that it is alive, even an `unsupported` error. */
static void on_heartbeat(void *owner)
{
    static const struct stream_ops OPS = {.on_close = on_heartbeat_answer};
    struct worker *worker = owner;
    if (worker->heartbeat_unanswered)
        worker_fail(worker, "the guest stopped", ERROR(ERROR_TIMEOUT, "it no longer answers"));
    worker->heartbeat_unanswered = true;
    stream_open(worker->guest, worker->events ? usage_question() : json_pack("{ss}", "op", "ping"),
                &OPS, worker);
    timer_start(&worker->heartbeat, HEARTBEAT_MS);
}

void worker_watch_guest(struct worker *worker, bool watch)
{
    worker->heartbeat_unanswered = false;
    if (watch)
        timer_start(&worker->heartbeat, HEARTBEAT_MS);
    else
        timer_stop(&worker->heartbeat);
}

/* Gives the last answers a moment to reach the server. */
static void on_final_flush(void *owner)
{
    struct worker *worker = owner;
    if (!worker->server || link_flush(worker->server) || !timer_running(&worker->deadline))
        uv_stop(worker->loop);
    else
        timer_start(&worker->ending, ENDING_POLL_MS);
}

/* A worker that fails to restore a session, or fails while its VM is on the disk, leaves the
 * session and its replay for another. */
static bool leaves_session_on_disk(const struct worker *worker)
{
    if (!worker->started_ms)
        return !worker->is_new;
    return worker->end.code == ERROR_GUEST_FAILED && lifecycle_on_disk(worker->lifecycle) &&
           !lifecycle_resetting(worker->lifecycle);
}

static void worker_close(struct worker *worker)
{
    const char *reason = worker->end.message;
    bool failed = worker->end.code == ERROR_GUEST_FAILED;
    struct error why = worker->end;
    error_prefix(&why, "the session ended");

    bool leaves_it = leaves_session_on_disk(worker);
    if (!leaves_it)
        saved_state_remove();
    timings_flush(worker->timings);
    if (worker->events && !leaves_it)
        events_close(worker->events, worker->ended_by,
                     json_pack("{ss so}", "state", failed ? "failed" : "ended", "reason",
                               json_lossy_text(reason)));
    folder_write_outcome(WORKER_OUTCOME, failed, reason);
    clients_close_all(worker->clients, &why);

    worker->ending.expired = on_final_flush;
    timer_start(&worker->deadline, FINAL_FLUSH_MS);
    on_final_flush(worker);
}

static void save_profile(struct worker *worker)
{
    profile_save(worker, worker_close);
}

/* Saves the volumes and the profile, once the guest has resumed or the wait for that has timed out.
 */
static void on_time_to_save(void *owner)
{
    struct worker *worker = owner;
    worker->ending.expired = on_final_flush;
    volumes_save_last(worker->volumes, save_profile);
}

static void on_awake(struct worker *worker)
{
    if (worker->ending.expired == on_time_to_save)
        timer_start(&worker->ending, 0);
}

static void on_ending(void *owner)
{
    struct worker *worker = owner;
    struct error why = worker->end;
    error_prefix(&why, "the session ended");
    calls_fail_all(worker->calls, &why);
    ports_disconnect(worker->ports, &why);
    approvals_cancel_all(worker->approvals, why.message);
    volumes_interrupt(worker->volumes);
    if (page_text_is_reading(worker->page_text)) {
        timer_start(&worker->ending, ENDING_POLL_MS);
        return;
    }

    if (leaves_session_on_disk(worker)) {
        worker_close(worker);
        return;
    }
    bool has_volumes = volumes_are_written(worker->volumes);
    if (!(worker->order.profile.key || has_volumes) || lifecycle_resetting(worker->lifecycle)) {
        on_time_to_save(worker);
        return;
    }
    worker->ending.expired = on_time_to_save;
    timer_start(&worker->ending, has_volumes ? LIMIT_VOLUME_SILENCE_MS : PROFILE_WAKE_MS);
    lifecycle_wake(worker->lifecycle, worker->ended_by, on_awake);
}

static void worker_stop(struct worker *worker, const struct error *why, json_t *actor)
{
    if (worker->phase == WORKER_ENDED)
        return;
    worker->phase = WORKER_ENDED;
    worker->end = *why;
    worker->ended_by = json_incref(actor);
    timer_start(&worker->ending, 0);
}

void worker_end(struct worker *worker, const char *reason, json_t *actor)
{
    /* Saving may take long, and until it is over the daemon would take the session for running. */
    if (worker->phase == WORKER_RUNNING && worker->event_stream)
        stream_send_json(worker->event_stream, json_pack("{sb}", "ending", true));
    worker_stop(worker, ERROR(ERROR_WRONG_STATE, "%s", reason), actor);
}

void worker_fail(struct worker *worker, const char *context, const struct error *err)
{
    /* A supervisor's death kills the guest and the worker, which may see the guest go first. */
    if (supervisor_link_is_closed(worker->supervisor))
        worker_stop(worker, ERROR(ERROR_GUEST_FAILED, SUPERVISOR_DIED), NULL);
    else
        worker_stop(worker, ERROR(ERROR_GUEST_FAILED, "%s: %s", context, err->message), NULL);
}

void worker_init(struct worker *worker)
{
    worker->notices = json_array();
    worker->calls = calls_new(worker);
    worker->timings = timings_new(worker);
    worker->supervisor = supervisor_link_new(worker->loop, WORKER_SUPERVISOR);
    worker->control = control_new(worker);
    worker->lifecycle = lifecycle_new(worker);
    worker->handshake = handshake_new(worker);
    worker->approvals = approvals_new(worker);
    worker->clients = clients_new(worker);
    worker->expiry = expiry_new(worker);
    worker->sleep = sleep_new(worker);
    worker->extensions = extensions_new(worker);
    worker->page_text = page_text_new(worker);
    worker->ports = ports_new(worker);
    worker->volumes = volumes_new(worker);
    timer_init(&worker->deadline, worker->loop, on_deadline, worker);
    timer_init(&worker->heartbeat, worker->loop, on_heartbeat, worker);
    timer_init(&worker->ending, worker->loop, on_ending, worker);
    timer_start(&worker->deadline, ORDER_TIMEOUT_MS);
}
