#include "server/daemon/quarantine/quarantine.h"

#include "common/clock.h"
#include "common/file.h"
#include "common/log.h"
#include "common/text.h"
#include "common/thread_pool.h"
#include "common/timer.h"
#include "recorder/store/admin.h"
#include "recorder/store/journal.h"
#include "recorder/store/retention_clock.h"
#include "recorder/store/store.h"
#include "server/daemon/store/tables.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#define REVIEW_MS INT64_C(60000)
#define ROWS_PER_TURN 100

struct quarantine {
    uv_loop_t *loop;
    const struct config *config;
    struct database *database;
    struct replays *replays;
    struct feed *feed;
    json_t *actor;
    bool closed;

    /* A review goes through the held downloads, oldest first, and removes one at a time. */
    struct timer review;
    bool removing, review_again;
    json_t *totals;   /* [bytes, count] by project, while a review is under way */
    int64_t reviewed; /* the last row */
};

struct action {
    struct quarantine *quarantine;
    enum quarantine_action kind;
    json_t *download, *actor, *reason;
    void (*done)(void *owner, json_t *download, const struct error *err);
    void *owner;
    bool succeeded;
    struct error err;
};

static const struct {
    const char *entry; /* in the journal */
    const char *event, *state;
} ACTIONS[] = {
    [QUARANTINE_READ] = {"replay.download_read"},
    [QUARANTINE_RELEASE] = {"replay.download_released", "download.released", "released"},
    [QUARANTINE_REJECT] = {"replay.download_rejected", "download.rejected", "rejected"},
    [QUARANTINE_REMOVE] = {"replay.download_removed", "download.removed", "removed"},
};

char *quarantine_folder(const struct quarantine *quarantine, const char *session)
{
    return xasprintf("%s/quarantine/%s", quarantine->config->data_dir, session);
}

int quarantine_open_file(const struct quarantine *quarantine, const json_t *download,
                         struct error *err)
{
    AUTO_FREE char *folder =
        quarantine_folder(quarantine, json_get_string(download, "session", ""));
    AUTO_FREE char *path = xasprintf("%s/%s", folder, json_get_string(download, "id", ""));
    int fd = open(path, O_RDONLY | O_NOFOLLOW | O_CLOEXEC);
    if (fd < 0)
        error_errno(err, "cannot open the download");
    return fd;
}

/* The replay is sealed, so the event has no place in it. */
static void publish(struct quarantine *quarantine, const char *type, json_t *actor,
                    json_t *download)
{
    json_t *session = json_object_get(download, "session");
    json_auto_t *event =
        json_pack("{si so ss sO sO sO}", "seq", 0, "time", json_time(clock_wall_ms()), "type", type,
                  "actor", actor, "data", download, "session", session);
    feed_publish(quarantine->feed, ownership_of(download, "session"), event);
}

/* Changes the download to what the action leaves, and tells of that. */
static void announce(struct quarantine *quarantine, enum quarantine_action kind, json_t *download,
                     json_t *actor, json_t *reason)
{
    json_object_update_new(download,
                           json_pack("{ss sO?}", "state", ACTIONS[kind].state, "reason", reason));
    if (kind != QUARANTINE_RELEASE)
        json_object_set(download, "kept_until", json_null());
    if (kind != QUARANTINE_REMOVE)
        json_object_set(download, "decided_by", json_object_get(actor, "subject"));
    publish(quarantine, ACTIONS[kind].event, actor, download);
}

