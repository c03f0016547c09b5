#include "server/worker/expiry.h"

#include "common/clock.h"
#include "server/worker/approvals.h"
#include "server/worker/calls.h"
#include "server/worker/cdp/cdp.h"
#include "server/worker/control.h"
#include "server/worker/downloads/downloads.h"
#include "server/worker/events.h"
#include "server/worker/lifecycle.h"
#include "server/worker/quarantine.h"
#include "server/worker/sleep.h"
#include "server/worker/volumes.h"

/* The warning comes this long before the end, or halfway if that is later. */
#define WARNING_MS (5 * 60 * 1000)
#define SLEEP_WARNING_MS (24 * 3600 * 1000)
/* A session that is resumed after its time was up lives at least this long, to finish its call. */
#define RENEWED_MIN_S 300
#define SUSPEND_RETRY_MS 250

/* Its timer runs out twice: for the warning, and for the end. */
struct countdown {
    struct timer timer;
    int64_t length_ms, lead_ms; /* the second is how early it warns, at most */
    json_t *warning;
};

struct expiry {
    struct worker *worker;
    struct countdown ttl, idle;  /* the first counts down the sleep while it is suspended */
    int64_t expires_ms, ends_ms; /* the end of `ttl`, by the wall clock and the monotonic one */
    int64_t spare_ms;            /* how much longer than now its life could be made */
    struct stream *question;     /* to the guest, whether it is at work */

    int64_t slept_ms; /* in all the sleeps that are over */
    bool suspended;
    int64_t since_ms, life_ms; /* when it fell asleep, and the time to live that it has left */
};

static int64_t warning_ms(const struct countdown *countdown)
{
    return MIN(countdown->lead_ms, countdown->length_ms / 2);
}

static void countdown_start(struct expiry *expiry, struct countdown *countdown)
{
    timer_start(&countdown->timer, (uint64_t)(countdown->length_ms - warning_ms(countdown)));
    if (!countdown->warning)
        return;
    json_decref(STEAL(countdown->warning));
    worker_report(expiry->worker);
}

/* Steals `message`, which is for the agent and may be NULL. */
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
    if (message)
        worker_notice(worker, json_pack("{ss so}", "type", "session.expiring", "message", message));
}

static bool suspends_next(const struct expiry *expiry)
{
    return expiry->worker->order.session.on_ttl == TTL_SUSPEND && !expiry->suspended;
}

/* It waits for a person who has control, as they would only resume it. But they may have left, so
 * it waits no longer than any session may live. */
static void suspend_when_free(struct expiry *expiry)
{
    struct worker *worker = expiry->worker;
    timer_start(&expiry->ttl.timer, SUSPEND_RETRY_MS);
    bool waits = control_held(worker->control) && expiry_most_ms(expiry) > 0;
    if (!waits && !lifecycle_busy(worker->lifecycle) && !volumes_saving(worker->volumes))
        lifecycle_suspend(worker->lifecycle);
}

