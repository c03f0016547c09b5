#include "server/worker/screen/settle.h"

#include "common/clock.h"
#include "common/limits.h"
#include "common/timer.h"
#include "server/worker/screen/motion.h"

#include <limits.h>

/* If nobody is waiting, the first check comes this late, so it does not slow a run of actions. */
#define UNATTENDED_MS 25
/* Pending requests are checked this often, because some end without an event. */
#define REVIEW_MS 100
/* The quiet period grows to span an animation's frame interval, for intervals up to this. */
#define PACE_MAX_MS 200
/* A flush that takes longer than this found the program busy, and a picture may follow it. */
#define PROMPT_FLUSH_MS 40

/* All in milliseconds. */
struct periods {
    int quiet; /* how long the screen must stay as it is */
    /* How long a reaction may take, as long as nothing has been drawn. */
    int after_action, after_answer;
    /* How long to wait even if something has been drawn: for the tab's title and icon, for a page
     * that says "Saved" and then moves on, for scripts that follow a scroll, and for tooltips. */
    int after_load, after_submission, after_scroll, after_hover;
    int between_probes;
    int silent_work; /* work that draws nothing for this long is taken for a background job */
    int follow;      /* motion that lasts this long may be ambient motion in a new place */
    /* It gives up after so long without progress. */
    int stall, stall_on_motion, stall_on_person;
};

static const struct periods NATIVE_PERIODS = {
    .quiet = 32,
    .after_action = 350,
    .after_answer = 150,
    .after_load = 260,
    .after_submission = 650,
    .after_scroll = 200,
    .after_hover = 600,
    .between_probes = 15,
    .silent_work = 1000,
    .follow = 250,
    .stall = 5000,
    .stall_on_motion = 2500,
    .stall_on_person = 300,
};
static const struct periods SLOW_PERIODS = {
    .quiet = 300,
    .after_action = 600,
    .after_answer = 600,
    .after_load = 600,
    .after_submission = 1000,
    .after_scroll = 600,
    .after_hover = 1000,
    .between_probes = 150,
    .silent_work = INT_MAX, /* a program can take a minute to start */
    .follow = 1000,
    .stall = INT_MAX,
    .stall_on_motion = INT_MAX,
    .stall_on_person = 1500,
};

struct settle_wait {
    struct settle *settle;
    enum settle_until until;
    uint64_t mark;
    bool has_timeout;
    settle_done_fn *done;
    void *owner;

    bool ending;
    json_t *waiting_for;
    struct timer timer;
    struct mirror_sync *sync;
    TAILQ_ENTRY(settle_wait) in_settle;
};

/* What is known of the effect that is being followed. All times are by the monotonic clock. */
struct effect {
    int64_t began_ms, acted_ms;
    int64_t progress_ms;
    int64_t person_since_ms; /* or 0 */
    bool drawn;              /* anything at all, since it began */

    /* The screen cannot count as settled before any of these times. */
    int64_t quiet_since_ms;
    int64_t grace_ms;
    int64_t unanswered_ms; /* until something is drawn */
    int64_t program_ms;    /* until when the program says that it may draw */
    int64_t next_probe_ms;

    bool needs_flush;
    bool has_input; /* the program has had input or an answer since its last flush began */
    bool was_working;
};

struct settle {
    uv_loop_t *loop;
    struct mirror *mirror;
    const struct settle_ops *ops;
    void *owner;
    const struct periods *periods;
    int64_t limit_ms;

    struct mirror_listener listener;
    struct motion motion;
    uint64_t changes;
    int64_t changed_ms, gaps_ms[2]; /* the last change that counted, and the pace before it */
    int64_t waited_for_work_ms;     /* since the guest was last found at rest */

    int acting;
    bool following;
    struct effect effect;
    struct timer timer;
    int64_t flush_began_ms; /* or 0 */
    bool flush_has_input;
    struct mirror_sync *probe;
    int64_t probed_ms;

    TAILQ_HEAD(, settle_wait) waits;
};

/* Waits */

