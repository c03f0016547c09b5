#include "server/daemon/sessions/linger.h"

#include "common/text.h"
#include "server/daemon/sessions/life.h"
#include "server/daemon/sessions/sessions.h"

static void on_expiry(void *owner)
{
    struct session *session = owner;
    if (session->phase == SESSION_RUNNING)
        session_end(session, session->linger.left ? "its client left" : END_WITHOUT_CLIENT, NULL,
                    NULL);
}

void linger_init(struct session *session)
{
    timer_init(&session->linger.timer, session->sessions->loop, on_expiry, session);
}

void linger_await_client(struct session *session, int64_t seconds)
{
    struct lingering *linger = &session->linger;
    if (session->record.linger_s && linger->clients == 0 && !linger->on_hold)
        timer_start(&linger->timer, 1000 * (uint64_t)seconds);
}

static void await_return(struct session *session, bool cut_off)
{
    int64_t seconds = json_integer_value(session->record.linger_s);
    linger_await_client(session, seconds == 0 && cut_off ? LINGER_DEFAULT_S : seconds);
}

void linger_add_client(struct session *session)
{
    session->linger.clients++;
    session->linger.left = false;
    timer_stop(&session->linger.timer);
}

void linger_remove_client(struct session *session, bool cut_off)
{
    session->linger.left = --session->linger.clients == 0;
    await_return(session, cut_off);
    /* With no time to come back, the client's next request already finds the session ending. */
    if (!cut_off && linger_is_abandoned(session) &&
        json_integer_value(session->record.linger_s) == 0)
        on_expiry(session);
}

void linger_note_status(struct session *session, const json_t *status)
{
    struct lingering *linger = &session->linger;
    const struct session_record *record = &session->record;
    bool sleeps = record->on_idle == IDLE_SLEEP && json_is_object(record->asleep);
    bool paused = json_get_boolean(status, "paused", false) && !sleeps;
    linger->on_hold = paused ||
                      !text_equal(json_get_string(record->controller, "kind", "agent"), "agent") ||
                      json_is_object(json_object_get(record->waiting, "help"));
    if (linger->on_hold)
        timer_stop(&linger->timer);
    else if (session->phase == SESSION_RUNNING && !timer_running(&linger->timer))
        await_return(session, true);
}

bool linger_is_abandoned(const struct session *session)
{
    return session->linger.left && timer_running(&session->linger.timer);
}
