#include "server/session/session.h"

#include "common/clock.h"
#include "common/log.h"
#include "common/text.h"
#include "server/background.h"
#include "server/machine/snapshot.h"
#include "server/metrics/metrics.h"
#include "server/profiles/handover.h"
#include "server/quarantine/quarantine.h"
#include "server/replays/replays.h"
#include "server/session/folder.h"
#include "server/session/images.h"
#include "server/session/keeper.h"
#include "server/session/news.h"
#include "server/session/petition.h"
#include "server/session/pool.h"
#include "server/session/restore.h"
#include "server/session/sessions.h"
#include "server/snapshots/snapshots.h"
#include "server/store/tokens.h"
#include "server/webhook/webhook.h"

#include <sys/pidfd.h>
#include <sys/wait.h>
#include <unistd.h>

#define END_GRACE_MS 5000
#define LINGER_MS 200

static const char SAVE[] = "INSERT INTO sessions VALUES (?1, ?2, ?3, ?4, ?5)"
                           " ON CONFLICT (id) DO UPDATE SET state = ?4, document = ?5";

static json_t *row_of(const struct session *session)
{
    json_t *record = session->record;
    return json_pack("[s s O O O]", session->id, session->project,
                     json_object_get(record, "subject"), json_object_get(record, "state"), record);
}

bool session_save(struct session *session, struct error *err)
{
    return database_run(session->server->database, SAVE, row_of(session), err);
}

bool session_save_eventually(struct session *session)
{
    return database_owe(session->server->database, SAVE, row_of(session));
}

bool session_save_lightly(struct session *session, struct error *err)
{
    database_set_durable(session->server->database, false);
    bool saved = session_save(session, err);
    database_set_durable(session->server->database, true);
    return saved;
}

static void session_disconnect(struct session *session)
{
    if (session->link)
        link_free(STEAL(session->link));
    if (session->keeper_exit) {
        AUTO_CLOSE int pidfd = -1;
        uv_fileno((uv_handle_t *)session->keeper_exit, &pidfd);
        handle_free(STEAL(session->keeper_exit));
    }
}

static void session_close_handles(struct session *session)
{
    session_disconnect(session);
    timer_free(&session->kill_timer);
    timer_free(&session->retry);
}

void session_abandon(struct session *session)
{
    session->phase = SESSION_ENDING;
    waiter_leave(&session->waiter);
    session_close_handles(session);
    timer_free(&session->linger);
    image_release(session->image);
    petition_forget_callers(session);
    sessions_remove(session->server->sessions, session);
    json_decref(session->record);
    json_decref(session->order);
    json_decref(session->outcome);
    json_decref(session->creator);
    free(session->problem);
    free(session->folder);
    free(session);
}

static void clear_folder(void *owner)
{
    struct session *session = owner;
    json_t *outcome = folder_clear(session->folder);
    /* A machine that has been on the disk may have had copies of its image. */
    if (session->was_on_disk) {
        AUTO_FREE char *snapshots = snapshots_folder(session->server, "");
        machine_snapshots_sweep(snapshots);
    }
    if (session->outcome)
        json_decref(outcome);
    else
        session->outcome = outcome;
}

static void on_linger(void *owner)
{
    struct session *session = owner;
    if (database_settle(session->server->database) || sessions_stopping(session->server->sessions))
        session_abandon(session);
    else
        timer_start(&session->linger, LINGER_MS);
}

static void session_record_end(struct session *session, const char *state, const char *reason)
{
    struct server *server = session->server;
    log_session(LOG_LEVEL_INFO, session->id, "%s: %s", state, reason);
    json_object_update_new(session->record,
                           json_pack("{sn ss ss so s{si si sn}}", "expiring", "state", state,
                                     "end_reason", reason, "ended_at", json_time(clock_wall_ms()),
                                     "waiting", "approvals", 0, "downloads", 0, "help"));
    tokens_revoke_session(server->database, session->id);
    /* A row goes when its replay does, so one with no replay would stay for ever. */
    if (!session->has_replay)
        sessions_forget(server->sessions, session->id);
    else
        session_save_eventually(session);
    if (!database_settle(server->database))
        timer_start(&session->linger, LINGER_MS); /* or its stale row would speak for it */
    AUTO_FREE char *saved = snapshots_saved_folder(server, session->id);
    AUTO_FREE char *partial = xasprintf("%s" KEEPER_PARTIAL_SUFFIX, saved);
    snapshots_discard(server, saved);
    snapshots_discard(server, partial);
    news_cancel_approvals(session);
    metrics_note_end(server->metrics, session->record);
    replays_end(server->replays, session->id);
    webhook_note_end(server->webhook, session->id);

    if (session->creation)
        job_finish(
            STEAL(session->creation),
            outcome_of_error(ERROR(ERROR_GUEST_FAILED, "the session did not start: %s", reason)),
            false);
    if (session->ending)
        job_finish(STEAL(session->ending), json_incref(session->record), false);
}