static void settle_review_pace(struct settle *settle)
{
    mirror_set_eager(settle->mirror, &settle->listener, !TAILQ_EMPTY(&settle->waits));
}

static void wait_deliver(void *owner, const struct error *err)
{
    struct settle_wait *wait = owner;
    wait->sync = NULL;
    json_auto_t *waiting_for = STEAL(wait->waiting_for);
    struct settle_result result = {!waiting_for, wait->settle->changes > wait->mark, waiting_for};
    struct settle_wait ended = *wait;
    settle_cancel(wait);
    ended.done(ended.owner, err ? NULL : &result, err);
}

/* An animation with few frames a second is not over in the pause between two of them. */
static int64_t settle_quiet_period(const struct settle *settle)
{
    int64_t shorter = MIN(settle->gaps_ms[0], settle->gaps_ms[1]);
    int64_t longer = MAX(settle->gaps_ms[0], settle->gaps_ms[1]);
    bool regular = longer <= PACE_MAX_MS && longer <= 2 * shorter;
    return MAX(settle->periods->quiet, regular ? longer + longer / 2 : 0);
}

/* NULL if nothing is left to wait for. */
static json_t *settle_describe(const struct settle *settle)
{
    json_auto_t *list = json_array();
    settle->ops->list_pending(settle->owner, list);
    bool moving =
        settle_quiet_ms(settle) <
        (settle->following ? PACE_MAX_MS + settle->periods->quiet : settle->periods->quiet);
    bool unread = settle->acting > 0 || (settle->flush_began_ms && settle->flush_has_input);
    const char *type = json_array_size(list) > 0 ? NULL
                       : unread                  ? "input"
                       : moving                  ? "motion"
                       : settle->following       ? "program"
                                                 : NULL;
    if (type)
        json_array_append_new(list, json_pack("{ss}", "type", type));
    return json_array_size(list) > 0 ? STEAL(list) : NULL;
}

static void on_final_sync(void *owner, const struct error *err)
{
    struct settle_wait *wait = owner;
    if (!wait->waiting_for)
        wait->waiting_for = settle_describe(wait->settle);
    wait_deliver(wait, err);
}

/* Ends a wait after one more sync, because a frame may still be on its way. */
static void wait_cut_short(void *owner)
{
    struct settle_wait *wait = owner;
    wait->ending = true;
    timer_stop(&wait->timer);
    wait->sync = mirror_sync(wait->settle->mirror, on_final_sync, wait);
}

static bool wait_follows(const struct settle_wait *wait)
{
    return wait->until == SETTLE_UNTIL_SETTLED && !wait->ending;
}

static struct settle_wait *settle_first_ended(const struct settle *settle)
{
    struct settle_wait *wait;
    TAILQ_FOREACH(wait, &settle->waits, in_settle)
        if (wait->ending && !wait->sync)
            break;
    return wait;
}

/* Following an effect */

static void settle_stop(struct settle *settle, bool given_up)
{
    settle->following = false;
    timer_stop(&settle->timer);
    mirror_sync_cancel(STEAL(settle->probe));
    if (settle->flush_began_ms)
        settle->ops->cancel_flush(settle->owner);
    settle->flush_began_ms = 0;
    settle->ops->unwatch(settle->owner, given_up);
}

/* Ends the waits for settling. The mirror has just been synced, unless `err` is set. */
static void settle_finish(struct settle *settle, const struct error *err)
{
    settle_stop(settle, err != NULL);
    motion_end(&settle->motion);
    struct settle_wait *wait;
    TAILQ_FOREACH(wait, &settle->waits, in_settle)
        wait->ending |= wait_follows(wait);
    while ((wait = settle_first_ended(settle)))
        wait_deliver(wait, err);
}

