#include "server/daemon/sessions/cleanup.h"

#include "common/clock.h"
#include "common/file.h"
#include "common/log.h"
#include "common/text.h"
#include "common/thread_pool.h"
#include "server/daemon/metrics/metrics.h"
#include "server/daemon/profiles/transfer.h"
#include "server/daemon/quarantine/quarantine.h"
#include "server/daemon/replays/replays.h"
#include "server/daemon/sessions/life.h"
#include "server/daemon/sessions/pool.h"
#include "server/daemon/snapshots/snapshots.h"
#include "server/daemon/store/database.h"
#include "server/daemon/store/tables.h"
#include "server/daemon/store/tokens.h"
#include "server/daemon/volumes/transfer.h"
#include "server/daemon/webhook/webhook.h"
#include "server/machine/machine.h"
#include "server/machine/snapshot.h"
#include "server/protocol/folder.h"
#include "server/protocol/mapping.h"
#include "server/supervisor/supervisor.h"

#define STORE_RETRY_MS 200

static void on_done(void *owner)
{
    session_advance(owner, ON_DONE);
}

static void collect(void *owner)
{
    struct session *session = owner;
    struct sessions *sessions = session->sessions;
    if (transfer_saves(&session->record))
        session->profile_save =
            transfer_collect(sessions->profiles, &session->record, session->folder);
    volume_transfer_collect(sessions->volumes, &session->record, session->folder,
                            session->volume_saves);
    if (session->has_row)
        session->held_downloads =
            quarantine_collect(sessions->quarantine, session->record.id, session->folder,
                               json_is_true(session->record.keep_downloads));
}

void cleanup_collect(struct session *session)
{
    waiter_leave(&session->waiter);
    session_disconnect(session);
    if (session->has_row)
        session->volume_saves =
            volume_transfer_plan(session->sessions->volumes, &session->record, session->folder);
    background_run(session->sessions->loop, collect, on_done, session);
}

static void remove_folder(void *owner)
{
    struct session *session = owner;
    if (!session->end_reason)
        session->end_reason = folder_read_outcome(session->folder, &session->failed);
    AUTO_FREE char *machine = xasprintf("%s/" FOLDER_MACHINE, session->folder);
    struct error err;
    if ((access(machine, F_OK) == 0 && !machine_clean_up(machine, &err)) ||
        !file_remove_tree(session->folder, &err))
        log_error("cleaning up after a session: %s", err.message);
    /* A machine that has been on the disk may have had copies of its image. */
    AUTO_FREE char *snapshots = snapshots_folder(session->sessions->snapshots, "");
    if (session->was_on_disk)
        machine_snapshots_sweep(snapshots);
}

void cleanup_clear(struct session *session)
{
    struct sessions *sessions = session->sessions;
    if (session->profile_save) {
        json_replace(&session->record.profile_save, STEAL(session->profile_save));
        transfer_finish(sessions->profiles, &session->record, session->folder);
    }
    volume_transfer_finish(sessions->volumes, &session->record, STEAL(session->volume_saves));
    quarantine_keep(sessions->quarantine, session_record_ownership(&session->record),
                    STEAL(session->held_downloads));
    background_run(sessions->loop, remove_folder, on_done, session);
}

static void store_end(struct session *session)
{
    struct sessions *sessions = session->sessions;
    struct session_record *record = &session->record;
    record->state = session->failed ? STATE_FAILED : STATE_ENDED;
    log_session(LOG_LEVEL_INFO, record->id, "%s: %s", SESSION_STATE_NAMES[record->state],
                session->end_reason);
    text_replace(&record->end_reason, session->end_reason);
    text_replace(&record->ended_at, clock_format(clock_wall_ms()).text);
    json_replace(&record->expiring, NULL);
    json_replace(&record->asleep, NULL);
    json_replace(&record->waiting, json_pack("{si si sn}", "approvals", 0, "downloads", 0, "help"));
    tokens_revoke_session(sessions->database, record->id);
    /* A row is deleted when its replay is, so one with no replay would stay for ever. */
    if (session->has_replay)
        store_session_change(sessions->database, record);
    else
        store_forget_session(sessions->database, record->id);
    store_cancel_approvals(sessions->database, record->id);

    AUTO_FREE char *saved = snapshots_saved_folder(sessions->snapshots, record->id);
    AUTO_FREE char *partial = xasprintf("%s" SUPERVISOR_PARTIAL_SUFFIX, saved);
    snapshots_discard(sessions->snapshots, saved);
    snapshots_discard(sessions->snapshots, partial);
    metrics_note_end(sessions->metrics, record);
    replays_end(sessions->replays, record->id);
    webhook_note_end(sessions->webhook, record->id);
}

/* While the write is deferred, the row still shows the session as live. So the session stays in
 * memory, where readers look first. */
static void await_database(void *owner)
{
    struct session *session = owner;
    if (!session->has_row || database_apply_deferred(session->sessions->database) ||
        session->sessions->stopping)
        on_done(session);
    else
        session_set_timer(session, STORE_RETRY_MS, await_database);
}

void cleanup_record_end(struct session *session)
{
    if (session->has_row) {
        store_end(session);
    } else if (session->failed) {
        log_session(LOG_LEVEL_WARNING, session->record.id, "failed as a spare: %s",
                    session->end_reason);
        pool_note_failure(session->sessions);
    }
    if (session->creation)
        job_finish(STEAL(session->creation),
                   outcome_of_error(ERROR(ERROR_GUEST_FAILED, "the session did not start: %s",
                                          session->end_reason)),
                   false);
    if (session->ending)
        job_finish(STEAL(session->ending), session_record_write(&session->record, MEMBERS_ALL),
                   false);
    await_database(session);
}
