#include "server/replays/service.h"

#include <errno.h>
#include <unistd.h>

#include "common/clock.h"
#include "common/log.h"
#include "common/text.h"
#include "recorder/custody.h"
#include "server/replays/traces.h"

enum {
    UPKEEP_MS = 2000,
    /* Soon enough for a new file's name to be on the disk within a second, and late enough to
     * leave the processors to the session that starts. */
    NAME_SYNC_MS = 400,
    RETENTION_MS = 60 * 1000,
    ANNOUNCED_AT_ONCE = 16, /* deletions in one turn of the loop */
};

static const struct {
    int threads, waiting_max;
} lane_sizes[LANE_COUNT] = {
    [LANE_QUICK] = {2, 1024},  [LANE_SLOW] = {2, 64},   [LANE_UPKEEP] = {1, 1},
    [LANE_ARCHIVE] = {4, 256}, [LANE_COURIER] = {1, 1},
};

static void announce_some(struct replays *replays, size_t most)
{
    json_t *deleted = replays->unannounced;
    size_t count = MIN(most, json_array_size(deleted));
    for (size_t i = 0; i < count; i++) {
        size_t last = json_array_size(deleted) - 1;
        if (replays->ops && replays->ops->on_deleted)
            replays->ops->on_deleted(replays->owner,
                                     json_string_value(json_array_get(deleted, last)));
        json_array_remove(deleted, last);
    }
    if (json_array_size(deleted))
        timer_start(&replays->announcing, 1);
    else if (count && replays->database)
        database_flush(replays->database);
}

static void on_announcing(void *owner)
{
    announce_some(owner, ANNOUNCED_AT_ONCE);
}

