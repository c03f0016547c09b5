#include "server/session/sessions.h"

#include "common/text.h"
#include "server/quotas/headroom.h"
#include "server/session/launch.h"
#include "server/session/pool.h"
#include "server/store/database.h"

#include <dirent.h>
#include <sys/statvfs.h>

struct sessions {
    struct server *server;
    TAILQ_HEAD(, session) live; /* oldest first */
    bool closing, draining;
    void (*on_empty)(void *owner);
    void *owner;
};

struct sessions *sessions_new(struct server *server)
{
    struct sessions *sessions = NEW(struct sessions);
    sessions->server = server;
    TAILQ_INIT(&sessions->live);
    return sessions;
}

void sessions_free(struct sessions *sessions)
{
    free(sessions);
}

void sessions_add(struct sessions *sessions, struct session *session)
{
    TAILQ_INSERT_TAIL(&sessions->live, session, in_sessions);
}

static void sessions_check_empty(struct sessions *sessions)
{
    if (sessions->on_empty && TAILQ_EMPTY(&sessions->live))
        STEAL(sessions->on_empty)(sessions->owner);
}

void sessions_remove(struct sessions *sessions, struct session *session)
{
    TAILQ_REMOVE(&sessions->live, session, in_sessions);
    sessions_start_queued(sessions);
    sessions_check_empty(sessions);
}

static void sweep_orphans(struct sessions *sessions)
{
    AUTO_FREE char *path = xasprintf("%s/sessions", sessions->server->config->data_dir);
    DIR *folder = opendir(path);
    if (!folder)
        return;
    for (struct dirent *entry; (entry = readdir(folder));) {
        json_auto_t *name = json_string(entry->d_name);
        if (name && entry->d_name[0] != '.' && !sessions_find(sessions, entry->d_name))
            session_sweep(sessions->server, entry->d_name);
    }
    closedir(folder);
}

/* For the first time. */
static bool any_restoring(const struct sessions *sessions)
{
    const struct session *session;
    TAILQ_FOREACH(session, &sessions->live, in_sessions)
        if (session->restoring && !session->problem && !session->end_wanted)
            return true;
    return false;
}

bool sessions_adopt(struct sessions *sessions, struct error *err)
{
    json_auto_t *records =
        database_rows(sessions->server->database,
                      "SELECT document FROM sessions WHERE " SESSIONS_LIVE_SQL, NULL, err);
    size_t index;
    json_t *record;
    json_array_foreach(records, index, record)
        session_adopt(session_new(sessions->server, json_incref(record)));
    if (records)
        sweep_orphans(sessions);
    while (any_restoring(sessions))
        uv_run(sessions->server->loop, UV_RUN_ONCE);
    return records;
}

void sessions_shut_down(struct sessions *sessions, bool keep, void (*done)(void *owner),
                        void *owner)
{
    sessions->closing = true;
    struct session *session;
    TAILQ_FOREACH_SAFE(session, &sessions->live, in_sessions)
        if (keep && session->phase == SESSION_RUNNING)
            session_abandon(session);
        else if (!session_leave_on_disk(session))
            session_end(session, "the server stopped", NULL, NULL);
    sessions->on_empty = done;
    sessions->owner = owner;
    sessions_check_empty(sessions);
}

void sessions_forget(struct sessions *sessions, const char *id)
{
    struct database *database = sessions->server->database;
    database_owe(database, "DELETE FROM approvals WHERE session = ?", json_pack("[s]", id));
    database_owe(database, "DELETE FROM sessions WHERE id = ?", json_pack("[s]", id));
}

size_t sessions_count(const struct sessions *sessions, enum session_phase phase)
{
    size_t count = 0;
    const struct session *session;
    TAILQ_FOREACH(session, &sessions->live, in_sessions)
        count += session->phase == phase;
    return count;
}

struct session *sessions_next(struct sessions *sessions, struct session *after,
                              enum session_phase phase)
{
    struct session *session = after ? TAILQ_NEXT(after, in_sessions) : TAILQ_FIRST(&sessions->live);
    while (session && session->phase != phase)
        session = TAILQ_NEXT(session, in_sessions);
    return session;
}

size_t sessions_live(const struct sessions *sessions)
{
    return sessions_count(sessions, SESSION_QUEUED) + sessions_count(sessions, SESSION_STARTING) +
           sessions_count(sessions, SESSION_RESTORING) + sessions_count(sessions, SESSION_RUNNING);
}

void sessions_set_draining(struct sessions *sessions, bool draining)
{
    sessions->draining = draining;
    pool_review(sessions->server->pool);
}

bool sessions_stopping(const struct sessions *sessions)
{
    return sessions->closing;
}

bool sessions_closed(const struct sessions *sessions)
{
    return sessions->closing || sessions->draining;
}

static bool check_open(const struct sessions *sessions, struct error *err)
{
    return !sessions_closed(sessions) ||
           error_set(err, ERROR_AT_CAPACITY, "the server is %s and starts no sessions",
                     sessions->closing ? "stopping" : "draining");
}

bool sessions_check_disk(const struct sessions *sessions, struct error *err)
{
    const struct server_config *config = sessions->server->config;
    unsigned percent = (unsigned)config->limits.free_disk_percent;
    struct statvfs disk;
    return statvfs(config->data_dir, &disk) != 0 ||
           disk.f_bavail * 100 >= disk.f_blocks * percent ||
           error_set(err, ERROR_AT_CAPACITY,
                     "the data folder's disk has under %u%% free (limit free_disk_percent)",
                     percent);
}

