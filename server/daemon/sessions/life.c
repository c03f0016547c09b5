#include "server/daemon/sessions/life.h"

#include "common/limits.h"
#include "common/log.h"
#include "common/text.h"
#include "server/daemon/profiles/transfer.h"
#include "server/daemon/replays/replays.h"
#include "server/daemon/sessions/cleanup.h"
#include "server/daemon/sessions/launch.h"
#include "server/daemon/sessions/pool.h"
#include "server/daemon/sessions/restore.h"
#include "server/daemon/store/tables.h"
#include "server/daemon/store/tokens.h"
#include "server/daemon/volumes/transfer.h"
#include "server/protocol/folder.h"
#include "server/protocol/mapping.h"
#include "server/protocol/profile_file.h"

/* How long a worker has to end by itself, before its supervisor is told to kill it. */
#define END_GRACE_MS 5000

static bool has_supervisor(const struct session *session)
{
    return session->supervisor_exit;
}

static bool stays_on_disk(const struct session *session)
{
    return session->sessions->stopping && restore_is_possible(session);
}

static void await_exit(struct session *session)
{
    uint64_t saving_ms =
        transfer_saves(&session->record) ? PROFILE_WAKE_MS + LIMIT_PROFILE_SAVE_MS : 0;
    if (volume_transfer_saves(&session->record))
        saving_ms += LIMIT_VOLUME_SILENCE_MS + LIMIT_VOLUME_TRANSFER_MS;
    if (!timer_running(&session->timer))
        session_set_timer(session, END_GRACE_MS + saving_ms, session_kill);
}

/* The phases are single bits in the order of a life, so one less than a phase is all before it. */
#define BEFORE_STOPPING (SESSION_STOPPING - 1)
#define BEFORE_EXIT (BEFORE_STOPPING | SESSION_STOPPING)

/* The first row that fits is taken, so one with a condition comes before one without. */
/* clang-format off */
static const struct transition {
    unsigned from;
    enum session_event event;
    bool (*condition)(const struct session *session); /* or NULL */
    enum session_phase to;
    void (*action)(struct session *session); /* or NULL */
} TRANSITIONS[] = {
    {SESSION_NEW,        ON_POOL,      NULL,                SESSION_WARMING,    launch_machine},
    {SESSION_WARMING,    ON_READY,     NULL,                SESSION_SPARE,      pool_note_warm},

    {SESSION_NEW,        ON_CREATE,    NULL,                SESSION_QUEUED,     NULL},
    {SESSION_SPARE,      ON_CREATE,    NULL,                SESSION_QUEUED,     NULL},
    {SESSION_QUEUED,     ON_TURN,      has_supervisor,      SESSION_STARTING,   launch_order},
    {SESSION_QUEUED,     ON_TURN,      NULL,                SESSION_STARTING,   launch_machine},
    {SESSION_STARTING,   ON_READY,     NULL,                SESSION_RUNNING,    launch_finish},
    {SESSION_NEW,        ON_ADOPT,     NULL,                SESSION_RUNNING,    NULL},

    {BEFORE_STOPPING,    ON_END,       has_supervisor,      SESSION_STOPPING,   await_exit},
    {BEFORE_STOPPING,    ON_END,       NULL,                SESSION_COLLECTING, cleanup_collect},
    {SESSION_RESTORING,  ON_LINK_LOST, NULL,                SESSION_RESTORING,  await_exit},
    {BEFORE_STOPPING,    ON_LINK_LOST, NULL,                SESSION_STOPPING,   await_exit},

    {BEFORE_EXIT,        ON_EXIT,      stays_on_disk,       SESSION_GONE,       session_free},
    {BEFORE_EXIT,        ON_EXIT,      restore_must_wait,   SESSION_RESTORING,  restore_later},
    {BEFORE_EXIT,        ON_EXIT,      restore_is_possible, SESSION_RESTORING,  restore_begin},
    {BEFORE_EXIT,        ON_EXIT,      NULL,                SESSION_COLLECTING, cleanup_collect},
    {SESSION_RESTORING,  ON_RETRY,     NULL,                SESSION_RESTORING,  restore_begin},
    {SESSION_RESTORING,  ON_READY,     NULL,                SESSION_RUNNING,    restore_finish},

    {SESSION_COLLECTING, ON_DONE,      NULL,                SESSION_CLEARING,   cleanup_clear},
    {SESSION_CLEARING,   ON_DONE,      NULL,                SESSION_ENDED,      cleanup_record_end},
    {SESSION_ENDED,      ON_DONE,      NULL,                SESSION_GONE,       session_free},

    {SESSION_RUNNING,    ON_LEAVE,     NULL,                SESSION_GONE,       session_free},
    {SESSION_RESTORING,  ON_LEAVE,     NULL,                SESSION_GONE,       session_free},
};
/* clang-format on */

