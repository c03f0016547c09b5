/* The archive's work in the background. */
#include "server/daemon/archive/internal.h"

#include "common/clock.h"
#include "common/lock.h"
#include "common/log.h"
#include "common/text.h"
#include "recorder/store/admin.h"

enum {
    LOOK_MS = 15 * 1000,
    EXPIRY_MS = 60 * 60 * 1000,
    BORROW_MS = 60 * 60 * 1000,
    SET_ASIDE_MS = 10 * 60 * 1000,
    /* A store refuses a client whose clock is 15 minutes off, so two servers differ by less. */
    CLOCKS_DIFFER_MS = 30 * 60 * 1000,
};

/* A listing under way. */
struct walk {
    struct visit *visit;
    json_t *state;
    bool failed;
    struct error *err;
};

/* Fails only for what would stop other replays too, or will soon pass. */
static bool reconcile(struct visit *visit, const char *id, struct error *err)
{
    json_t *set_aside = visit->archive->set_aside;
    if (visit->store->stopping)
        return error_set(err, ERROR_CANCELLED, "the server is stopping");
    if (!outbox_send(visit, err))
        return false;
    json_object_del(set_aside, id);
    if (copy_reconcile(visit, id, false, NULL, err))
        return true;
    if (err->code == ERROR_UNAVAILABLE || visit->store->stopping)
        return false;
    bool collided = err->code == ERROR_CONFLICT;
    log_warning("archiving replay %s: %s", id, err->message);
    json_object_set_new(set_aside, id,
                        json_integer(clock_monotonic_ms() + (collided ? LOOK_MS : SET_ASIDE_MS)));
    return true;
}

static bool send_files(struct visit *visit, struct error *err)
{
    struct replay replay = {.number = -1};
    while (catalog_find_unarchived(visit->index, replay.number, &replay))
        if (!replay_store_is_running(visit->store, replay.id) &&
            !json_object_get(visit->archive->set_aside, replay.id) &&
            !reconcile(visit, replay.id, err))
            return false;
    return index_check(visit->index, err);
}

static bool try_again(struct visit *visit, struct error *err)
{
    json_auto_t *waiting = json_copy(visit->archive->set_aside);
    const char *id;
    json_t *due_ms;
    json_object_foreach(waiting, id, due_ms)
        if (json_integer_value(due_ms) <= clock_monotonic_ms() && !reconcile(visit, id, err))
            return false;
    return true;
}

static bool on_change(void *owner, const char *name)
{
    struct walk *walk = owner;
    const char *id = change_parse(name);
    if (id && !json_object_get(walk->visit->archive->changes_seen, name))
        walk->failed = !reconcile(walk->visit, id, walk->err);
    json_object_set_new(walk->state, name, json_true());
    return !walk->failed;
}

static bool follow_changes(struct visit *visit, struct error *err)
{
    struct archive *archive = visit->archive;
    int64_t now_ms = clock_wall_ms();
    AUTO_FREE char *after = change_after(archive->changes_seen_ms - CLOCKS_DIFFER_MS);
    json_auto_t *seen = json_object();
    struct walk walk = {visit, seen, .err = err};
    if (!bucket_list(visit->bucket, METADATA_CHANGES, after, on_change, &walk, err) || walk.failed)
        return false;
    json_replace(&archive->changes_seen, STEAL(seen));

    /* What is set aside is in memory alone, so its change must be found again after a restart. */
    if (json_object_size(archive->set_aside) ||
        now_ms - archive->changes_seen_ms < CLOCKS_DIFFER_MS)
        return true;
    HOLD(&archive->progress_lock);
    archive->changes_seen_ms = now_ms;
    return archive_save_progress(archive, err);
}

static bool give_back_borrowed(struct visit *visit, struct error *err)
{
    struct act act = {visit->store, visit->index};
    struct replay replay = {.number = -1};
    while (
        catalog_find_borrowed(visit->index, clock_wall_ms() - BORROW_MS, replay.number, &replay)) {
        CLAIM(visit->archive, replay.id);
        if (!replay_admin_give_back(&act, replay.id, err) && err->code == ERROR_INTERNAL)
            return false;
    }
    return index_check(visit->index, err);
}

