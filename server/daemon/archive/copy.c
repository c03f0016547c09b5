/* Reconciles this server's copy of one replay with the archive's. */
#include "server/daemon/archive/internal.h"

#include "common/clock.h"
#include "common/lock.h"
#include "common/text.h"
#include "recorder/store/admin.h"

#include <sys/stat.h>

struct copy {
    struct archive_client *client;
    struct metadata metadata;
    struct replay replay;
    int fd; /* -1 if this server has no such replay */
};

static void copy_free(struct copy *copy)
{
    metadata_free(&copy->metadata);
    fd_close(&copy->fd);
}

static bool open_ours(struct copy *copy, const char *id, struct error *err)
{
    fd_close(&copy->fd);
    copy->fd = replay_store_find(copy->client->store, copy->client->index, NULL, id, false,
                                 &copy->replay, err);
    return copy->fd >= 0 || err->code == ERROR_NOT_FOUND;
}

/* `action` is {time, actor, reason}. */
static struct act act_following(const struct archive_client *client, const json_t *action)
{
    return (struct act){
        .store = client->store,
        .index = client->index,
        .actor = json_object_get(action, "actor"),
        .reason = json_get_string(action, "reason", NULL),
        .done_elsewhere_at = json_get_string(action, "time", ""),
    };
}

/* Applies the archive's holds and releases here. A local hold that is newer than the archive's
 * release stays, because it has yet to be sent. */
static bool follow_holds(struct copy *copy, struct error *err)
{
    const struct metadata *metadata = &copy->metadata;
    json_auto_t *ours = journal_holds(copy->client->store->journal, metadata->id);
    const char *holder;
    json_t *hold;
    json_object_foreach(metadata_holds(metadata), holder, hold) {
        if (json_object_get(ours, hold_holder(hold)))
            continue;
        struct act act = act_following(copy->client, hold);
        json_auto_t *replay = replay_admin_hold(&act, metadata->id, err);
        if (!replay)
            return false;
    }
    json_object_foreach(ours, holder, hold) {
        const json_t *lifting = metadata_lifting(metadata, holder);
        if (json_object_get(metadata_holds(metadata), holder) || !hold_is_before(hold, lifting))
            continue;
        struct act act = act_following(copy->client, lifting);
        json_auto_t *replay = replay_admin_release(&act, metadata->id, holder, err);
        if (!replay)
            return false;
    }
    return true;
}

/* An upload that raced with the deletion may have put the file back in the bucket. Remove that
 * first, since nothing would prompt a retry once this server's copy is gone. */
static bool follow_deletion(struct copy *copy, struct error *err)
{
    struct act act = act_following(copy->client, metadata_deletion(&copy->metadata));
    fd_close(&copy->fd);
    return metadata_purge(copy->client->bucket, &copy->metadata, err) &&
           replay_admin_delete(&act, copy->metadata.id, copy->client->deleted, err);
}

/* The metadata is written last, so that a server that finds it also finds the file and the listing.
 */
static bool upload(struct copy *copy, struct error *err)
{
    struct archive_client *client = copy->client;
    const struct replay *replay = &copy->replay;
    /* A damaged file is evidence, so all of it is uploaded, not only its valid part. */
    struct stat file = {.st_size = (off_t)replay->scanned.chain.offset};
    if (*replay->problem && fstat(copy->fd, &file) < 0)
        return error_errno(err, "cannot examine the file");
    metadata_describe(&copy->metadata, replay,
                      replay_store_describe(client->store, client->index, replay));
    AUTO_FREE char *name = metadata_file_name(replay->id);
    AUTO_FREE char *listing = metadata_listing_name(&copy->metadata);
    if (!keys_send(client, err) ||
        !bucket_upload(client->bucket, name, copy->fd, (uint64_t)file.st_size, err) ||
        !bucket_put(client->bucket, listing, "", 0, NULL, err))
        return false;
    archive_set_unsent(client->archive, replay->id, false);
    return metadata_write(client->bucket, &copy->metadata, err);
}

static bool only_ours_has_changed(const struct copy *copy)
{
    const struct replay *replay = &copy->replay;
    int64_t size = json_get_integer(metadata_replay(&copy->metadata), "size", -1);
    return !*replay->problem && (uint64_t)size == replay->archived && !replay_is_archived(replay);
}

static bool mark_archived(struct copy *copy, struct error *err)
{
    struct archive_client *client = copy->client;
    REPLAY_STORE_WRITING(client->store);
    copy->replay.archived = copy->replay.scanned.chain.offset;
    catalog_save_archived(client->index, &copy->replay);
    return index_check(client->index, err);
}

static bool take_theirs(struct copy *copy, struct error *err)
{
    bool is_new = copy->fd < 0;
    int64_t borrowed_ms = is_new ? clock_wall_ms() : copy->replay.borrowed_ms;
    if (!merge_download(copy->client, &copy->metadata, is_new ? NULL : &copy->replay, err) ||
        !open_ours(copy, copy->metadata.id, err) || copy->fd < 0)
        return false;
    copy->replay.borrowed_ms = borrowed_ms;
    return is_new || replay_admin_scrub(copy->client->store, copy->client->index, err);
}

static bool reconcile_file(struct copy *copy, struct error *err)
{
    const struct metadata *metadata = &copy->metadata;
    const struct replay *replay = &copy->replay;
    bool is_first = !metadata->json;
    bool erased_here = replay->archived && !replay_is_archived(replay);
    /* A file that is damaged here neither replaces the archive's nor is replaced, so that an admin
     * can look at it. */
    bool differs =
        copy->fd < 0 || (!is_first && !*replay->problem && !metadata_matches(metadata, replay));
    if (differs && (copy->fd < 0 || !only_ours_has_changed(copy)) && !take_theirs(copy, err))
        return false;

    bool sends = is_first || (!*replay->problem && replay->scanned.phase != PHASE_OPEN &&
                              !metadata_matches(metadata, replay));
    if (sends && metadata_is_held(metadata))
        return error_set(err, ERROR_WRONG_STATE,
                         "its archived file is under a legal hold, and stays as it is meanwhile");
    if (sends && !upload(copy, err))
        return false;
    bool must_announce = erased_here || (sends && !is_first);
    return (!must_announce || metadata_announce(copy->client->bucket, metadata->id, err)) &&
           mark_archived(copy, err);
}

static bool is_closed(const struct replay *replay)
{
    return replay->scanned.chain.records &&
           (*replay->problem || replay->scanned.phase != PHASE_OPEN);
}

bool copy_reconcile(struct archive_client *client, const char *id, bool fetch, const char *project,
                    struct error *err)
{
    CLAIM(client->archive, id);
    CLEANUP(copy_free) struct copy copy = {client, .fd = -1};
    const struct metadata *metadata = &copy.metadata;
    if (!open_ours(&copy, id, err))
        return false;
    bool is_here = copy.fd >= 0;
    if (is_here ? replay_store_is_running(client->store, id) : !fetch)
        return true;
    if (!metadata_read(client->bucket, id, &copy.metadata, err))
        return false;

    if (!is_here && (!metadata->json || metadata_deletion(metadata) ||
                     (project && !text_equal(metadata_project(metadata), project))))
        return true;
    if (!is_here)
        return reconcile_file(&copy, err) && follow_holds(&copy, err);
    /* The archive's holds and deletion apply to this copy whatever state its file is in. */
    if (!follow_holds(&copy, err))
        return false;
    if (metadata_deletion(metadata))
        return follow_deletion(&copy, err);
    return !is_closed(&copy.replay) || reconcile_file(&copy, err);
}
