#include "server/session/restore.h"

#include "common/clock.h"
#include "common/log.h"
#include "server/replays/replays.h"
#include "server/session/folder.h"
#include "server/session/launch.h"
#include "server/session/news.h"

#include <string.h>

#define RETRY_MS 5000
/* Further ones wait, so that a worker that keeps dying does not keep the server busy. */
#define TRIES_AT_ONCE 3

bool restore_is_possible(const struct session *session)
{
    return session->owned && !session->end_wanted && folder_is_paused(session->folder);
}

static void on_retry(void *owner)
{
    restore_begin(owner);
}

static void try_later(struct session *session, const char *why)
{
    int64_t expires_ms = 0;
    clock_parse(json_get_string(session->record, "expires_at", ""), &expires_ms);
    if (clock_wall_ms() > expires_ms) {
        session_fail(session,
                     ERROR(ERROR_GUEST_FAILED, "it could not be restored in time: %s", why));
        return;
    }
    if (!session->problem || strcmp(session->problem, why) != 0)
        log_session(LOG_LEVEL_ERROR, session->id, "is paused to disk, and cannot be restored: %s",
                    why);
    free(session->problem);
    session->problem = xstrdup(why);
    session->phase = SESSION_RESTORING;
    session->restoring = true;
    session->retry.expired = on_retry;
    timer_start(&session->retry, RETRY_MS);
}

static void on_restored(void *owner, json_t *status, const struct error *why)
{
    struct session *session = owner;
    if (why || session->phase != SESSION_RESTORING)
        return; /* the keeper's exit will tell the story */
    log_session(LOG_LEVEL_INFO, session->id, "is restored, and still paused to disk");
    session->phase = SESSION_RUNNING;
    free(STEAL(session->problem));
    news_apply_status(session, status);
    session->restoring = false;
}

static void on_replay_reopened(void *owner, json_t *credentials)
{
    static const struct stream_ops RESTORING = {.on_close = on_restored};
    struct session *session = owner;
    json_auto_t *order = json_pack("{ss}", "op", "restore");
    struct error err;
    folder_reopen(session->folder);
    if (!outcome_failed(credentials, &err) &&
        folder_name_replay(session->folder, json_get_string(credentials, "path", ""), &err) &&
        launch_complete_order(session, order, credentials, &err) &&
        launch_keeper(session, NULL, &err))
        stream_open(session->link, STEAL(order), &RESTORING, session);
    else if (session->keeper_exit)
        session_expect_end(session);
    else
        try_later(session, err.message);
}

void restore_begin(struct session *session)
{
    session->phase = SESSION_RESTORING;
    session->restoring = session->was_on_disk = true;
    session->restores++;
    session->waiter = (struct waiter){on_replay_reopened, session};
    replays_reopen(session->server->replays, session->id, &session->waiter);
}

void restore_after_exit(struct session *session)
{
    json_auto_t *outcome = folder_outcome(session->folder);
    news_cancel_approvals(session);
    if (session->restoring || session->restores >= TRIES_AT_ONCE)
        try_later(session, json_get_string(outcome, "reason", ""));
    else
        restore_begin(session);
}