/* The entry in the journal is what deletes it, here and on every other server. */
static bool expire(struct visit *visit, const char *id, int64_t age_s, struct error *err)
{
    AUTO_METADATA struct metadata metadata = {0};
    int64_t ended_ms;
    if (!metadata_read(visit->bucket, id, &metadata, err))
        return err->code != ERROR_UNAVAILABLE;
    /* The server that deleted it did not get as far as the listing. */
    if (metadata_deletion(&metadata))
        return metadata_purge(visit->bucket, &metadata, err) &&
               metadata_announce(visit->bucket, id, err);
    if (metadata_is_held(&metadata) || journal_is_held(visit->store->journal, id) ||
        !clock_parse(json_get_string(metadata_replay(&metadata), "ended_at", ""), &ended_ms) ||
        ended_ms >= retention_clock_now_ms(&visit->store->clock) - age_s * 1000)
        return true;
    json_auto_t *actor = json_pack("{ss ss}", "kind", "server", "subject", "retention");
    struct act act = {visit->store, visit->index, actor, metadata_project(&metadata),
                      "older than archive_max_age_s"};
    json_t *details =
        json_pack("{ss sO*}", "replay", id, "chain", json_object_get(metadata.json, "chain"));
    return replay_admin_record(&act, JOURNAL_DELETED, NULL, details, err) &&
           reconcile(visit, id, err);
}

static bool on_old_listing(void *owner, const char *name)
{
    struct walk *walk = owner;
    char project[REPLAY_ID_SIZE], id[REPLAY_ID_SIZE];
    if (!listing_parse(name, project, id))
        return true;
    int64_t age_s = json_get_integer(json_object_get(walk->state, project), "archive_max_age_s", 0);
    AUTO_FREE char *old_from = listing_after(clock_wall_ms() - age_s * 1000);
    if (age_s && strcmp(name, old_from) > 0)
        walk->failed = !expire(walk->visit, id, age_s, walk->err);
    return !walk->failed;
}

static bool apply_retention(struct visit *visit, struct error *err)
{
    json_auto_t *all = journal_retention(visit->store->journal);
    int64_t least_s = INT64_MAX;
    const char *project;
    json_t *retention;
    json_object_foreach(all, project, retention)
        least_s = MIN(least_s, json_get_integer(retention, "archive_max_age_s", INT64_MAX));
    if (least_s == INT64_MAX)
        return true;
    AUTO_FREE char *after = listing_after(clock_wall_ms() - least_s * 1000);
    struct walk walk = {visit, all, .err = err};
    return bucket_list(visit->bucket, METADATA_LISTINGS, after, on_old_listing, &walk, err) &&
           !walk.failed;
}

void archive_expire_soon(struct archive *archive)
{
    archive->expiry_is_due = true;
}

bool archive_make_round(struct visit *visit, struct error *err)
{
    struct archive *archive = visit->archive;
    if (!outbox_send(visit, err) || !keys_send(visit, err) || !send_files(visit, err) ||
        !try_again(visit, err))
        return false;

    int64_t now_ms = clock_monotonic_ms();
    if (now_ms >= archive->look_due_ms) {
        if (!give_back_borrowed(visit, err) || !keys_fetch(visit, err) ||
            !follow_changes(visit, err))
            return false;
        archive->look_due_ms = now_ms + LOOK_MS;
    }
    if (atomic_exchange(&archive->expiry_is_due, false))
        archive->expiry_due_ms = 0;
    if (now_ms >= archive->expiry_due_ms) {
        if (!apply_retention(visit, err))
            return false;
        archive->expiry_due_ms = now_ms + EXPIRY_MS;
    }
    return !json_array_size(visit->deleted) || replay_admin_scrub(visit->store, visit->index, err);
}