/* Gives up on the effect. Waits with their own timeout continue, unless `all` is set. */
static void settle_abandon(struct settle *settle, bool all)
{
    json_auto_t *waiting_for = settle_describe(settle);
    bool wanted = false;
    struct settle_wait *wait;
    TAILQ_FOREACH(wait, &settle->waits, in_settle) {
        if (wait_follows(wait) && (all || !wait->has_timeout))
            wait_cut_short(wait);
        /* This includes a wait that has just timed out. By its final sync nothing would be left to
         * describe, and it would wrongly be reported as settled. */
        if (wait->ending && !wait->waiting_for)
            wait->waiting_for = json_incref(waiting_for);
        wanted |= wait_follows(wait);
    }
    if (!wanted)
        settle_stop(settle, true);
}

void settle_give_up(struct settle *settle)
{
    if (settle->following)
        settle_abandon(settle, true);
}

static int64_t settle_quiet_at(const struct settle *settle)
{
    const struct effect *effect = &settle->effect;
    int64_t at = effect->quiet_since_ms + settle_quiet_period(settle);
    at = MAX(at, MAX(effect->grace_ms, effect->unanswered_ms));
    return MAX(at, MAX(effect->program_ms, effect->next_probe_ms));
}

static int64_t settle_gives_up_at(const struct settle *settle, bool pending)
{
    const struct periods *periods = settle->periods;
    const struct effect *effect = &settle->effect;
    int64_t at = effect->progress_ms + periods->stall;
    if (effect->person_since_ms)
        at = MAX(effect->person_since_ms, effect->acted_ms) + periods->stall_on_person;
    else if (settle->flush_began_ms && settle->flush_has_input) /* it may draw as it reads */
        at = MAX(effect->progress_ms, settle->changed_ms) + periods->stall;
    else if (!pending && settle_quiet_ms(settle) < PACE_MAX_MS)
        at = effect->progress_ms + periods->stall_on_motion;
    return MIN(at, effect->acted_ms + settle->limit_ms);
}

static void settle_start_flush(struct settle *settle, int64_t now)
{
    settle->flush_began_ms = now;
    settle->flush_has_input = settle->effect.has_input;
    settle->effect.needs_flush = settle->effect.has_input = false;
    settle->ops->flush(settle->owner, now - settle->effect.began_ms);
}

static void on_probed(void *owner, const struct error *err);

/* Takes whichever step is due. Every event that concerns the effect leads here. */
static void settle_advance(void *owner)
{
    struct settle *settle = owner;
    struct effect *effect = &settle->effect;
    if (!settle->following || settle->acting > 0 || settle->probe)
        return;
    int64_t now = clock_monotonic_ms();
    json_auto_t *list = json_array();
    if (!settle->ops->list_pending(settle->owner, list))
        effect->person_since_ms = 0;
    else if (!effect->person_since_ms)
        effect->person_since_ms = now;
    bool pending = json_array_size(list) > 0;

    if (now >= settle_gives_up_at(settle, pending))
        settle_abandon(settle, false);
    if (!settle->following)
        return;
    if (!pending && now >= effect->progress_ms + settle->periods->follow)
        motion_follow(&settle->motion, now);
    if (!pending && effect->needs_flush && !settle->flush_began_ms)
        settle_start_flush(settle, now);

    int64_t left_ms = pending || settle->flush_began_ms ? REVIEW_MS : settle_quiet_at(settle) - now;
    if (left_ms > 0) {
        timer_start(&settle->timer, (uint64_t)MIN(left_ms, REVIEW_MS));
    } else {
        settle->probed_ms = now;
        settle->probe = mirror_probe(settle->mirror, on_probed, settle);
    }
}

/* The screen has been quiet. If the guest is at work it may be about to draw, so look again. */
static bool settle_should_probe_again(struct settle *settle)
{
    struct effect *effect = &settle->effect;
    int64_t now = clock_monotonic_ms(), next_ms = now + settle->periods->between_probes;
    bool working = mirror_guest_working(settle->mirror);
    bool starting = working && mirror_program_age_ms(settle->mirror) <= now - effect->began_ms;
    /* A video keeps the guest busy, so being busy is then no sign of a reaction. */
    if (!starting && motion_is_busy(&settle->motion, now))
        working = false;
    /* A program that the action started is no background job, however long it takes to appear. */
    if (!working || (starting && !effect->drawn))
        settle->waited_for_work_ms = 0;
    else
        settle->waited_for_work_ms += next_ms - settle->probed_ms;

    /* One idle probe may fall between two frames, so it takes two in a row. */
    bool again = (working || effect->was_working) &&
                 settle->waited_for_work_ms < settle->periods->silent_work;
    effect->was_working = working;
    effect->next_probe_ms = again ? next_ms : 0;
    return again;
}

