#include "server/session/sessions.h"

#include "common/limits.h"
#include "common/log.h"
#include "common/text.h"
#include "server/store/database.h"

#include <sys/statvfs.h>

struct sessions {
    struct server *server;
    TAILQ_HEAD(, session) live; /* oldest first */
    bool closing;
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

bool sessions_adopt(struct sessions *sessions, struct error *err)
{
    json_auto_t *records = database_rows(
        sessions->server->database,
        "SELECT document FROM sessions WHERE state IN ('starting', 'running')", NULL, err);
    size_t index;
    json_t *record;
    json_array_foreach(records, index, record)
        session_adopt(session_new(sessions->server, json_incref(record)));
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
        else
            session_end(session, "the server stopped", NULL, NULL);
    sessions->on_empty = done;
    sessions->owner = owner;
    sessions_check_empty(sessions);
}

void sessions_forget(struct sessions *sessions, const char *id)
{
    struct database *database = sessions->server->database;
    struct error err;
    if (!database_run(database, "DELETE FROM approvals WHERE session = ?", json_pack("[s]", id),
                      &err) ||
        !database_run(database, "DELETE FROM sessions WHERE id = ?", json_pack("[s]", id), &err))
        log_error("forgetting session %s: %s", id, err.message);
}

size_t sessions_count(const struct sessions *sessions, enum session_phase phase)
{
    size_t count = 0;
    const struct session *session;
    TAILQ_FOREACH(session, &sessions->live, in_sessions)
        count += session->phase == phase;
    return count;
}

bool sessions_admit(struct sessions *sessions, struct error *err)
{
    const struct server_config *config = sessions->server->config;
    size_t queued = sessions_count(sessions, SESSION_QUEUED);
    size_t all = queued + sessions_count(sessions, SESSION_STARTING) +
                 sessions_count(sessions, SESSION_RUNNING);
    struct statvfs disk;
    if (sessions->closing)
        return error_set(err, ERROR_AT_CAPACITY, "the server is stopping");
    if (all >= config->max_sessions)
        return error_set(err, ERROR_AT_CAPACITY,
                         "the server has its %zu sessions; end one, or raise --max-sessions", all);
    if (queued >= LIMIT_SESSIONS_QUEUED)
        return error_set(err, ERROR_AT_CAPACITY, "%zu sessions are waiting to start", queued);
    if (statvfs(config->data_dir, &disk) == 0 &&
        disk.f_bavail * 100 < disk.f_blocks * LIMIT_FREE_DISK_PERCENT)
        return error_set(err, ERROR_AT_CAPACITY, "the data folder's disk has under %d%% free",
                         LIMIT_FREE_DISK_PERCENT);
    return true;
}

void sessions_start_queued(struct sessions *sessions)
{
    struct session *session;
    TAILQ_FOREACH(session, &sessions->live, in_sessions)
        if (session->phase == SESSION_QUEUED && !sessions->closing &&
            sessions_count(sessions, SESSION_STARTING) < LIMIT_SESSIONS_STARTING)
            session_start(session);
}

struct session *sessions_find(struct sessions *sessions, const char *id)
{
    struct session *session;
    TAILQ_FOREACH(session, &sessions->live, in_sessions)
        if (text_equal(session->id, id))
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

json_t *sessions_visible_arguments(const struct token *token)
{
    return json_pack("[s? s? s?]", token->crosses_projects ? NULL : token->project,
                     sees_only_its_own(token) ? token->subject : NULL,
                     *token->session ? token->session : NULL);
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
    if (session)
        error_set(err, ERROR_WRONG_STATE, "the session is %s",
                  session->phase == SESSION_ENDING ? "ending" : "still starting");
    else
        error_set(err, ERROR_WRONG_STATE, "the session has %s: %s",
                  json_get_string(record, "state", ""), json_get_string(record, "end_reason", ""));
    return NULL;
}
