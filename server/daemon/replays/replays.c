#include "server/daemon/replays/replays.h"

#include "common/clock.h"
#include "common/log.h"
#include "common/text.h"
#include "recorder/store/admin.h"
#include "recorder/store/journal.h"
#include "recorder/store/retention_clock.h"
#include "recorder/store/store.h"
#include "server/daemon/archive/archive.h"
#include "server/daemon/replays/internal.h"
#include "server/daemon/store/tables.h"

#include <errno.h>
#include <unistd.h>

enum {
    UPKEEP_MS = 2000,
    /* Soon enough for a new file's name to be on the disk within a second, and late enough to
     * leave the processors to the session that starts. */
    NAME_SYNC_MS = 400,
    RETENTION_MS = 60 * 1000,
    ANNOUNCED_AT_ONCE = 16, /* deletions in one turn of the loop */
};

static const struct {
    int threads;
    size_t waiting_max;
} lane_sizes[LANE_COUNT] = {
    [LANE_QUICK] = {2, 1024}, [LANE_SLOW] = {2, 64},     [LANE_SETS] = {1, 8},
    [LANE_UPKEEP] = {1, 1},   [LANE_ARCHIVE] = {4, 256}, [LANE_SYNC] = {1, 1},
};

static void announce_some(void *owner)
{
    struct replays *replays = owner;
    json_t *deleted = replays->unannounced;
    size_t count = MIN(ANNOUNCED_AT_ONCE, json_array_size(deleted));
    for (size_t i = 0; i < count; i++) {
        size_t last = json_array_size(deleted) - 1;
        replays->on_deleted(replays->owner, json_string_value(json_array_get(deleted, last)));
        json_array_remove(deleted, last);
    }
    if (json_array_size(deleted))
        timer_start(&replays->announcing, 1);
    else if (count)
        database_flush(replays->database);
}

/* The database knows nothing of annotations. */
static void store_event_erasure(struct database *database, const json_t *erasure)
{
    if (!json_object_get(erasure, "annotation"))
        store_erasure(database, erasure);
}

/* Any erasure reduces the session's rows alike, but for the types that the database or the webhook
 * repeats. So a text in thousands of other events costs the loop no more than one does. */
static void store_text_erasure(struct database *database, const json_t *entry)
{
    static const char *const REPEATED[] = {"approval.", "download.", "help.", "session."};
    size_t i;
    json_t *event;
    json_array_foreach(json_object_get(entry, "events"), i, event) {
        bool is_needed = i == 0;
        for (size_t j = 0; j < ARRAY_SIZE(REPEATED); j++)
            is_needed |= text_after(json_get_string(event, "type", ""), REPEATED[j]) != NULL;
        json_object_set(event, "replay", json_object_get(entry, "replay"));
        if (is_needed)
            store_event_erasure(database, event);
    }
}

void replays_announce(struct replays *replays, json_t *deleted)
{
    json_array_extend(replays->unannounced, deleted);
    json_array_clear(deleted);
    announce_some(replays);
    json_auto_t *erased = journal_take_erased(replays->store->journal);
    size_t i;
    json_t *entry;
    json_array_foreach(erased, i, entry) {
        if (json_object_get(entry, "events"))
            store_text_erasure(replays->database, entry);
        else
            store_event_erasure(replays->database, entry);
    }
    if (json_array_size(erased))
        database_flush(replays->database);
}

static bool is_due(int64_t *due_ms, int64_t interval_ms)
{
    int64_t now_ms = clock_monotonic_ms();
    if (now_ms < *due_ms)
        return false;
    *due_ms = now_ms + interval_ms;
    return true;
}

static void run_upkeep(void *owner, struct index *index)
{
    struct upkeep *upkeep = owner;
    struct replay_store *store = upkeep->replays->store;
    struct error err;
    /* Retention goes on whatever else fails: it may be what frees the disk. */
    bool healthy = replay_store_catch_up(store, index, &err);
    int64_t now_ms = retention_clock_now_ms(&store->clock); /* read each run, to notice jumps */
    struct error failure;
    if (is_due(&upkeep->retention_due_ms, RETENTION_MS) &&
        !(replay_admin_apply_retention(store, index, now_ms, upkeep->deleted, &failure) &&
          replay_admin_scrub(store, index, &failure))) {
        err = failure;
        healthy = false;
    }

    if (!healthy && !store->stopping && !text_equal(err.message, upkeep->reported.message))
        log_warning("%s", err.message);
    upkeep->reported = healthy ? (struct error){0} : err;
}

static void finish_upkeep(void *owner, const struct error *refusal)
{
    struct upkeep *upkeep = owner;
    replays_announce(upkeep->replays, upkeep->deleted);
    archive_sync_start(&upkeep->replays->sync);
    if (!upkeep->replays->store->stopping)
        timer_start(&upkeep->timer, upkeep->next_within_ms);
}

static void on_upkeep_due(void *owner)
{
    struct replays *replays = owner;
    replays->upkeep.next_within_ms = UPKEEP_MS;
    lane_submit(replays->lanes[LANE_UPKEEP], run_upkeep, finish_upkeep, &replays->upkeep);
}