void session_advance(struct session *session, enum session_event event)
{
    for (const struct transition *row = TRANSITIONS; row < TRANSITIONS + ARRAY_SIZE(TRANSITIONS);
         row++)
        if (row->from & session->phase && row->event == event &&
            (!row->condition || row->condition(session))) {
            session->phase = row->to;
            if (row->action)
                row->action(session);
            return;
        }
}

void session_end(struct session *session, const char *reason, const json_t *actor,
                 struct waiter *waiter)
{
    static const struct stream_ops UNHEARD = {0};
    json_auto_t *request = json_object();
    struct job *job =
        waiter ? jobs_join(session->sessions->endings, "end", session->record.id, request, waiter)
               : NULL;
    if (job && session->phase == SESSION_ENDED)
        job_finish(job, session_record_write(&session->record, MEMBERS_ALL), false);
    else if (job)
        session->ending = job;
    session->end_wanted = true;
    if (!(session->phase & BEFORE_STOPPING))
        return;
    if (session->link)
        stream_open(session->link,
                    json_pack("{ss ss sO*}", "op", "end", "reason", reason, "actor", actor),
                    &UNHEARD, NULL);
    else if (!has_supervisor(session))
        text_replace(&session->end_reason, reason);
    session_advance(session, ON_END);
}

bool session_is_ending(const struct session *session)
{
    return session->phase > SESSION_STOPPING ||
           (session->phase == SESSION_STOPPING && !restore_is_possible(session));
}

void session_fail(struct session *session, const struct error *why)
{
    text_replace(&session->end_reason, why->message);
    session->failed = session->end_wanted = true;
    session_kill(session);
    session_advance(session, ON_END);
    /* This comes last, as a waiter may go on to end this session. */
    if (session->creation)
        job_finish(STEAL(session->creation), outcome_of_error(why), false);
}

static void reconnect(struct session *session, pid_t supervisor)
{
    struct error err;
    session_advance(session, ON_ADOPT);
    if (session_connect(session, supervisor, &err)) {
        if (session->record.state == STATE_STARTING)
            session_end(session, "the server stopped while it was starting", NULL, NULL);
    } else if (restore_is_possible(session)) {
        /* Its worker has gone. It is restored once its supervisor has too. */
        session_advance(session, has_supervisor(session) ? ON_LINK_LOST : ON_EXIT);
    } else {
        session_fail(session, &err);
    }
}

void session_adopt(struct session *session)
{
    struct sessions *sessions = session->sessions;
    const char *id = session->record.id;
    pid_t supervisor = folder_supervisor(session->folder);
    session->has_row = true;
    session->has_replay =
        replays_exists(sessions->replays, id) || session->record.state != STATE_STARTING;
    store_cancel_approvals(sessions->database, id);
    if (supervisor || restore_is_possible(session))
        replays_adopt(sessions->replays, id);
    else
        tokens_revoke_session(sessions->database, id);

    if (supervisor)
        reconnect(session, supervisor);
    else if (access(session->folder, F_OK) != 0)
        session_fail(session, ERROR(ERROR_GUEST_FAILED,
                                    "its end was not stored; its replay may tell of it"));
    else
        session_advance(session, ON_EXIT);
}

void session_sweep(struct session *orphan)
{
    struct error err;
    pid_t supervisor = folder_supervisor(orphan->folder);
    if (supervisor && session_watch(orphan, supervisor, &err))
        session_kill(orphan);
    orphan->end_reason = xstrdup("it belonged to nobody");
    session_advance(orphan, ON_END);
}

void session_shut_down(struct session *session, bool keep)
{
    if (keep && session->phase == SESSION_RUNNING) {
        session_advance(session, ON_LEAVE);
    } else if (session->phase & BEFORE_EXIT && restore_is_possible(session)) {
        log_session(LOG_LEVEL_INFO, session->record.id,
                    "stays paused to disk, for the next server");
        if (has_supervisor(session))
            session_kill(session);
        else
            session_advance(session, ON_LEAVE);
    } else {
        session_end(session, "the server stopped", NULL, NULL);
    }
}