static void on_cleared(void *owner)
{
    struct session *session = owner;
    const char *state = json_get_string(session->outcome, "state", "");
    const char *reason = json_get_string(session->outcome, "reason", "");
    if (session->owned) {
        session_record_end(session, state, reason);
    } else if (text_equal(state, "failed")) {
        log_session(LOG_LEVEL_WARNING, session->id, "failed as a spare: %s", reason);
        pool_note_warm(session->server->pool, false);
    }
    if (!timer_running(&session->linger))
        session_abandon(session);
}

/* Takes out of the folder what outlasts the session. */
static void collect(void *owner)
{
    struct session *session = owner;
    handover_collect(session);
    if (session->owned)
        session->held_downloads = quarantine_collect(session);
}

/* The database hears of that before the folder goes, so that a crash between the two loses nothing.
 */
static void on_collected(void *owner)
{
    struct session *session = owner;
    handover_finish(session);
    quarantine_keep(session->server->quarantine, session->record, STEAL(session->held_downloads));
    session->downloads_kept = true;
    background_run(session->server->loop, clear_folder, on_cleared, session);
}

/* No keeper is left. */
static void session_clear(struct session *session)
{
    session->phase = SESSION_ENDING;
    waiter_leave(&session->waiter);
    session_close_handles(session);
    background_run(session->server->loop, collect, on_collected, session);
}

static void session_signal(struct session *session, int signal)
{
    int pidfd;
    if (session->keeper_exit && uv_fileno((uv_handle_t *)session->keeper_exit, &pidfd) == 0)
        pidfd_send_signal(pidfd, signal, NULL, 0);
}

static void on_kill_timer(void *owner)
{
    session_signal(owner, SIGTERM);
}

void session_fail(struct session *session, const struct error *why)
{
    session->outcome = json_pack("{ss so}", "state", "failed", "reason",
                                 json_lossy(why->message, strlen(why->message)));
    session->end_wanted = true;
    session->phase = SESSION_ENDING;
    if (session->keeper_exit)
        session_signal(session, SIGTERM);
    else
        session_clear(session);
    /* Last, as a waiter may go on to end this session. */
    if (session->creation)
        job_finish(STEAL(session->creation), outcome_of_error(why), false);
}

void session_expect_end(struct session *session)
{
    session->phase = SESSION_ENDING;
    if (session->keeper_exit && !timer_running(&session->kill_timer))
        timer_start(&session->kill_timer, END_GRACE_MS + handover_grace_ms(session));
}

void session_end(struct session *session, const char *reason, const json_t *actor,
                 struct waiter *waiter)
{
    static const struct stream_ops UNHEARD = {0};
    json_auto_t *request = json_object();
    struct job *job =
        waiter ? jobs_join(session->server->jobs, "end", session->id, request, waiter) : NULL;
    if (job && timer_running(&session->linger))
        job_finish(job, json_incref(session->record), false);
    else if (job)
        session->ending = job;
    session->end_wanted = true;
    if (session->phase == SESSION_ENDING)
        return;
    if (session->link) {
        stream_open(session->link,
                    json_pack("{ss ss sO*}", "op", "end", "reason", reason, "actor", actor),
                    &UNHEARD, NULL);
        session_expect_end(session);
    } else {
        session->outcome = json_pack("{ss ss}", "state", "ended", "reason", reason);
        session_clear(session);
    }
}

bool session_leave_on_disk(struct session *session)
{
    if (!restore_is_possible(session) ||
        (session->phase == SESSION_ENDING && !session->keeper_exit))
        return false;
    log_session(LOG_LEVEL_INFO, session->id, "stays paused to disk, for the next server");
    if (session->keeper_exit)
        session_signal(session, SIGTERM);
    else
        session_abandon(session);
    return true;
}

static void on_keeper_exit(uv_poll_t *poll, int status, int events)
{
    struct session *session = poll->data;
    waitpid(session->keeper, NULL, WNOHANG);
    if (!restore_is_possible(session)) {
        session_clear(session);
    } else if (sessions_stopping(session->server->sessions)) {
        session_abandon(session);
    } else {
        session_disconnect(session);
        timer_stop(&session->kill_timer);
        restore_after_exit(session);
    }
}

