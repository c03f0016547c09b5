#include "server/daemon/sessions/sessions.h"

#include "common/limits.h"
#include "common/text.h"
#include "server/daemon/config/config.h"
#include "server/daemon/sessions/launch.h"
#include "server/daemon/sessions/life.h"
#include "server/daemon/sessions/pool.h"
#include "server/protocol/mapping.h"

#include <dirent.h>

static void sweep_orphans(struct sessions *sessions)
{
    AUTO_FREE char *path = xasprintf("%s/sessions", sessions->config->data_dir);
    DIR *folder = opendir(path);
    if (!folder)
        return;
    for (struct dirent *entry; (entry = readdir(folder));)
        if (entry->d_name[0] != '.' && !sessions_find(sessions, entry->d_name))
            session_sweep(session_new(sessions, &(struct session_record){xstrdup(entry->d_name)}));
    closedir(folder);
}

static bool any_on_first_restore(const struct sessions *sessions)
{
    const struct session *session;
    TAILQ_FOREACH(session, &sessions->all, in_sessions)
        if (session->phase == SESSION_RESTORING && !session->problem)
            return true;
    return false;
}

bool sessions_open(struct sessions *sessions, struct error *err)
{
    TAILQ_INIT(&sessions->all);
    sessions->endings = jobs_new(LIMIT_CALLS_IN_FLIGHT);
    pool_open(sessions);
    json_auto_t *rows = store_live_sessions(sessions->database, false, err);
    for (size_t i = 0; i < json_array_size(rows); i++) {
        struct session_record record = {0};
        session_record_read(&record, MEMBERS_ALL, json_array_get(rows, i));
        session_adopt(session_new(sessions, &record));
    }
    if (rows)
        sweep_orphans(sessions);
    while (any_on_first_restore(sessions))
        uv_run(sessions->loop, UV_RUN_ONCE);
    return rows;
}

static void stop_loop_if_done(struct sessions *sessions)
{
    if (sessions->stopping && TAILQ_EMPTY(&sessions->all))
        uv_stop(sessions->loop);
}

void sessions_shut_down(struct sessions *sessions, bool keep)
{
    sessions->stopping = true;
    struct session *session;
    TAILQ_FOREACH_SAFE(session, &sessions->all, in_sessions)
        session_shut_down(session, keep);
    stop_loop_if_done(sessions);
}

void sessions_close(struct sessions *sessions)
{
    timer_free(&sessions->refill);
    jobs_free(sessions->endings);
}

void sessions_remove(struct sessions *sessions, struct session *session)
{
    TAILQ_REMOVE(&sessions->all, session, in_sessions);
    sessions_start_queued(sessions);
    stop_loop_if_done(sessions);
}

bool sessions_closed(const struct sessions *sessions)
{
    return sessions->stopping || sessions->draining;
}

bool sessions_admit(const struct sessions *sessions, size_t count, struct error *err)
{
    const struct limits *limits = &sessions->config->limits;
    size_t most = (size_t)limits->sessions, most_queued = (size_t)limits->sessions_queued;
    size_t queued = sessions_count(sessions, SESSION_QUEUED),
           live = sessions_count(sessions, SESSION_LIVE);
    if (sessions_closed(sessions))
        return error_set(err, ERROR_AT_CAPACITY, "the server is %s and starts no sessions",
                         sessions->stopping ? "stopping" : "draining");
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
    return config_check_disk(sessions->config, err);
}

static bool may_start(const struct sessions *sessions, const struct session *session)
{
    size_t most = (size_t)sessions->config->limits.sessions_starting;
    /* A fork's child is a busy guest. Without processors to itself it falls behind its own timers.
     */
    if (session->stand_by)
        most = MIN(most, MAX(1, uv_available_parallelism() / 2));
    /* One from the pool has its machine already, and so waits for nobody. */
    return session->link || sessions_count(sessions, SESSION_STARTING) < most;
}

void sessions_start_queued(struct sessions *sessions)
{
    struct session *session;
    TAILQ_FOREACH(session, &sessions->all, in_sessions)
        if (session->phase == SESSION_QUEUED && !sessions->stopping && launch_prepare(session) &&
            may_start(sessions, session))
            session_advance(session, ON_TURN);
    pool_review(sessions);
}

size_t sessions_count(const struct sessions *sessions, unsigned phases)
{
    size_t count = 0;
    const struct session *session;
    TAILQ_FOREACH(session, &sessions->all, in_sessions)
        count += (session->phase & phases) != 0;
    return count;
}

struct session *sessions_first(const struct sessions *sessions, unsigned phases)
{
    struct session *session;
    TAILQ_FOREACH(session, &sessions->all, in_sessions)
        if (session->phase & phases)
            break;
    return session;
}

struct session *sessions_find(const struct sessions *sessions, const char *id)
{
    struct session *session;
    TAILQ_FOREACH(session, &sessions->all, in_sessions)
        if (session->has_row && text_equal(session->record.id, id))
            break;
    return session;
}

json_t *sessions_record(struct sessions *sessions, const struct token *token, const char *id,
                        struct error *err)
{
    struct session *session = sessions_find(sessions, id);
    json_auto_t *record = session ? session_record_write(&session->record, MEMBERS_ALL)
                                  : store_find_session(sessions->database, id, err);
    if (record && token_sees(token, ownership_of(record, "id")))
        return STEAL(record);
    if (record || err->code == ERROR_NOT_FOUND)
        error_set(err, ERROR_NOT_FOUND, "there is no session \"%.64s\"", id);
    return NULL;
}

json_t *sessions_list(struct sessions *sessions, const struct request *request, enum table table,
                      const char *session, const char *state, struct error *err)
{
    struct page page;
    return request_page(request, &page, err)
               ? store_list(sessions->database, table, request_token(request), session, state, page,
                            err)
               : NULL;
}

struct session *sessions_running(struct sessions *sessions, const struct token *token,
                                 const char *id, struct error *err)
{
    struct session *session = sessions_find(sessions, id);
    if (session && session->phase == SESSION_RUNNING &&
        token_sees(token, session_record_ownership(&session->record)))
        return session;
    json_auto_t *record = sessions_record(sessions, token, id, err);
    if (!record)
        return NULL;
    if (!session)
        error_set(err, ERROR_WRONG_STATE, "the session has %s: %s",
                  json_get_string(record, "state", ""), json_get_string(record, "end_reason", ""));
    else if (session->phase == SESSION_RESTORING)
        error_set(err, ERROR_UNAVAILABLE, "the session is being restored from disk%s%s",
                  session->problem ? ", which has failed so far: " : "", session->problem ?: "");
    else
        error_set(err, ERROR_WRONG_STATE, "the session is %s",
                  session->phase & SESSION_LIVE ? "still starting" : "ending");
    return NULL;
}
