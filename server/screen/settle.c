#include "server/screen/settle.h"

#include "common/clock.h"
#include "common/timer.h"

#include <limits.h>

/* All in milliseconds. */
struct periods {
    /* How long the screen must stay as it is. */
    int after_change;
    int after_load; /* a page paints after its load event, and scripts often follow */
    int unchanged;  /* the action has had no effect so far, and may yet */
    /* Then the guest's programs must be at rest too. */
    int between_probes;
    int patience; /* work that draws nothing for this long is taken for a background job */
};

static const struct periods NATIVE_PERIODS = {
    .after_change = 70,
    .after_load = 150,
    .unchanged = 300,
    .between_probes = 20,
    .patience = 1000,
};
static const struct periods SLOW_PERIODS = {
    .after_change = 300,
    .after_load = 600,
    .unchanged = 600,
    .between_probes = 150,
    .patience = INT_MAX, /* a program can take a minute to start */
};

struct settle_wait {
    struct settle *settle;
    enum settle_until until;
    uint64_t mark;
    int64_t deadline_ms;
    void (*done)(void *owner, const struct settle_result *result, const struct error *err);
    void *owner;

    int64_t quiet_since_ms;
    int64_t next_probe_ms;
    bool was_working; /* at the last probe */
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
    const struct periods *periods;
    bool busy;
    int64_t waited_for_work_ms; /* since the guest was last found at rest */
    uint64_t changes;
    int64_t disturbed_ms;
    TAILQ_HEAD(, settle_wait) waits;
};

static bool wait_changed(const struct settle_wait *wait)
{
    return wait->settle->changes > wait->mark;
}

/* When the screen will have settled, if nothing else happens. */
static int64_t wait_settles_at(const struct settle_wait *wait)
{
    const struct periods *periods = wait->settle->periods;
    if (wait->settle->busy)
        return INT64_MAX;
    int quiet = wait->saw_load ? periods->after_load : periods->after_change;
    if (!wait_changed(wait))
        quiet = periods->unchanged;
    return MAX(wait->quiet_since_ms + quiet, wait->next_probe_ms);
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

/* The screen has been quiet. If the guest is at work it may be about to draw, so look again. */
static void wait_take_probe(struct settle_wait *wait)
{
    struct settle *settle = wait->settle;
    bool working = mirror_guest_working(settle->mirror);
    int64_t next_ms = clock_monotonic_ms() + settle->periods->between_probes;
    settle->waited_for_work_ms =
        working ? settle->waited_for_work_ms + next_ms - wait->synced_ms : 0;
    /* One rest may be just the pause before the next frame is due. */
    if ((working || wait->was_working) && settle->waited_for_work_ms < settle->periods->patience)
        wait->next_probe_ms = next_ms;
    wait->was_working = working;
}

/* No verdict rests on silence alone, for a frame may be on its way: a sync comes first. */
static void on_synced(void *owner, const struct error *err)
{
    struct settle_wait *wait = owner;
    wait->sync = NULL;
    if (!err && wait->synced_ms >= wait_settles_at(wait))
        wait_take_probe(wait);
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
    bool quiet = wait->synced_ms >= wait_settles_at(wait);
    wait->sync = (quiet ? mirror_probe : mirror_sync)(wait->settle->mirror, on_synced, wait);
}

static void settle_disturb(struct settle *settle)
{
    settle->disturbed_ms = clock_monotonic_ms();
    struct settle_wait *wait;
    TAILQ_FOREACH(wait, &settle->waits, in_settle) {
        wait->saw_load |= settle->busy;
        wait->quiet_since_ms = settle->disturbed_ms;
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
        .periods = slow ? &SLOW_PERIODS : &NATIVE_PERIODS,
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

int64_t settle_quiet_ms(const struct settle *settle)
{
    return clock_monotonic_ms() - settle->disturbed_ms;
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
        .quiet_since_ms = timeout_ms > 0 ? clock_monotonic_ms() : settle->disturbed_ms,
        .saw_load = settle->busy,
    };
    timer_init(&wait->timer, settle->loop, on_due, wait);
    TAILQ_INSERT_TAIL(&settle->waits, wait, in_settle);
    mirror_set_eager(settle->mirror, &settle->listener, true);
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
