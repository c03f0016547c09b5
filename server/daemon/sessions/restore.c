#include "server/daemon/sessions/restore.h"

#include "common/clock.h"
#include "common/log.h"
#include "common/text.h"
#include "server/daemon/replays/replays.h"
#include "server/daemon/sessions/launch.h"
#include "server/daemon/sessions/life.h"
#include "server/daemon/sessions/order.h"
#include "server/daemon/sessions/sessions.h"
#include "server/daemon/store/tables.h"
#include "server/protocol/folder.h"

#include <string.h>

#define RETRY_MS 5000
/* After this many, each try waits, so that a worker that keeps dying does not keep the daemon busy.
 */
#define TRIES_AT_ONCE 3

bool restore_is_possible(const struct session *session)
{
    return session->has_row && !session->end_wanted && folder_is_paused(session->folder);
}

bool restore_must_wait(const struct session *session)
{
    return (session->phase == SESSION_RESTORING || session->restores >= TRIES_AT_ONCE) &&
           restore_is_possible(session);
}

static void on_retry(void *owner)
{
    session_advance(owner, ON_RETRY);
}

static void retry_later(struct session *session, const char *why)
{
    int64_t expires_ms = 0;
    clock_parse(session->record.expires_at ?: "", &expires_ms);
    if (clock_wall_ms() > expires_ms) {
        session_fail(session,
                     ERROR(ERROR_GUEST_FAILED, "it could not be restored in time: %s", why));
        return;
    }
    if (!text_equal(session->problem, why))
        log_session(LOG_LEVEL_ERROR, session->record.id,
                    "is paused to disk, and cannot be restored: %s", why);
    text_replace(&session->problem, why);
    session_set_timer(session, RETRY_MS, on_retry);
}

/* Lets go of the last supervisor and worker, whose approvals can no longer be decided. */
static void forget_worker(struct session *session)
{
    session_disconnect(session);
    store_cancel_approvals(session->sessions->database, session->record.id);
}

void restore_later(struct session *session)
{
    bool failed;
    AUTO_FREE char *reason = folder_read_outcome(session->folder, &failed);
    forget_worker(session);
    retry_later(session, reason);
}

static void on_replay_reopened(void *owner, json_t *credentials)
{
    struct session *session = owner;
    struct error err;
    folder_reopen(session->folder);
    if (!outcome_failed(credentials, &err) &&
        folder_name_replay(session->folder, json_get_string(credentials, "path", ""), &err) &&
        launch_supervisor(session, NULL, &err) && order_send(session, credentials, &err))
        return;
    if (session->supervisor_exit)
        session_advance(session, ON_LINK_LOST);
    else
        retry_later(session, err.message);
}

void restore_begin(struct session *session)
{
    forget_worker(session);
    session->was_on_disk = true;
    session->restores++;
    session->waiter = (struct waiter){on_replay_reopened, session};
    replays_reopen(session->sessions->replays, session->record.id, &session->waiter);
}

void restore_finish(struct session *session)
{
    log_session(LOG_LEVEL_INFO, session->record.id, "is restored, and still paused to disk");
    free(STEAL(session->problem));
}
