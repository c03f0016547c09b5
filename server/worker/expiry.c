#include "server/worker/expiry.h"

#include "common/clock.h"
#include "server/worker/approvals.h"
#include "server/worker/calls.h"
#include "server/worker/control.h"
#include "server/worker/downloads/downloads.h"
#include "server/worker/events.h"
#include "server/worker/lifecycle.h"
#include "server/worker/quarantine.h"

/* The warning comes this long before the end, or halfway if that is later. */
#define WARNING_MS (5 * 60 * 1000)

/* Its timer runs out twice: for the warning, and for the end. */
struct countdown {
    struct timer timer;
    int64_t length_ms;
    json_t *warning;
};

struct expiry {
    struct worker *worker;
    struct countdown ttl, idle;
    int64_t expires_ms;
    struct stream *question; /* to the guest, whether it is at work */
};

static int64_t warning_ms(const struct countdown *countdown)
{
    return MIN(WARNING_MS, countdown->length_ms / 2);
}

static void countdown_start(struct expiry *expiry, struct countdown *countdown)
{
    timer_start(&countdown->timer, (uint64_t)(countdown->length_ms - warning_ms(countdown)));
    if (!countdown->warning)
        return;
    json_decref(STEAL(countdown->warning));
    worker_report(expiry->worker);
}

/* Steals `message`. */
static void countdown_warn(struct expiry *expiry, struct countdown *countdown, const char *cause,
                           json_t *message)
{
    struct worker *worker = expiry->worker;
    countdown->warning = json_pack("{ss so}", "cause", cause, "ends_at",
                                   json_time(clock_wall_ms() + warning_ms(countdown)));
    timer_start(&countdown->timer, (uint64_t)warning_ms(countdown));
    worker_report(worker);
    json_t *data = json_copy(countdown->warning);
    json_object_set_new(data, "held_downloads", json_integer((json_int_t)quarantine_held(worker)));
    events_note(worker->events, "session.expiring", NULL, data);
    worker_notice(worker, json_pack("{ss so}", "type", "session.expiring", "message", message));
}

static void on_ttl(void *owner)
{
    struct expiry *expiry = owner;
    if (expiry->worker->phase != WORKER_RUNNING)
        return;
    if (expiry->ttl.warning)
        worker_end(expiry->worker, END_OF_TTL, NULL);
    else
        countdown_warn(expiry, &expiry->ttl, "ttl",
                       json_sprintf("this session ends at %s, within %" JSON_INTEGER_FORMAT
                                    " s, and its files with it, unless its owner extends it",
                                    clock_format(expiry->expires_ms).text,
                                    (json_int_t)howmany(warning_ms(&expiry->ttl), 1000)));
}

/* A guest whose answer is an error counts as idle. */
static void on_guest_answer(void *owner, json_t *result, const struct error *err)
{
    struct expiry *expiry = owner;
    expiry->question = NULL;
    if (expiry->worker->phase != WORKER_RUNNING)
        return;
    if (json_get_boolean(result, "working", false))
        expiry_touch(expiry);
    else if (expiry->idle.warning)
        worker_end(expiry->worker, END_OF_IDLE, NULL);
    else
        countdown_warn(expiry, &expiry->idle, "idle",
                       json_sprintf("this session was about to end as idle; it ends, and its files "
                                    "with it, when it is unused for %" JSON_INTEGER_FORMAT " s",
                                    (json_int_t)expiry->idle.length_ms / 1000));
}

static void on_idle(void *owner)
{
    static const struct stream_ops OPS = {.on_close = on_guest_answer};
    struct expiry *expiry = owner;
    struct worker *worker = expiry->worker;
    if (control_held(worker->control) || approvals_pending(worker->approvals) ||
        calls_busy(worker->calls) || lifecycle_paused(worker->lifecycle) ||
        lifecycle_busy(worker->lifecycle) || downloads_are_arriving(worker->downloads))
        expiry_touch(expiry);
    else
        expiry->question =
            stream_open(worker->guest, json_pack("{ss}", "op", "working"), &OPS, expiry);
}

struct expiry *expiry_new(struct worker *worker)
{
    struct expiry *expiry = NEW(struct expiry);
    expiry->worker = worker;
    timer_init(&expiry->ttl.timer, worker->loop, on_ttl, expiry);
    timer_init(&expiry->idle.timer, worker->loop, on_idle, expiry);
    return expiry;
}

void expiry_set(struct expiry *expiry, int64_t ttl_ms, int64_t idle_ms)
{
    expiry->idle.length_ms = idle_ms;
    if (ttl_ms) {
        expiry->expires_ms = clock_wall_ms() + ttl_ms;
        expiry->ttl.length_ms = ttl_ms;
        countdown_start(expiry, &expiry->ttl);
    }
    expiry_touch(expiry);
}

void expiry_touch(struct expiry *expiry)
{
    stream_close(STEAL(expiry->question), NULL);
    if (expiry->idle.length_ms)
        countdown_start(expiry, &expiry->idle);
}

json_t *expiry_describe(const struct expiry *expiry)
{
    return json_pack("{so sI}", "expires_at", json_time(expiry->expires_ms), "idle_timeout_s",
                     (json_int_t)expiry->idle.length_ms / 1000);
}

json_t *expiry_warning(const struct expiry *expiry)
{
    const struct countdown *ttl = &expiry->ttl, *idle = &expiry->idle;
    bool idle_first =
        !ttl->warning || (idle->warning && uv_timer_get_due_in(idle->timer.handle) <
                                               uv_timer_get_due_in(ttl->timer.handle));
    return idle_first ? idle->warning : ttl->warning;
}
