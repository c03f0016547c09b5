#include "server/worker/sleep.h"

#include "common/log.h"
#include "common/text.h"
#include "server/worker/egress/proxy.h"
#include "server/worker/events.h"
#include "server/worker/expiry.h"
#include "server/worker/lifecycle.h"
#include "server/worker/saved_state.h"

/* Each try to fall asleep stops the guest for a while, so one that fails is not repeated at once.
 */
#define RETRY_MS 60000

struct sleep {
    struct worker *worker;
    TAILQ_HEAD(, sleep_hold) holds;
    struct timer wake;
    bool waking;        /* the server has counted its memory again */
    bool noted_refusal; /* the replay has a failed wake of this sleep */
    json_t *last_error; /* why it could not fall asleep, until it does */

    void (*answered)(void *owner, const struct error *err);
    void *asker;
};

bool sleep_is_enabled(const struct worker *worker)
{
    return worker->order.session.on_idle == IDLE_SLEEP;
}

static bool is_asleep(const struct sleep *sleep)
{
    return expiry_is_suspended(sleep->worker->expiry);
}

json_t *sleep_describe(const struct sleep *sleep)
{
    json_t *status =
        json_pack("{sb sO?}", "waking", sleep->waking, "sleep_error", sleep->last_error);
    json_object_update_new(status, expiry_describe_sleep(sleep->worker->expiry));
    return status;
}

/* Holds */

static struct sleep_hold *first_waiting(const struct sleep *sleep)
{
    struct sleep_hold *hold;
    TAILQ_FOREACH(hold, &sleep->holds, in_sleep)
        if (hold->on_awake)
            break;
    return hold;
}

static void on_time_to_wake(void *owner)
{
    struct sleep *sleep = owner;
    struct worker *worker = sleep->worker;
    const struct sleep_hold *hold = first_waiting(sleep);
    if (hold && worker->phase == WORKER_RUNNING && is_asleep(sleep) &&
        !lifecycle_busy(worker->lifecycle))
        lifecycle_wake(worker->lifecycle, hold->actor, NULL);
}

bool sleep_hold(struct worker *worker, struct sleep_hold *hold, json_t *actor,
                void (*on_awake)(void *owner, const struct error *err), void *owner)
{
    struct sleep *sleep = worker->sleep;
    if (!session_record_wakes(&worker->order.session) || hold->sleep)
        return !hold->on_awake;
    bool waits = is_asleep(sleep) || lifecycle_busy(worker->lifecycle);
    *hold = (struct sleep_hold){sleep, waits ? on_awake : NULL, owner, json_incref(actor)};
    TAILQ_INSERT_TAIL(&sleep->holds, hold, in_sleep);
    if (waits)
        timer_start(&sleep->wake, 0);
    return !waits;
}

void sleep_release(struct sleep_hold *hold)
{
    struct sleep *sleep = hold->sleep;
    if (!sleep)
        return;
    TAILQ_REMOVE(&sleep->holds, hold, in_sleep);
    json_decref(hold->actor);
    *hold = (struct sleep_hold){0};
    worker_touch(sleep->worker);
}

bool sleep_is_held(const struct sleep *sleep)
{
    return !TAILQ_EMPTY(&sleep->holds);
}

/* One at a time, because each may release others. */
static void answer_waiting(struct sleep *sleep, const struct error *err)
{
    for (struct sleep_hold *hold; (hold = first_waiting(sleep));) {
        struct sleep_hold waiting = *hold;
        hold->on_awake = NULL;
        if (err)
            sleep_release(hold);
        waiting.on_awake(waiting.owner, err);
    }
}

void sleep_review(struct sleep *sleep)
{
    if (sleep->waking) {
        sleep->waking = false;
        worker_report(sleep->worker);
    }
    if (is_asleep(sleep))
        timer_start(&sleep->wake, 0);
    else if (sleep->worker->phase == WORKER_RUNNING)
        answer_waiting(sleep, NULL);
}

/* Falling asleep and waking */

/* The session's CA lasts about as long as a session can be awake, so each wake brings a new one. */
static bool take_permit(struct sleep *sleep, const json_t *permit, struct error *err)
{
    struct worker *worker = sleep->worker;
    sleep->waking = true;
    worker_report(worker);
    text_replace(&worker->order.ca_pem, json_get_string(permit, "ca_pem", ""));
    return proxy_set_authority(worker->proxy, json_get_string(permit, "authority", ""), err);
}