static bool action_perform(struct action *action, struct error *err)
{
    struct quarantine *quarantine = action->quarantine;
    const json_t *download = action->download;
    const char *session = json_get_string(download, "session", "");
    const char *id = json_get_string(download, "id", "");
    struct act act = {.store = replays_store(quarantine->replays),
                      .actor = action->actor,
                      .project = json_get_string(download, "project", ""),
                      .reason = json_string_value(action->reason)};
    bool deletes = action->kind == QUARANTINE_REJECT || action->kind == QUARANTINE_REMOVE;
    if (deletes && !replay_admin_check_not_held(&act, session, err))
        return false;
    AUTO_CLOSE int file = -1;
    /* A rejection may have come between the check of its state and this turn. */
    if (action->kind == QUARANTINE_RELEASE &&
        (file = quarantine_open_file(quarantine, download, err)) < 0)
        return error_set(err, ERROR_WRONG_STATE, "the download has been deleted meanwhile");
    /* Not its name or address, since nothing can be erased from the journal. */
    json_t *details = json_pack("{ss ss sO}", "replay", session, "download", id, "sha256",
                                json_object_get(download, "sha256"));
    AUTO_FREE char *folder = quarantine_folder(quarantine, session);
    AUTO_FREE char *path = xasprintf("%s/%s", folder, id);
    if (!replay_admin_record(&act, ACTIONS[action->kind].entry, NULL, details, err))
        return false;
    if (deletes && unlink(path) != 0 && errno != ENOENT)
        return error_errno(err, "cannot delete the download");
    rmdir(folder); /* if that was its last */
    return true;
}

static void action_run(void *owner, struct index *index)
{
    struct action *action = owner;
    action->succeeded = action_perform(action, &action->err);
}

static void action_finish(void *owner, const struct error *refusal)
{
    AUTO_FREE struct action *action = owner;
    struct quarantine *quarantine = action->quarantine;
    json_auto_t *download = action->download, *actor = action->actor, *reason = action->reason;
    if (action->succeeded && action->kind != QUARANTINE_READ) {
        announce(quarantine, action->kind, download, actor, reason);
        store_download_change(quarantine->database, download);
    }
    action->done(action->owner, action->succeeded ? download : NULL,
                 refusal ? refusal : &action->err);
}

void quarantine_act(struct quarantine *quarantine, enum quarantine_action kind, json_t *download,
                    json_t *actor, const char *reason,
                    void (*done)(void *owner, json_t *download, const struct error *err),
                    void *owner)
{
    struct action *action = NEW(struct action);
    *action = (struct action){
        quarantine, kind, json_deep_copy(download), json_deep_copy(actor), json_string(reason),
        done,       owner};
    replays_submit(quarantine->replays, action_run, action_finish, action);
}

/* Limits */

static void review_in(struct quarantine *quarantine, int64_t ms)
{
    if (!quarantine->closed)
        timer_start(&quarantine->review, (uint64_t)ms);
}

static void on_removed(void *owner, json_t *download, const struct error *err)
{
    struct quarantine *quarantine = owner;
    if (!download && !quarantine->closed)
        log_warning("a download stays in quarantine: %s", err->message);
    quarantine->removing = false;
    review_in(quarantine, 1);
}

/* `row` is [rowid, project, session, id, size, kept_ms]. Returns why it has to go, or NULL. */
static const char *judge(struct quarantine *quarantine, const json_t *row)
{
    const struct limits *limits = &quarantine->config->limits;
    struct replay_store *store = replays_store(quarantine->replays);
    json_t *total = json_object_get(quarantine->totals, json_string_value(json_array_get(row, 1)));
    json_t *bytes = json_array_get(total, 0), *count = json_array_get(total, 1);
    int64_t age_ms =
        retention_clock_now_ms(&store->clock) - json_integer_value(json_array_get(row, 5));
    const char *reason =
        age_ms >= limits->kept_download_s * 1000
            ? "it was kept for as long as the limit kept_download_s allows"
        : json_integer_value(bytes) > limits->kept_downloads_bytes
            ? "the project's newer downloads need its room (limit kept_downloads_bytes)"
        : json_integer_value(count) > LIMIT_KEPT_DOWNLOADS
            ? "the project has " TEXT_OF(LIMIT_KEPT_DOWNLOADS) " newer downloads"
            : NULL;
    if (!reason || journal_is_held(store->journal, json_string_value(json_array_get(row, 2))))
        return NULL;
    json_integer_set(bytes, json_integer_value(bytes) - json_integer_value(json_array_get(row, 4)));
    json_integer_set(count, json_integer_value(count) - 1);
    return reason;
}

