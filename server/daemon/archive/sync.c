/* The periodic synchronisation with the archive: uploads, other servers' changes and retention. */
#include "server/daemon/archive/internal.h"

#include "common/clock.h"
#include "common/lock.h"
#include "common/log.h"
#include "common/text.h"
#include "recorder/store/admin.h"

enum {
    POLL_MS = 15 * 1000,
    EXPIRY_MS = 60 * 60 * 1000,
    BORROW_MS = 60 * 60 * 1000,
    POSTPONE_MS = 10 * 60 * 1000,
    /* A store refuses a client whose clock is 15 minutes off, so two servers differ by less. */
    CLOCK_SKEW_MS = 30 * 60 * 1000,
};

/* A listing under way. */
struct walk {
    struct archive_client *client;
    json_t *state;
    bool failed;
    struct error *err;
};

/* Fails only if the archive is unavailable or the server is stopping. A replay that fails for a
 * reason of its own is postponed, so that it does not block the others. */
static bool reconcile(struct archive_client *client, const char *id, struct error *err)
{
    json_t *postponed = client->archive->postponed;
    if (client->store->stopping)
        return error_set(err, ERROR_CANCELLED, "the server is stopping");
    if (!outbox_send(client, err))
        return false;
    json_object_del(postponed, id);
    if (copy_reconcile(client, id, false, NULL, err))
        return true;
    if (err->code == ERROR_UNAVAILABLE || client->store->stopping)
        return false;
    bool collided = err->code == ERROR_CONFLICT;
    log_warning("archiving replay %s: %s", id, err->message);
    json_object_set_new(postponed, id,
                        json_integer(clock_monotonic_ms() + (collided ? POLL_MS : POSTPONE_MS)));
    return true;
}

static bool send_files(struct archive_client *client, struct error *err)
{
    struct replay replay = {.number = -1};
    while (catalog_find_unarchived(client->index, replay.number, &replay))
        if (!replay_store_is_running(client->store, replay.id) &&
            !json_object_get(client->archive->postponed, replay.id) &&
            !reconcile(client, replay.id, err))
            return false;
    return index_check(client->index, err);
}

static bool retry_postponed(struct archive_client *client, struct error *err)
{
    json_auto_t *waiting = json_copy(client->archive->postponed);
    const char *id;
    json_t *due_ms;
    json_object_foreach(waiting, id, due_ms)
        if (json_integer_value(due_ms) <= clock_monotonic_ms() && !reconcile(client, id, err))
            return false;
    return true;
}

static bool on_change(void *owner, const char *name)
{
    struct walk *walk = owner;
    const char *id = change_parse(name);
    if (id && !json_object_get(walk->client->archive->changes_seen, name))
        walk->failed = !reconcile(walk->client, id, walk->err);
    json_object_set_new(walk->state, name, json_true());
    return !walk->failed;
}

static bool follow_changes(struct archive_client *client, struct error *err)
{
    struct archive *archive = client->archive;
    int64_t now_ms = clock_wall_ms();
    AUTO_FREE char *after = change_after(archive->changes_seen_ms - CLOCK_SKEW_MS);
    json_auto_t *seen = json_object();
    struct walk walk = {client, seen, .err = err};
    if (!bucket_list(client->bucket, METADATA_CHANGES, after, on_change, &walk, err) || walk.failed)
        return false;
    json_replace(&archive->changes_seen, STEAL(seen));

    /* Postponed replays are remembered only in memory, so the saved position must not move past
     * their changes, or a restart would lose them. */
    if (json_object_size(archive->postponed) || now_ms - archive->changes_seen_ms < CLOCK_SKEW_MS)
        return true;
    HOLD(&archive->progress_lock);
    archive->changes_seen_ms = now_ms;
    return archive_save_progress(archive, err);
}

static bool give_back_borrowed(struct archive_client *client, struct error *err)
{
    struct act act = {client->store, client->index};
    struct replay replay = {.number = -1};
    while (
        catalog_find_borrowed(client->index, clock_wall_ms() - BORROW_MS, replay.number, &replay)) {
        CLAIM(client->archive, replay.id);
        if (!replay_admin_give_back(&act, replay.id, err) && err->code == ERROR_INTERNAL)
            return false;
    }
    return index_check(client->index, err);
}

/* Deletes an archived replay that is past its retention, by adding a journal entry that this server
 * and then every other carries out. */
static bool expire(struct archive_client *client, const char *id, int64_t age_s, struct error *err)
{
    AUTO_METADATA struct metadata metadata = {0};
    int64_t ended_ms;
    if (!metadata_read(client->bucket, id, &metadata, err))
        return err->code != ERROR_UNAVAILABLE;
    /* The server that deleted the replay stopped before it removed the listing, so finish that. */
    if (metadata_deletion(&metadata))
        return metadata_purge(client->bucket, &metadata, err) &&
               metadata_announce(client->bucket, id, err);
    if (metadata_is_held(&metadata) || journal_is_held(client->store->journal, id) ||
        !clock_parse(json_get_string(metadata_replay(&metadata), "ended_at", ""), &ended_ms) ||
        ended_ms >= retention_clock_now_ms(&client->store->clock) - age_s * 1000)
        return true;
    json_auto_t *actor = json_pack("{ss ss}", "kind", "server", "subject", "retention");
    struct act act = {client->store, client->index, actor, metadata_project(&metadata),
                      "older than archive_max_age_s"};
    json_t *details =
        json_pack("{ss sO*}", "replay", id, "chain", json_object_get(metadata.json, "chain"));
    return replay_admin_record(&act, JOURNAL_DELETED, NULL, details, err) &&
           reconcile(client, id, err);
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
        walk->failed = !expire(walk->client, id, age_s, walk->err);
    return !walk->failed;
}

static bool apply_retention(struct archive_client *client, struct error *err)
{
    json_auto_t *all = journal_retention(client->store->journal);
    int64_t least_s = INT64_MAX;
    const char *project;
    json_t *retention;
    json_object_foreach(all, project, retention)
        least_s = MIN(least_s, json_get_integer(retention, "archive_max_age_s", INT64_MAX));
    if (least_s == INT64_MAX)
        return true;
    AUTO_FREE char *after = listing_after(clock_wall_ms() - least_s * 1000);
    struct walk walk = {client, all, .err = err};
    return bucket_list(client->bucket, METADATA_LISTINGS, after, on_old_listing, &walk, err) &&
           !walk.failed;
}

void archive_expire_soon(struct archive *archive)
{
    archive->expiry_is_due = true;
}

bool archive_synchronize(struct archive_client *client, struct error *err)
{
    struct archive *archive = client->archive;
    if (!outbox_send(client, err) || !keys_send(client, err) || !send_files(client, err) ||
        !retry_postponed(client, err))
        return false;

    int64_t now_ms = clock_monotonic_ms();
    if (now_ms >= archive->poll_due_ms) {
        if (!give_back_borrowed(client, err) || !keys_fetch(client, err) ||
            !follow_changes(client, err))
            return false;
        archive->poll_due_ms = now_ms + POLL_MS;
    }
    if (atomic_exchange(&archive->expiry_is_due, false))
        archive->expiry_due_ms = 0;
    if (now_ms >= archive->expiry_due_ms) {
        if (!apply_retention(client, err))
            return false;
        archive->expiry_due_ms = now_ms + EXPIRY_MS;
    }
    return !json_array_size(client->deleted) ||
           replay_admin_scrub(client->store, client->index, err);
}