static void on_answer(void *owner, json_t *result, const struct error *refusal)
{
    struct sleep *sleep = owner;
    struct error err;
    if (!refusal && is_asleep(sleep) && !take_permit(sleep, result, &err))
        refusal = &err;
    sleep->answered(sleep->asker, refusal);
}

void sleep_ask(struct sleep *sleep, void (*done)(void *owner, const struct error *err), void *owner)
{
    static const struct stream_ops OPS = {.on_close = on_answer};
    struct link *server = sleep->worker->server;
    sleep->answered = done;
    sleep->asker = owner;
    if (server)
        stream_open(server, json_pack("{ss}", "op", is_asleep(sleep) ? "wake" : "sleep"), &OPS,
                    sleep);
    else
        done(owner, ERROR(ERROR_UNAVAILABLE, "the server stopped"));
}

/* The end that they tell of is put off by the sleep. */
static void drop_warnings(json_t *notices)
{
    for (size_t i = json_array_size(notices); i-- > 0;)
        if (text_equal(json_get_string(json_array_get(notices, i), "type", NULL),
                       "session.expiring"))
            json_array_remove(notices, i);
}

bool sleep_begin(struct sleep *sleep, struct error *err)
{
    struct worker *worker = sleep->worker;
    expiry_suspend(worker->expiry);
    if (!saved_state_write(worker, err)) {
        expiry_resume(worker->expiry);
        return false;
    }
    json_decref(STEAL(sleep->last_error));
    sleep->noted_refusal = false;
    drop_warnings(worker->notices);
    events_note(worker->events, "session.slept", NULL,
                json_pack("{so}", "expires_at", json_time(expiry_time_ms(worker->expiry))));
    return true;
}

void sleep_suspend(struct sleep *sleep)
{
    expiry_suspend(sleep->worker->expiry);
    expiry_renew(sleep->worker->expiry);
    sleep->noted_refusal = false;
    drop_warnings(sleep->worker->notices);
}

void sleep_end(struct sleep *sleep, json_t *actor)
{
    struct worker *worker = sleep->worker;
    if (!is_asleep(sleep))
        return;
    int64_t slept_ms = expiry_resume(worker->expiry);
    sleep->waking = false;
    if (sleep_is_enabled(worker))
        events_note(worker->events, "session.woke", actor,
                    json_pack("{sI so}", "slept_ms", (json_int_t)slept_ms, "expires_at",
                              json_time(expiry_time_ms(worker->expiry))));
}

static void note_failed_sleep(struct sleep *sleep, const struct error *why)
{
    struct worker *worker = sleep->worker;
    json_auto_t *message = json_lossy_text(why->message);
    expiry_postpone_idle(worker->expiry, RETRY_MS);
    if (json_equal(message, sleep->last_error))
        return;
    json_replace(&sleep->last_error, json_incref(message));
    log_warning("cannot fall asleep, and runs on: %s", why->message);
    events_note(worker->events, "session.sleep_failed", NULL,
                json_pack("{sO}", "message", message));
    worker_notice(worker, json_pack("{ss so}", "type", "session.sleep_failed", "message",
                                    json_sprintf("this session could not fall asleep, so its time "
                                                 "to live ran on: %s",
                                                 json_string_value(message))));
    worker_report(worker);
}

/* Only the first is recorded, or requests to a port could fill the replay. */
static void note_failed_wake(struct sleep *sleep, json_t *actor, const struct error *why)
{
    if (!sleep->noted_refusal)
        events_note(sleep->worker->events, "session.wake_failed", actor,
                    json_pack("{so}", "message", json_lossy_text(why->message)));
    sleep->noted_refusal = true;
    answer_waiting(sleep, why);
}

void sleep_note_failure(struct sleep *sleep, json_t *actor, const struct error *why)
{
    if (is_asleep(sleep))
        note_failed_wake(sleep, actor, why);
    else if (sleep->worker->phase == WORKER_RUNNING)
        note_failed_sleep(sleep, why);
}

struct sleep *sleep_new(struct worker *worker)
{
    struct sleep *sleep = NEW(struct sleep);
    sleep->worker = worker;
    TAILQ_INIT(&sleep->holds);
    timer_init(&sleep->wake, worker->loop, on_time_to_wake, sleep);
    return sleep;
}