static void on_probed(void *owner, const struct error *err)
{
    struct settle *settle = owner;
    settle->probe = NULL;
    json_auto_t *pending = json_array();
    settle->ops->list_pending(settle->owner, pending);
    bool quiet = json_array_size(pending) == 0 && !settle->effect.needs_flush &&
                 settle->probed_ms >= settle_quiet_at(settle);
    if (err || (quiet && !settle_should_probe_again(settle)))
        settle_finish(settle, err);
    else
        settle_advance(settle);
}

/* Advances from a timer, so that no wait's callback runs inside the caller. */
static void settle_wake(struct settle *settle)
{
    if (!TAILQ_EMPTY(&settle->waits))
        timer_start(&settle->timer, 0);
    else if (!timer_running(&settle->timer))
        timer_start(&settle->timer, UNATTENDED_MS);
}

static void settle_follow(struct settle *settle, bool new_action)
{
    int64_t now = clock_monotonic_ms();
    if (!settle->following) {
        motion_begin(&settle->motion, now);
        settle->effect = (struct effect){.began_ms = now, .acted_ms = now, .progress_ms = now};
        settle->effect.needs_flush = settle->effect.has_input = true;
        settle->gaps_ms[0] = settle->gaps_ms[1] = INT_MAX;
    }
    settle->following = true;
    settle->ops->watch(settle->owner, new_action);
}

void settle_begin(struct settle *settle)
{
    settle_follow(settle, true);
    settle->acting++;
    settle->effect.drawn = false;
    mirror_sync_cancel(STEAL(settle->probe));
}

void settle_acted(struct settle *settle, enum settle_action action)
{
    const struct periods *periods = settle->periods;
    struct effect *effect = &settle->effect;
    int64_t now = clock_monotonic_ms();
    settle->acting--;
    if (!settle->following)
        return;
    settle->ops->watch(settle->owner, true);
    effect->acted_ms = effect->progress_ms = now;
    effect->needs_flush = effect->has_input = true;
    effect->unanswered_ms = effect->drawn ? 0 : now + periods->after_action;
    effect->grace_ms = now + (action == SETTLE_ACTION_SCROLL  ? periods->after_scroll
                              : action == SETTLE_ACTION_HOVER ? periods->after_hover
                                                              : 0);
    timer_stop(&settle->timer);
    settle_wake(settle);
}

bool settle_outstanding(const struct settle *settle)
{
    return settle->following && settle->acting == 0;
}

void settle_note(struct settle *settle, enum settle_progress progress)
{
    struct effect *effect = &settle->effect;
    int64_t now = clock_monotonic_ms();
    if (!settle->following)
        return;
    if (progress != SETTLE_POLLED)
        effect->progress_ms = now;
    if (progress == SETTLE_LOADED)
        effect->grace_ms = MAX(effect->grace_ms, now + settle->periods->after_load);
    if (progress == SETTLE_SUBMITTED)
        effect->grace_ms = MAX(effect->grace_ms, now + settle->periods->after_submission);
    effect->unanswered_ms = MAX(effect->unanswered_ms, now + settle->periods->after_answer);
    effect->needs_flush = effect->has_input = true;
    settle_wake(settle);
}

void settle_flushed(struct settle *settle, int64_t wait_ms, int64_t after_action_ms)
{
    struct effect *effect = &settle->effect;
    int64_t now = clock_monotonic_ms();
    bool prompt = now - settle->flush_began_ms <= PROMPT_FLUSH_MS;
    if (settle->flush_has_input && !prompt)
        effect->progress_ms = now;
    /* What the program has just drawn is not on the screen yet. */
    if (settle->flush_has_input || !prompt)
        effect->quiet_since_ms = now;
    effect->program_ms = MAX(now + wait_ms, effect->acted_ms + after_action_ms);
    settle->flush_began_ms = 0;
    settle_wake(settle);
}