/* Whether that has started a removal. */
static bool review_row(struct quarantine *quarantine, const json_t *row)
{
    struct error err;
    quarantine->reviewed = json_integer_value(json_array_get(row, 0));
    const char *reason = judge(quarantine, row);
    json_auto_t *download =
        reason
            ? store_find_download(quarantine->database, json_string_value(json_array_get(row, 2)),
                                  json_string_value(json_array_get(row, 3)), &err)
            : NULL;
    if (download)
        quarantine_act(quarantine, QUARANTINE_REMOVE, download, quarantine->actor, reason,
                       on_removed, quarantine);
    return quarantine->removing = download != NULL;
}

static void on_review(void *owner)
{
    struct quarantine *quarantine = owner;
    struct error err;
    if (!quarantine->totals) {
        quarantine->review_again = false;
        quarantine->reviewed = 0;
        quarantine->totals = store_held_totals(quarantine->database, &err);
    }
    json_auto_t *rows =
        store_held_downloads(quarantine->database, quarantine->reviewed, ROWS_PER_TURN, &err);
    for (size_t i = 0; i < json_array_size(rows); i++)
        if (review_row(quarantine, json_array_get(rows, i)))
            return;
    bool goes_on = quarantine->totals && json_array_size(rows) == ROWS_PER_TURN;
    if (!goes_on)
        json_decref(STEAL(quarantine->totals));
    review_in(quarantine, goes_on || quarantine->review_again
                              ? 1
                              : MIN(REVIEW_MS, quarantine->config->limits.kept_download_s * 500));
}

/* Sessions */

void quarantine_keep(struct quarantine *quarantine, struct ownership ownership, json_t *downloads)
{
    json_auto_t *all = downloads;
    int64_t now_ms = clock_wall_ms();
    size_t i;
    json_t *download;
    json_array_foreach(all, i, download) {
        json_object_update_new(
            download,
            json_pack("{ss ss ss so}", "session", ownership.session, "project", ownership.project,
                      "subject", ownership.subject, "kept_until",
                      json_time(now_ms + quarantine->config->limits.kept_download_s * 1000)));
        store_download(quarantine->database, download, now_ms);
        if (text_equal(json_get_string(download, "state", NULL), "held"))
            publish(quarantine, "download.kept", quarantine->actor, download);
        quarantine->review_again = true;
    }
    if (quarantine->review_again && !quarantine->totals && !quarantine->removing)
        review_in(quarantine, 0);
}

static void remove_folder(void *owner)
{
    struct error err;
    if (!file_remove_tree(owner, &err))
        log_error("removing held downloads: %s", err.message);
}

void quarantine_forget(struct quarantine *quarantine, const char *session)
{
    json_auto_t *held = store_forget_downloads(quarantine->database, session);
    json_auto_t *reason = json_string("its replay was deleted");
    for (size_t i = 0; i < json_array_size(held); i++)
        announce(quarantine, QUARANTINE_REMOVE, json_array_get(held, i), quarantine->actor, reason);
    AUTO_FREE char *folder = quarantine_folder(quarantine, session);
    if (access(folder, F_OK) == 0)
        background_run(quarantine->loop, remove_folder, free, STEAL(folder));
}

struct quarantine *quarantine_new(uv_loop_t *loop, const struct config *config,
                                  struct database *database, struct replays *replays,
                                  struct feed *feed)
{
    struct quarantine *quarantine = NEW(struct quarantine);
    *quarantine = (struct quarantine){
        loop,    config, database,
        replays, feed,   json_pack("{ss ss}", "kind", "server", "subject", "retention")};
    timer_init(&quarantine->review, quarantine->loop, on_review, quarantine);
    review_in(quarantine, 0);
    return quarantine;
}

void quarantine_close(struct quarantine *quarantine)
{
    if (!quarantine)
        return;
    quarantine->closed = true;
    timer_free(&quarantine->review);
}

void quarantine_free(struct quarantine *quarantine)
{
    if (!quarantine)
        return;
    json_decref(quarantine->totals);
    json_decref(quarantine->actor);
    free(quarantine);
}