void replays_announce(struct replays *replays, json_t *deleted)
{
    json_array_extend(replays->unannounced, deleted);
    json_array_clear(deleted);
    announce_some(replays, ANNOUNCED_AT_ONCE);
    json_auto_t *erased = replays->database ? journal_take_erased(replays->cabinet->journal) : NULL;
    for (size_t i = 0; i < json_array_size(erased); i++)
        traces_remove(replays->database, json_array_get(erased, i));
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

static void run_upkeep(struct task *task, struct index *index)
{
    struct upkeep *upkeep = (struct upkeep *)task;
    struct cabinet *cabinet = upkeep->replays->cabinet;
    struct error err;
    /* Retention goes on whatever else fails: it may be what frees the disk. */
    bool well = cabinet_catch_up(cabinet, index, &err);
    int64_t now_ms =
        calendar_now_ms(&cabinet->calendar); /* each time, so that it sees every jump */
    struct error failure;
    if (is_due(&upkeep->retention_due_ms, RETENTION_MS) &&
        !(custody_apply_retention(cabinet, index, now_ms, upkeep->deleted, &failure) &&
          custody_scrub(cabinet, index, &failure))) {
        err = failure;
        well = false;
    }

    if (!well && !cabinet->stopping && !text_equal(err.message, upkeep->reported.message))
        log_warning("%s", err.message);
    upkeep->reported = well ? (struct error){0} : err;
}

static void finish_upkeep(struct task *task, const struct error *refusal)
{
    struct upkeep *upkeep = (struct upkeep *)task;
    replays_announce(upkeep->replays, upkeep->deleted);
    courier_send(&upkeep->replays->courier);
    timer_start(&upkeep->timer, upkeep->next_within_ms);
}

static void on_upkeep_due(void *owner)
{
    struct replays *replays = owner;
    replays->upkeep.next_within_ms = UPKEEP_MS;
    crew_submit(replays->lanes[LANE_UPKEEP], &replays->upkeep.task);
}

static bool open_lanes(struct replays *replays, int first, int end, struct error *err)
{
    for (int lane = first; lane < end; lane++) {
        replays->lanes[lane] =
            crew_new(replays->loop, replays->cabinet->index_path, lane_sizes[lane].threads,
                     lane_sizes[lane].waiting_max, err);
        if (!replays->lanes[lane])
            return false;
    }
    return true;
}

struct replays *replays_open(uv_loop_t *loop, const char *data_dir, const struct replays_ops *ops,
                             void *owner, struct error *err)
{
    AUTO_FREE char *path = xasprintf("%s/replays", data_dir);
    struct cabinet *cabinet = cabinet_open(path, err);
    if (!cabinet)
        return NULL;

    struct replays *replays = NEW(struct replays);
    *replays = (struct replays){.loop = loop, .cabinet = cabinet, .ops = ops, .owner = owner};
    replays->upkeep = (struct upkeep){
        .task = {.run = run_upkeep, .finish = finish_upkeep},
        .replays = replays,
        .deleted = json_array(),
    };
    timer_init(&replays->upkeep.timer, loop, on_upkeep_due, replays);
    replays->unannounced = json_array();
    timer_init(&replays->announcing, loop, on_announcing, replays);
    courier_init(&replays->courier, replays);
    if (!open_lanes(replays, 0, LANE_ARCHIVE, err)) {
        replays_close(replays);
        return NULL;
    }
    timer_start(&replays->upkeep.timer, 0);
    return replays;
}

bool replays_connect(struct replays *replays, struct database *database,
                     const struct archive_settings *settings, struct error *err)
{
    replays->database = database;
    if (!settings->bucket_url)
        return archive_recall(replays->cabinet, &replays->had_archive, err);
    return open_lanes(replays, LANE_ARCHIVE, LANE_COUNT, err) &&
           (replays->archive = archive_open(settings, replays->cabinet, err));
}

void replays_close(struct replays *replays)
{
    if (!replays)
        return;
    replays->cabinet->stopping = true;
    for (int lane = LANE_COUNT - 1; lane >= 0; lane--)
        crew_free(replays->lanes[lane]);
    announce_some(replays, SIZE_MAX);
    json_decref(replays->unannounced);
    timer_free(&replays->announcing);
    timer_free(&replays->upkeep.timer);
    json_decref(replays->upkeep.deleted);
    json_decref(replays->courier.deleted);
    archive_close(replays->archive);
    cabinet_close(replays->cabinet);
    free(replays);
}

/* Never postpones it. */
static void hasten_upkeep(struct replays *replays, uint64_t within_ms)
{
    struct timer *timer = &replays->upkeep.timer;
    replays->upkeep.next_within_ms = MIN(replays->upkeep.next_within_ms, within_ms);
    if (timer_running(timer))
        timer_start(timer, MIN(within_ms, uv_timer_get_due_in(timer->handle)));
}

json_t *replays_begin(struct replays *replays, const json_t *session, struct error *err)
{
    hasten_upkeep(replays, NAME_SYNC_MS);
    json_t *credentials = cabinet_begin(replays->cabinet, session, err);
    if (credentials && replays->archive)
        archive_set_unsent(replays->archive, json_get_string(session, "id", ""), true);
    return credentials;
}

void replays_adopt(struct replays *replays, const char *id)
{
    cabinet_set_running(replays->cabinet, id, true);
}

struct reopening {
    struct task task;
    struct cabinet *cabinet;
    char *id;
    struct job *job;
    json_t *outcome;
};

static void run_reopening(struct task *task, struct index *index)
{
    struct reopening *reopening = (struct reopening *)task;
    struct error err;
    json_t *credentials = cabinet_reopen(reopening->cabinet, index, reopening->id, &err);
    reopening->outcome = credentials ? credentials : outcome_of_error(&err);
}

static void finish_reopening(struct task *task, const struct error *refusal)
{
    AUTO_FREE struct reopening *reopening = (struct reopening *)task;
    job_finish(reopening->job, refusal ? outcome_of_error(refusal) : reopening->outcome, false);
    free(reopening->id);
}

void replays_reopen(struct replays *replays, const char *id, struct waiter *waiter)
{
    struct reopening *reopening = NEW(struct reopening);
    *reopening = (struct reopening){
        {run_reopening, finish_reopening}, replays->cabinet, xstrdup(id), job_new(waiter)};
    replays_submit(replays, &reopening->task);
}

void replays_end(struct replays *replays, const char *id)
{
    cabinet_set_running(replays->cabinet, id, false);
    hasten_upkeep(replays, 0);
}

bool replays_exists(const struct replays *replays, const char *id)
{
    AUTO_FREE char *name = xasprintf("%s" REPLAY_SUFFIX, id);
    return faccessat(replays->cabinet->folder, name, F_OK, 0) == 0 || errno != ENOENT;
}

void replays_submit(struct replays *replays, struct task *task)
{
    crew_submit(replays->lanes[LANE_QUICK], task);
}

struct cabinet *replays_cabinet(const struct replays *replays)
{
    return replays->cabinet;
}