static void on_frame(void *owner, const struct mirror_change *change)
{
    struct settle *settle = owner;
    struct effect *effect = &settle->effect;
    const struct picture *picture = mirror_picture(settle->mirror);
    int64_t now = clock_monotonic_ms();
    if (!change->pixels || change->caret) {
        motion_skip(&settle->motion, picture);
        return;
    }
    settle->changes++;
    struct settle_wait *wait;
    TAILQ_FOREACH(wait, &settle->waits, in_settle)
        if (wait->until == SETTLE_UNTIL_CHANGED && !wait->ending)
            timer_start(&wait->timer, 0);
    if (!motion_note(&settle->motion, picture, now))
        return;

    settle->gaps_ms[1] = settle->gaps_ms[0];
    settle->gaps_ms[0] = now - settle->changed_ms;
    settle->changed_ms = effect->quiet_since_ms = now;
    effect->drawn = effect->needs_flush = true;
    effect->unanswered_ms = 0;
    if (settle->following)
        settle_wake(settle);
}

struct settle *settle_new(uv_loop_t *loop, struct mirror *mirror, bool slow,
                          const struct settle_ops *ops, void *owner)
{
    struct settle *settle = NEW(struct settle);
    *settle = (struct settle){
        .loop = loop,
        .mirror = mirror,
        .ops = ops,
        .owner = owner,
        .periods = slow ? &SLOW_PERIODS : &NATIVE_PERIODS,
        .limit_ms = LIMIT_SETTLE_MS,
        .listener = {.on_frame = on_frame, .owner = settle},
    };
    TAILQ_INIT(&settle->waits);
    timer_init(&settle->timer, loop, settle_advance, settle);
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
    settle_stop(settle, true);
    mirror_unlisten(settle->mirror, &settle->listener);
    motion_free(&settle->motion);
    timer_free(&settle->timer);
    free(settle);
}

void settle_set_limit(struct settle *settle, int64_t limit_ms)
{
    settle->limit_ms = limit_ms;
}

int64_t settle_quiet_ms(const struct settle *settle)
{
    return clock_monotonic_ms() - settle->changed_ms;
}

uint64_t settle_mark(const struct settle *settle)
{
    return settle->changes;
}

struct settle_wait *settle_wait(struct settle *settle, enum settle_until until, uint64_t mark,
                                int64_t timeout_ms, settle_done_fn *done, void *owner)
{
    struct settle_wait *wait = NEW(struct settle_wait);
    *wait = (struct settle_wait){settle, until, mark, timeout_ms >= 0, done, owner};
    timer_init(&wait->timer, settle->loop, wait_cut_short, wait);
    TAILQ_INSERT_TAIL(&settle->waits, wait, in_settle);
    settle_review_pace(settle);

    bool changed = settle->changes > mark;
    if (timeout_ms == 0 || (until == SETTLE_UNTIL_CHANGED && changed)) {
        wait_cut_short(wait);
        return wait;
    }
    timer_start(&wait->timer, (uint64_t)(wait->has_timeout ? timeout_ms : settle->limit_ms));
    if (until == SETTLE_UNTIL_SETTLED && !settle->following) {
        settle_follow(settle, false);
        /* A command or a CDP client may have done something that we know nothing of. */
        if (!changed)
            settle->effect.unanswered_ms = clock_monotonic_ms() + settle->periods->after_action;
    }
    settle_wake(settle);
    return wait;
}

void settle_cancel(struct settle_wait *wait)
{
    if (!wait)
        return;
    struct settle *settle = wait->settle;
    TAILQ_REMOVE(&settle->waits, wait, in_settle);
    settle_review_pace(settle);
    mirror_sync_cancel(wait->sync);
    json_decref(wait->waiting_for);
    timer_free(&wait->timer);
    free(wait);
}