bool sessions_admit_many(struct sessions *sessions, size_t count, struct error *err)
{
    const struct limits *limits = &sessions->server->config->limits;
    size_t most = (size_t)limits->sessions, most_queued = (size_t)limits->sessions_queued;
    size_t queued = sessions_count(sessions, SESSION_QUEUED), live = sessions_live(sessions);
    if (!check_open(sessions, err))
        return false;
    if (live + count > most)
        return error_set(err, ERROR_AT_CAPACITY,
                         "the server has %zu of its %zu sessions; end some, or raise "
                         "--max-sessions (limit sessions)",
                         live, most);
    if (queued + count > most_queued)
        return error_set(
            err, ERROR_AT_CAPACITY,
            "%zu sessions are waiting to start, and --max-queued is %zu (limit sessions_queued)",
            queued, most_queued);
    return sessions_check_disk(sessions, err);
}

bool sessions_admit(struct sessions *sessions, struct error *err)
{
    return sessions_admit_many(sessions, 1, err);
}

bool sessions_room_for_spare(struct sessions *sessions)
{
    struct server *server = sessions->server;
    struct error err;
    /* For two, so that a spare is never what keeps a session out. */
    return check_open(sessions, &err) && sessions_check_disk(sessions, &err) &&
           headroom_admit(server, isolation_name(server->config->levels[0]), NULL, 2, &err);
}

void sessions_describe(struct sessions *sessions, json_t *info)
{
    const struct server_config *config = sessions->server->config;
    json_object_set_new(info, "draining", json_boolean(sessions_closed(sessions)));
    json_object_set_new(info, "pool",
                        json_pack("{sI sI}", "size", (json_int_t)config->pool, "ready",
                                  (json_int_t)pool_ready(sessions->server->pool)));
    json_t *unsupported = json_object();
    for (size_t i = 0; i < config->level_count; i++)
        json_object_set_new(unsupported, isolation_name(config->levels[i]),
                            isolation_unsupported(config->levels[i]));
    json_object_set_new(info, "unsupported", unsupported);
}

static bool may_start(const struct sessions *sessions, const struct session *session)
{
    size_t most = (size_t)sessions->server->config->limits.sessions_starting;
    /* A copy of a busy guest that has no processors to itself falls behind its own timers. */
    if (json_get_boolean(session->order, "stand_by", false))
        most = MIN(most, MAX(1, uv_available_parallelism() / 2));
    /* One from the pool has its machine already, and so waits for nobody. */
    return session->link || sessions_count(sessions, SESSION_STARTING) < most;
}

void sessions_start_queued(struct sessions *sessions)
{
    struct session *session;
    TAILQ_FOREACH(session, &sessions->live, in_sessions)
        if (session->phase == SESSION_QUEUED && !sessions->closing && launch_prepare(session) &&
            may_start(sessions, session))
            launch_session(session);
    pool_review(sessions->server->pool);
}

struct session *sessions_find(struct sessions *sessions, const char *id)
{
    struct session *session;
    TAILQ_FOREACH(session, &sessions->live, in_sessions)
        if (session->owned && text_equal(session->id, id))
            break;
    return session;
}

static bool sees_only_its_own(const struct token *token)
{
    return token->role == ROLE_AGENT && !*token->session;
}

bool sessions_visible(const struct token *token, const char *id, const json_t *record)
{
    return token_reaches_project(token, json_get_string(record, "project", NULL)) &&
           (!*token->session || text_equal(token->session, id)) &&
           (!sees_only_its_own(token) ||
            text_equal(token->subject, json_get_string(record, "subject", NULL)));
}

void sessions_filter_visible(struct filter *filter, const struct token *token,
                             const char *id_column)
{
    filter_add_narrow(filter, id_column, *token->session ? token->session : NULL);
    filter_add(filter, "project", token->crosses_projects ? NULL : token->project);
    filter_add(filter, "subject", sees_only_its_own(token) ? token->subject : NULL);
}

json_t *sessions_record(struct sessions *sessions, const struct token *token, const char *id,
                        struct error *err)
{
    struct session *session = sessions_find(sessions, id);
    json_auto_t *record = session ? json_incref(session->record)
                                  : database_row(sessions->server->database,
                                                 "SELECT document FROM sessions WHERE id = ?",
                                                 json_pack("[s]", id), err);
    if (record && sessions_visible(token, id, record))
        return STEAL(record);
    if (record || err->code == ERROR_NOT_FOUND)
        error_set(err, ERROR_NOT_FOUND, "there is no session \"%.64s\"", id);
    return NULL;
}

struct session *sessions_running(struct sessions *sessions, const struct token *token,
                                 const char *id, struct error *err)
{
    json_auto_t *record = sessions_record(sessions, token, id, err);
    if (!record)
        return NULL;
    struct session *session = sessions_find(sessions, id);
    if (session && session->phase == SESSION_RUNNING)
        return session;
    if (session && session->restoring && !session->end_wanted)
        error_set(err, ERROR_UNAVAILABLE, "the session is being restored from disk%s%s",
                  session->problem ? ", which has failed so far: " : "", session->problem ?: "");
    else if (session)
        error_set(err, ERROR_WRONG_STATE, "the session is %s",
                  session->phase == SESSION_ENDING ? "ending" : "still starting");
    else
        error_set(err, ERROR_WRONG_STATE, "the session has %s: %s",
                  json_get_string(record, "state", ""), json_get_string(record, "end_reason", ""));
    return NULL;
}