static bool open_lanes(struct replays *replays, int count, struct error *err)
{
    for (int i = 0; i < count; i++)
        if (!(replays->lanes[i] = lane_new(replays->loop, replays->store->index_path,
                                           lane_sizes[i].threads, lane_sizes[i].waiting_max, err)))
            return false;
    return true;
}

struct replays *replays_open(uv_loop_t *loop, const struct config *config,
                             struct database *database,
                             void (*on_deleted)(void *owner, const char *id), void *owner,
                             struct error *err)
{
    AUTO_FREE char *path = xasprintf("%s/replays", config->data_dir);
    struct replay_store *store = replay_store_open(path, err);
    if (!store)
        return NULL;

    struct replays *replays = NEW(struct replays);
    *replays = (struct replays){
        .loop = loop,
        .store = store,
        .node = config->node,
        .upkeep = {replays, .deleted = json_array()},
        .sync = {replays, .deleted = json_array()},
        .database = database,
        .unannounced = json_array(),
        .on_deleted = on_deleted,
        .owner = owner,
    };
    timer_init(&replays->upkeep.timer, loop, on_upkeep_due, replays);
    timer_init(&replays->announcing, loop, announce_some, replays);
    timer_start(&replays->upkeep.timer, 0);
    if (config->archive.bucket_url
            ? open_lanes(replays, LANE_COUNT, err) &&
                  (replays->archive = archive_open(&config->archive, store, err))
            : open_lanes(replays, LANE_ARCHIVE, err) &&
                  archive_detect_earlier(store, &replays->had_archive, err))
        return replays;
    replays_close(replays);
    replays_free(replays);
    return NULL;
}

void replays_close(struct replays *replays)
{
    if (!replays)
        return;
    replays->store->stopping = true;
    timer_stop(&replays->upkeep.timer);
    for (int lane = 0; lane < LANE_COUNT; lane++)
        lane_close(replays->lanes[lane]);
}

void replays_free(struct replays *replays)
{
    if (!replays)
        return;
    for (int lane = 0; lane < LANE_COUNT; lane++)
        lane_free(replays->lanes[lane]);
    json_decref(replays->unannounced);
    timer_free(&replays->announcing);
    timer_free(&replays->upkeep.timer);
    json_decref(replays->upkeep.deleted);
    json_decref(replays->sync.deleted);
    archive_close(replays->archive);
    replay_store_close(replays->store);
    free(replays);
}

/* Brings the next upkeep forward, if it is not due sooner already. */
static void schedule_upkeep(struct replays *replays, uint64_t within_ms)
{
    struct timer *timer = &replays->upkeep.timer;
    replays->upkeep.next_within_ms = MIN(replays->upkeep.next_within_ms, within_ms);
    if (timer_running(timer))
        timer_start(timer, MIN(within_ms, uv_timer_get_due_in(timer->handle)));
}

json_t *replays_begin(struct replays *replays, const json_t *session, struct error *err)
{
    schedule_upkeep(replays, NAME_SYNC_MS);
    json_t *credentials = replay_store_begin(replays->store, session, err);
    if (credentials && replays->archive)
        archive_set_unsent(replays->archive, json_get_string(session, "id", ""), true);
    return credentials;
}

void replays_adopt(struct replays *replays, const char *id)
{
    replay_store_set_running(replays->store, id, true);
}

struct reopening {
    struct replay_store *store;
    char *id;
    struct job *job;
    json_t *outcome;
};

static void run_reopening(void *owner, struct index *index)
{
    struct reopening *reopening = owner;
    struct error err;
    json_t *credentials = replay_store_reopen(reopening->store, index, reopening->id, &err);
    reopening->outcome = credentials ? credentials : outcome_of_error(&err);
}

static void finish_reopening(void *owner, const struct error *refusal)
{
    AUTO_FREE struct reopening *reopening = owner;
    job_finish(reopening->job, refusal ? outcome_of_error(refusal) : reopening->outcome, false);
    free(reopening->id);
}

void replays_reopen(struct replays *replays, const char *id, struct waiter *waiter)
{
    struct reopening *reopening = NEW(struct reopening);
    *reopening = (struct reopening){replays->store, xstrdup(id), job_new(waiter)};
    replays_submit(replays, run_reopening, finish_reopening, reopening);
}

void replays_end(struct replays *replays, const char *id)
{
    replay_store_set_running(replays->store, id, false);
    schedule_upkeep(replays, 0);
}

bool replays_exists(const struct replays *replays, const char *id)
{
    AUTO_FREE char *name = xasprintf("%s" REPLAY_SUFFIX, id);
    return faccessat(replays->store->folder, name, F_OK, 0) == 0 || errno != ENOENT;
}

void replays_submit(struct replays *replays, lane_work *work, lane_done *done, void *owner)
{
    lane_submit(replays->lanes[LANE_QUICK], work, done, owner);
}

struct replay_store *replays_store(const struct replays *replays)
{
    return replays->store;
}
