/* Downloading a replay. The result is the copy that has more of the recording, which is nearly
 * always the archive's, with the erasures and annotations that only the other had. */
#include "server/daemon/archive/internal.h"

#include "common/lock.h"
#include "common/text.h"
#include "recorder/format/event.h"
#include "recorder/format/tail.h"
#include "recorder/store/erasure.h"
#include "recorder/store/signer.h"
#include "server/daemon/archive/summary.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/sendfile.h>
#include <sys/statvfs.h>
#include <unistd.h>

#define DRAFT_SUFFIX ".fetching"
#define NOTES_ROOM (64 * MIB)

static bool log_their_notes(struct archive_client *client, const struct replay *replay,
                            const struct summary *ours, const struct summary *theirs,
                            struct error *err)
{
    for (size_t i = 0; i < json_array_size(theirs->notes); i++) {
        const json_t *note = json_array_get(theirs->notes, i);
        const json_t *data = json_object_get(note, "data");
        const char *type = json_get_string(note, "type", "");
        struct act act = {
            .store = client->store,
            .actor = json_object_get(note, "actor"),
            .reason = json_get_string(data, "reason", NULL),
            .done_elsewhere_at = json_get_string(note, "time", NULL),
        };
        if (!summary_has(ours, note) &&
            !replay_admin_record(&act, type, replay,
                                 text_equal(type, EVENT_ANNOTATED)
                                     ? json_pack("{sO?}", "annotation", json_object_get(data, "id"))
                                     : erasure_summary(data),
                                 err))
            return false;
    }
    return true;
}

/* Appends to the draft each note of `other` that it lacks. `has` describes the draft. */
static bool add_notes(struct archive_client *client, int draft, struct summary *has,
                      const struct summary *other, struct error *err)
{
    AUTO_KEY EVP_PKEY *key = keyring_signer(client->store->keyring);
    json_auto_t *notes = summary_adopt(has, other);
    return !json_array_size(notes) || signer_notes(draft, &has->chain, key, notes, err);
}

static bool overwrite(int draft, int from, uint64_t size, struct error *err)
{
    bool copied = ftruncate(draft, 0) == 0 && lseek(draft, 0, SEEK_SET) == 0;
    for (off_t at = 0; copied && (uint64_t)at < size;)
        copied = sendfile(draft, from, &at, size - (uint64_t)at) > 0;
    return (copied && fdatasync(draft) == 0) || error_errno(err, "cannot copy the replay");
}

static bool keep_own(struct error *err)
{
    err->code = ERROR_WRONG_STATE;
    return error_prefix(err, "its archived file is altered, so this server keeps its own");
}

static bool merge_notes(struct archive_client *client, int draft, const struct replay *replay,
                        struct error *err)
{
    AUTO_KEY_SET struct key_set keys = keyring_trusted(client->store->keyring);
    AUTO_SUMMARY struct summary ours = {0}, theirs = {0};
    AUTO_CLOSE int fd = replay_store_find(client->store, client->index, NULL, replay->id, false,
                                          &(struct replay){0}, err);
    if (fd < 0 || !summary_read(&ours, fd, &keys, err))
        return false;
    if (!summary_read(&theirs, draft, &keys, err))
        return keep_own(err);

    if (memcmp(ours.recorded.hash, theirs.recorded.hash, SHA256_SIZE) == 0 ||
        summary_fit_to(&ours, draft))
        return log_their_notes(client, replay, &ours, &theirs, err) &&
               add_notes(client, draft, &theirs, &ours, err);
    if (summary_fit_to(&theirs, fd))
        return overwrite(draft, fd, ours.chain.offset, err) &&
               log_their_notes(client, replay, &ours, &theirs, err) &&
               add_notes(client, draft, &ours, &theirs, err);
    error_set(err, ERROR_INTERNAL, "it is another recording");
    return keep_own(err);
}

/* Refuses only a truncated file. Any other fault shows when the replay is verified. */
static bool check_whole(int draft, const char *id, struct error *err)
{
    AUTO_SUMMARY struct summary summary = {0};
    return summary_read(&summary, draft, NULL, err) || !summary.is_cut_short ||
           error_set(err, ERROR_WRONG_STATE, "the archived file of replay %s is cut short", id);
}

/* The download must leave disk space free for the replays of running sessions. */
static bool download(struct archive_client *client, const struct metadata *metadata, int draft,
                     struct error *err)
{
    struct statvfs disk;
    if (fstatvfs(draft, &disk) < 0)
        return error_errno(err, "cannot examine the disk");
    uint64_t kept_free = disk.f_blocks / 100 * client->archive->settings->free_disk_percent;
    uint64_t room = (MAX(disk.f_bavail, kept_free) - kept_free) * disk.f_frsize;
    if ((uint64_t)json_get_integer(metadata_replay(metadata), "size", 0) > room)
        return error_set(err, ERROR_AT_CAPACITY, "the server's disk is too full to fetch replay %s",
                         metadata->id);
    AUTO_FREE char *name = metadata_file_name(metadata->id);
    if (!bucket_download(client->bucket, name, draft, MIN(room, LIMIT_REPLAY + NOTES_ROOM), err))
        return false;
    return fdatasync(draft) == 0 || error_errno(err, "cannot store replay %s", metadata->id);
}

/* The index forgets the old file first, so that a crash leaves no row that is wrong. Indexing the
 * new one then carries out its notes. */
static bool install(struct archive_client *client, const char *draft_name, const char *id,
                    const struct replay *ours, struct error *err)
{
    REPLAY_STORE_WRITING(client->store);
    int folder = client->store->folder;
    AUTO_FREE char *name = xasprintf("%s" REPLAY_SUFFIX, id);
    AUTO_CLOSE int old = ours ? openat(folder, name, O_RDONLY | O_CLOEXEC) : -1;
    if (ours && !tail_is_at(old, ours->scanned.chain.offset))
        return error_set(err, ERROR_CONFLICT, "replay %s has just changed; try again", id);
    if (ours && !catalog_forget(client->index, ours->number, err))
        return false;
    return (renameat(folder, draft_name, folder, name) == 0 && fsync(folder) == 0) ||
           error_errno(err, "cannot store replay %s", id);
}

bool merge_download(struct archive_client *client, const struct metadata *metadata,
                    const struct replay *ours, struct error *err)
{
    int folder = client->store->folder;
    AUTO_FREE char *name = xasprintf("%s" DRAFT_SUFFIX, metadata->id);
    AUTO_CLOSE int draft = openat(folder, name, O_RDWR | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    if (draft < 0)
        return error_errno(err, "cannot store replay %s", metadata->id);
    bool merged =
        download(client, metadata, draft, err) && keys_fetch(client, err) &&
        (ours ? merge_notes(client, draft, ours, err) : check_whole(draft, metadata->id, err)) &&
        install(client, name, metadata->id, ours, err);
    if (!merged)
        unlinkat(folder, name, 0);
    return merged;
}

void merge_remove_drafts(const struct replay_store *store)
{
    DIR *listing = opendir(store->path);
    if (!listing)
        return;
    for (struct dirent *entry; (entry = readdir(listing));)
        if (text_ends_with(entry->d_name, DRAFT_SUFFIX))
            unlinkat(store->folder, entry->d_name, 0);
    closedir(listing);
}