static void on_ttl(void *owner)
{
    struct expiry *expiry = owner;
    if (expiry->worker->phase != WORKER_RUNNING)
        return;
    if (suspends_next(expiry))
        suspend_when_free(expiry);
    else if (expiry->ttl.warning)
        worker_end(expiry->worker, expiry->suspended ? END_OF_SLEEP : END_OF_TTL, NULL);
    else if (expiry->suspended)
        countdown_warn(expiry, &expiry->ttl, "sleep", NULL);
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

bool expiry_in_use(const struct expiry *expiry)
{
    const struct worker *worker = expiry->worker;
    return control_held(worker->control) || approvals_pending(worker->approvals) ||
           calls_busy(worker->calls) || downloads_are_arriving(worker->downloads) ||
           sleep_is_held(worker->sleep) ||
           (sleep_is_enabled(worker) && worker->cdp && cdp_has_open_commands(worker->cdp));
}

/* The guest's own work puts off an end, which would destroy it, but not a sleep. */
static void on_idle(void *owner)
{
    static const struct stream_ops OPS = {.on_close = on_guest_answer};
    struct expiry *expiry = owner;
    struct worker *worker = expiry->worker;
    if (worker->phase != WORKER_RUNNING)
        return;
    if (expiry_in_use(expiry) || lifecycle_paused(worker->lifecycle) ||
        lifecycle_busy(worker->lifecycle))
        expiry_touch(expiry);
    else if (sleep_is_enabled(worker))
        lifecycle_sleep(worker->lifecycle);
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

static void end_in(struct expiry *expiry, int64_t ms)
{
    expiry->expires_ms = clock_wall_ms() + ms;
    expiry->ends_ms = clock_monotonic_ms() + ms;
    expiry->ttl.length_ms = MAX(ms, 1);
    expiry->ttl.lead_ms = expiry->suspended       ? SLEEP_WARNING_MS
                          : suspends_next(expiry) ? 0
                                                  : WARNING_MS;
    countdown_start(expiry, &expiry->ttl);
}

static int64_t life_left_ms(const struct expiry *expiry)
{
    return expiry->suspended ? expiry->life_ms : expiry->ends_ms - clock_monotonic_ms();
}

static int64_t sleep_timeout_ms(const struct expiry *expiry)
{
    const struct worker *worker = expiry->worker;
    return (json_integer_value(worker->order.session.sleep_timeout_s)
                ?: worker->limits.session_sleep_s) *
           1000;
}

void expiry_start(struct expiry *expiry)
{
    const struct worker *worker = expiry->worker;
    const struct session_record *session = &worker->order.session;
    expiry->spare_ms = (worker->limits.session_ttl_s - session->ttl_s) * 1000;
    end_in(expiry, session->ttl_s * 1000);
    expiry_set(expiry, 0, session->idle_timeout_s * 1000);
}

int64_t expiry_most_ms(const struct expiry *expiry)
{
    return life_left_ms(expiry) + expiry->spare_ms;
}

void expiry_set(struct expiry *expiry, int64_t ttl_ms, int64_t idle_ms)
{
    expiry->idle.length_ms = idle_ms;
    expiry->idle.lead_ms = sleep_is_enabled(expiry->worker) ? 0 : WARNING_MS;
    if (ttl_ms) {
        expiry->spare_ms = expiry_most_ms(expiry) - ttl_ms;
        if (expiry->suspended)
            expiry->life_ms = ttl_ms;
        else
            end_in(expiry, ttl_ms);
    }
    expiry_touch(expiry);
}

void expiry_touch(struct expiry *expiry)
{
    stream_close(STEAL(expiry->question), NULL);
    if (expiry->idle.length_ms && !expiry->suspended)
        countdown_start(expiry, &expiry->idle);
}

void expiry_postpone_idle(struct expiry *expiry, int64_t ms)
{
    timer_start(&expiry->idle.timer, (uint64_t)MAX(ms, expiry->idle.length_ms));
}

void expiry_suspend(struct expiry *expiry)
{
    expiry->life_ms = life_left_ms(expiry);
    expiry->since_ms = clock_wall_ms();
    expiry->suspended = true;
    timer_stop(&expiry->idle.timer);
    end_in(expiry, sleep_timeout_ms(expiry));
}

void expiry_renew(struct expiry *expiry)
{
    const struct worker *worker = expiry->worker;
    int64_t most_s = worker->limits.session_ttl_s;
    if (expiry->life_ms < 1000)
        expiry->life_ms = MIN(MAX(worker->order.session.ttl_s, RENEWED_MIN_S), most_s) * 1000;
    expiry->spare_ms = most_s * 1000 - expiry->life_ms;
}

int64_t expiry_resume(struct expiry *expiry)
{
    int64_t slept_ms = MAX(sleep_timeout_ms(expiry) - (expiry->ends_ms - clock_monotonic_ms()), 0);
    expiry->suspended = false;
    end_in(expiry, expiry->life_ms);
    expiry_touch(expiry);
    expiry->slept_ms += slept_ms;
    return slept_ms;
}

bool expiry_is_suspended(const struct expiry *expiry)
{
    return expiry->suspended;
}

int64_t expiry_time_ms(const struct expiry *expiry)
{
    return expiry->expires_ms;
}

json_t *expiry_describe_sleep(const struct expiry *expiry)
{
    json_t *asleep = expiry->suspended ? json_pack("{so sI}", "since", json_time(expiry->since_ms),
                                                   "ttl_s", (json_int_t)expiry->life_ms / 1000)
                                       : NULL;
    return json_pack("{so? sI}", "asleep", asleep, "slept_s", (json_int_t)expiry->slept_ms / 1000);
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

json_t *expiry_save(const struct expiry *expiry)
{
    json_t *saved = expiry_describe(expiry);
    json_object_set_new(saved, "spare_ms", json_integer(expiry->spare_ms));
    json_object_set_new(saved, "slept_ms", json_integer(expiry->slept_ms));
    if (expiry->suspended)
        json_object_set_new(saved, "asleep",
                            json_pack("{sI sI}", "since_ms", (json_int_t)expiry->since_ms, "ttl_ms",
                                      (json_int_t)expiry->life_ms));
    return saved;
}

void expiry_restore(struct expiry *expiry, const json_t *saved)
{
    const struct worker *worker = expiry->worker;
    const json_t *asleep = json_object_get(saved, "asleep");
    int64_t expires_ms = 0;
    clock_parse(json_get_string(saved, "expires_at", ""), &expires_ms);
    /* A state of version 1 has no `spare_ms`, and its session has never slept. */
    expiry->spare_ms = json_get_integer(
        saved, "spare_ms", worker->started_ms + worker->limits.session_ttl_s * 1000 - expires_ms);
    expiry->slept_ms = json_get_integer(saved, "slept_ms", 0);
    expiry->suspended = asleep;
    expiry->since_ms = json_get_integer(asleep, "since_ms", 0);
    expiry->life_ms = json_get_integer(asleep, "ttl_ms", 0);
    end_in(expiry, expires_ms - clock_wall_ms());
    expiry_set(expiry, 0, json_get_integer(saved, "idle_timeout_s", 0) * 1000);
}
