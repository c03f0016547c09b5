#include "server/screen/settle.h"

#include "common/clock.h"
#include "common/timer.h"

/* How long the screen must stay as it is to count as settled, in milliseconds. */
struct periods {
    int after_change;
    int after_load; /* a page paints after its load event, and scripts often follow */
    int unchanged;  /* the action has had no effect so far, and may yet */
};

static const struct periods NATIVE_PERIODS = {
    .after_change = 80, .after_load = 150, .unchanged = 300};
static const struct periods SLOW_PERIODS = {
    .after_change = 400, .after_load = 600, .unchanged = 800};

/* A slow guest is at rest when it uses less than this share of one processor. */
#define RESTING_CPU_PERCENT 50

struct settle_wait {
    struct settle *settle;
    enum settle_until until;
    uint64_t mark;
    int64_t deadline_ms;
    void (*done)(void *owner, const struct settle_result *result, const struct error *err);
    void *owner;

    int64_t quiet_since_ms;
    uint32_t quiet_since_cpu_ms;
    bool saw_load;

    struct timer timer;
    struct mirror_sync *sync;
    int64_t synced_ms; /* the mirror is known to be right up to this time */
    TAILQ_ENTRY(settle_wait) in_settle;
};

struct settle {
    uv_loop_t *loop;
    struct mirror *mirror;
    struct mirror_listener listener;
    bool slow, busy;
    uint64_t changes;
    TAILQ_HEAD(, settle_wait) waits;
};

static bool wait_changed(const struct settle_wait *wait)
{
    return wait->settle->changes > wait->mark;
}

static void wait_restart_quiet(struct settle_wait *wait)
{
    wait->quiet_since_ms = clock_monotonic_ms();
    wait->quiet_since_cpu_ms = mirror_guest_cpu_ms(wait->settle->mirror);
}

/* When the screen will have settled, if nothing else happens. */
static int64_t wait_settles_at(const struct settle_wait *wait)
{
    const struct periods *periods = wait->settle->slow ? &SLOW_PERIODS : &NATIVE_PERIODS;
    if (wait->settle->busy)
        return INT64_MAX;
    if (!wait_changed(wait))
        return wait->quiet_since_ms + periods->unchanged;
    return wait->quiet_since_ms + (wait->saw_load ? periods->after_load : periods->after_change);
}

static int64_t wait_ends_at(const struct settle_wait *wait)
{
    if (wait->until == SETTLE_UNTIL_CHANGED)
        return wait_changed(wait) ? 0 : wait->deadline_ms;
    return MIN(wait_settles_at(wait), wait->deadline_ms);
}

static void wait_schedule(struct settle_wait *wait)
{
    if (!wait->sync)
        timer_start(&wait->timer, (uint64_t)MAX(wait_ends_at(wait) - clock_monotonic_ms(), 0));
}

static bool guest_was_working(const struct settle_wait *wait)
{
    int64_t used = (int32_t)(mirror_guest_cpu_ms(wait->settle->mirror) - wait->quiet_since_cpu_ms);
    return 100 * used > RESTING_CPU_PERCENT * (clock_monotonic_ms() - wait->quiet_since_ms);
}

/* No verdict rests on silence alone, for a frame may be on its way: a sync comes first. */
static void on_synced(void *owner, const struct error *err)
{
    struct settle_wait *wait = owner;
    wait->sync = NULL;
    if (wait->settle->slow && wait->synced_ms >= wait_settles_at(wait) && guest_was_working(wait))
        wait_restart_quiet(wait);
    if (!err && wait->synced_ms < wait_ends_at(wait)) {
        wait_schedule(wait);
        return;
    }
    struct settle_result result = {wait->synced_ms >= wait_settles_at(wait), wait_changed(wait)};
    struct settle_wait ended = *wait;
    settle_cancel(wait);
    ended.done(ended.owner, err ? NULL : &result, err);
}

static void on_due(void *owner)
{
    struct settle_wait *wait = owner;
    wait->synced_ms = clock_monotonic_ms();
    wait->sync = mirror_sync(wait->settle->mirror, on_synced, wait);
}

static void settle_disturb(struct settle *settle)
{
    struct settle_wait *wait;
    TAILQ_FOREACH(wait, &settle->waits, in_settle) {
        wait->saw_load |= settle->busy;
        wait_restart_quiet(wait);
        wait_schedule(wait);
    }
}

static void on_frame(void *owner, const struct mirror_change *change)
{
    struct settle *settle = owner;
    if (!change->pixels || change->caret)
        return;
    settle->changes++;
    settle_disturb(settle);
}

struct settle *settle_new(uv_loop_t *loop, struct mirror *mirror, bool slow)
{
    struct settle *settle = NEW(struct settle);
    *settle = (struct settle){
        .loop = loop,
        .mirror = mirror,
        .listener = {.on_frame = on_frame, .owner = settle},
        .slow = slow,
    };
    TAILQ_INIT(&settle->waits);
    mirror_listen(mirror, &settle->listener);
    return settle;
}

void settle_free(struct settle *settle)
{
    if (!settle)
        return;
    struct settle_wait *wait;
    TAILQ_FOREACH_SAFE(wait, &settle->waits, in_settle)
        settle_cancel(wait);
    mirror_unlisten(settle->mirror, &settle->listener);
    free(settle);
}

void settle_set_busy(struct settle *settle, bool busy)
{
    if (busy == settle->busy)
        return;
    settle->busy = busy;
    settle_disturb(settle);
}

uint64_t settle_mark(const struct settle *settle)
{
    return settle->changes;
}

struct settle_wait *
settle_wait(struct settle *settle, enum settle_until until, uint64_t mark, uint64_t timeout_ms,
            void (*done)(void *owner, const struct settle_result *result, const struct error *err),
            void *owner)
{
    struct settle_wait *wait = NEW(struct settle_wait);
    *wait = (struct settle_wait){
        .settle = settle,
        .until = until,
        .mark = mark,
        .deadline_ms = clock_monotonic_ms() + (int64_t)timeout_ms,
        .done = done,
        .owner = owner,
        .saw_load = settle->busy,
    };
    timer_init(&wait->timer, settle->loop, on_due, wait);
    TAILQ_INSERT_TAIL(&settle->waits, wait, in_settle);
    mirror_set_eager(settle->mirror, &settle->listener, true);
    wait_restart_quiet(wait);
    wait_schedule(wait);
    return wait;
}

void settle_cancel(struct settle_wait *wait)
{
    if (!wait)
        return;
    struct settle *settle = wait->settle;
    TAILQ_REMOVE(&settle->waits, wait, in_settle);
    mirror_set_eager(settle->mirror, &settle->listener, !TAILQ_EMPTY(&settle->waits));
    mirror_sync_cancel(wait->sync);
    timer_free(&wait->timer);
    free(wait);
}
