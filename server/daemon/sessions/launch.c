#include "server/daemon/sessions/launch.h"

#include "common/log.h"
#include "common/text.h"
#include "server/daemon/config/config.h"
#include "server/daemon/images/images.h"
#include "server/daemon/metrics/metrics.h"
#include "server/daemon/replays/replays.h"
#include "server/daemon/sessions/daemon_request.h"
#include "server/daemon/sessions/life.h"
#include "server/daemon/sessions/order.h"
#include "server/daemon/sessions/sessions.h"
#include "server/daemon/snapshots/snapshots.h"
#include "server/daemon/store/database.h"
#include "server/daemon/store/tables.h"
#include "server/protocol/folder.h"
#include "server/protocol/mapping.h"
#include "server/supervisor/supervisor.h"

static void choose_image(struct session *session)
{
    const struct session_record *record = &session->record;
    if (!session->image)
        session->image =
            images_get(session->sessions->images, record->isolation, record->image, record->size);
}

static void await_image(struct session *session, void (*on_outcome)(void *owner, json_t *outcome))
{
    waiter_leave(&session->waiter);
    session->waiter = (struct waiter){on_outcome, session};
    image_wait(session->image, &session->waiter);
}

static void on_prepared(void *owner, json_t *description)
{
    struct session *session = owner;
    sessions_start_queued(session->sessions);
}

bool launch_prepare(struct session *session)
{
    if (session->link)
        return true;
    choose_image(session);
    if (!image_is_pending(session->image))
        return true;
    await_image(session, on_prepared);
    return false;
}

bool launch_supervisor(struct session *session, json_t *description, struct error *err)
{
    struct sessions *sessions = session->sessions;
    const char *id = session->record.id;
    AUTO_CLOSE int listener = folder_listen(session->folder, err);
    if (listener < 0)
        return false;
    json_auto_t *image = json_copy(description);
    json_object_set_new(image, "disk_mib", json_integer(session->record.disk_mib));
    AUTO_FREE char *saved = snapshots_saved_folder(sessions->snapshots, id);
    AUTO_FREE char *key = snapshots_key(sessions->snapshots, id);
    struct supervisor_order order = {
        id,    session->folder,           saved,    key,
        image, sessions->config->scanner, listener, sessions->config->worker_program};
    pid_t supervisor = supervisor_spawn(&order, err);
    return supervisor > 0 && session_connect(session, supervisor, err);
}

static void on_image(void *owner, json_t *description)
{
    struct session *session = owner;
    struct error err;
    if (outcome_failed(description, &err) || !folder_make(session->folder, &err) ||
        !launch_supervisor(session, description, &err))
        session_fail(session, &err);
    else
        launch_order(session);
}

void launch_machine(struct session *session)
{
    choose_image(session);
    await_image(session, on_image);
}

static bool order_start(struct session *session, struct error *err)
{
    json_auto_t *header = session_record_write(&session->record, SESSION_FIXED);
    json_auto_t *credentials = replays_begin(session->sessions->replays, header, err);
    session->has_replay = credentials != NULL;
    return credentials && daemon_request_issue_policy(session, &session->policy, err) &&
           folder_name_replay(session->folder, json_get_string(credentials, "path", ""), err) &&
           order_send(session, credentials, err);
}

void launch_order(struct session *session)
{
    struct error err;
    if (!(session->phase == SESSION_WARMING ? order_send(session, NULL, &err)
                                            : order_start(session, &err)))
        session_fail(session, &err);
}

static json_t *record_with_urls(struct session *session, struct error *err)
{
    AUTO_FREE char *token = session_agent_token(session, err);
    json_t *view_url =
        token ? session_view_url(session, session->base_url, &session->creator, 0, err) : NULL;
    if (!view_url)
        return NULL;
    AUTO_FREE char *root =
        xasprintf("ws%s/v1/sessions/%s", text_after(session->base_url, "http"), session->record.id);
    json_t *answer = session_record_write(&session->record, MEMBERS_ALL);
    json_object_set_new(answer, "control_url", json_sprintf("%s/control?token=%s", root, token));
    json_object_set_new(answer, "cdp_url", json_sprintf("%s/cdp?token=%s", root, token));
    json_object_set_new(answer, "view_url", view_url);
    return answer;
}

void launch_finish(struct session *session)
{
    struct sessions *sessions = session->sessions;
    struct error err;
    image_release(STEAL(session->image));
    session->record.state = STATE_RUNNING;
    /* A power cut would end the session anyway, so its answer need not wait for the disk. */
    database_set_durable(sessions->database, false);
    json_t *answer = store_session(sessions->database, &session->record, &err)
                         ? record_with_urls(session, &err)
                         : NULL;
    database_set_durable(sessions->database, true);
    if (!answer) {
        session_fail(session, &err);
        return;
    }
    log_session(LOG_LEVEL_INFO, session->record.id, "runs, isolation %s",
                ISOLATION_NAMES[session->record.isolation]);
    metrics_note_start(sessions->metrics, &session->record);
    job_finish(STEAL(session->creation), answer, true);
    sessions_start_queued(sessions);
}