static void on_link_down(void *owner, const struct error *err)
{
    struct session *session = owner;
    link_free(STEAL(session->link));
    session_expect_end(session);
}

static void on_worker_open(void *owner, struct stream *stream, json_t *head)
{
    if (text_equal(json_get_string(head, "op", NULL), "profile"))
        handover_accept(owner, stream);
    else
        petition_accept(owner, stream, head);
}

static bool session_watch(struct session *session, pid_t keeper, struct error *err)
{
    int pidfd = pidfd_open(keeper, 0);
    if (pidfd < 0)
        return error_errno(err, "watching the keeper");
    session->keeper = keeper;
    session->keeper_exit = NEW(uv_poll_t);
    session->keeper_exit->data = session;
    uv_poll_init(session->server->loop, session->keeper_exit, pidfd);
    uv_poll_start(session->keeper_exit, UV_READABLE, on_keeper_exit);
    return true;
}

bool session_connect(struct session *session, pid_t keeper, struct error *err)
{
    static const struct link_ops OPS = {on_worker_open, on_link_down};
    int socket = session_watch(session, keeper, err) ? folder_connect(session->folder, err) : -1;
    if (socket < 0)
        return false;
    session->link = link_new(session->server->loop, socket, LINK_DIALLER, &OPS, session);
    news_follow(session);
    return true;
}

json_t *session_token(struct session *session, const char *role, const char *parent,
                      const char *subject, int64_t expires_ms, struct error *err)
{
    return tokens_mint(session->server->database,
                       json_pack("{ss ss ss ss}", "role", role, "subject", subject, "project",
                                 session->project, "session", session->id),
                       parent, expires_ms, err);
}

json_t *session_view_url(struct session *session, const char *base_url, const char *parent,
                         const char *subject, int64_t expires_ms, struct error *err)
{
    json_auto_t *token = session_token(session, "viewer", parent, subject, expires_ms, err);
    return token ? json_sprintf("%s/console/#session=%s&token=%s", base_url, session->id,
                                json_get_string(token, "token", ""))
                 : NULL;
}

void session_adopt(struct session *session)
{
    struct error err;
    pid_t keeper = folder_keeper(session->folder);
    session->owned = true;
    session->has_replay = replays_exists(session->server->replays, session->id) ||
                          !text_equal(json_get_string(session->record, "state", NULL), "starting");
    news_cancel_approvals(session);
    if (!keeper && restore_is_possible(session)) {
        replays_adopt(session->server->replays, session->id);
        restore_begin(session);
        return;
    }
    if (!keeper) {
        tokens_revoke_session(session->server->database, session->id);
        if (access(session->folder, F_OK) != 0)
            session->outcome = json_pack("{ss ss}", "state", "failed", "reason",
                                         "its end was not stored; its replay may tell of it");
        session_clear(session);
        return;
    }
    replays_adopt(session->server->replays, session->id);
    session->phase = SESSION_RUNNING;
    if (session_connect(session, keeper, &err)) {
        if (text_equal(json_get_string(session->record, "state", NULL), "starting"))
            session_end(session, "the server stopped while it was starting", NULL, NULL);
    } else if (!restore_is_possible(session)) {
        session_fail(session, &err);
    } else if (session->keeper_exit) {
        session_expect_end(
            session); /* its worker has gone, and it is restored once its keeper has */
    } else {
        restore_begin(session);
    }
}

void session_sweep(struct server *server, const char *id)
{
    struct session *orphan = session_new(server, json_pack("{ss}", "id", id));
    pid_t keeper = folder_keeper(orphan->folder);
    struct error err;
    orphan->outcome = json_pack("{ss}", "state", "ended");
    orphan->phase = SESSION_ENDING;
    if (keeper && session_watch(orphan, keeper, &err))
        session_signal(orphan, SIGTERM);
    else
        session_clear(orphan);
}

void session_set_record(struct session *session, json_t *record)
{
    json_decref(session->record);
    session->record = record;
    session->id = json_get_string(record, "id", "");
    session->project = json_get_string(record, "project", "");
}

struct session *session_new(struct server *server, json_t *record)
{
    struct session *session = NEW(struct session);
    session->server = server;
    TAILQ_INIT(&session->callers);
    session_set_record(session, record);
    session->folder = xasprintf("%s/sessions/%s", server->config->data_dir, session->id);
    timer_init(&session->kill_timer, server->loop, on_kill_timer, session);
    timer_init(&session->retry, server->loop, NULL, session);
    timer_init(&session->linger, server->loop, on_linger, session);
    sessions_add(server->sessions, session);
    return session;
}
