#include "server/daemon/profiles/transfer.h"

#include "common/clock.h"
#include "common/file.h"
#include "common/log.h"
#include "common/text.h"
#include "server/daemon/store/tables.h"
#include "server/daemon/store/vault.h"
#include "server/protocol/folder.h"
#include "server/protocol/profile_file.h"

#include <errno.h>
#include <libgen.h>
#include <unistd.h>

/* The worker is not trusted to have left a plain file. */
#define OPEN_FLAGS (O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC)

bool transfer_saves(const struct session_record *record)
{
    return record->profile && !record->profile_read_only;
}

/* The key with which the session `saver` seals this session's profile, in hexadecimal. */
static char *key_of(struct profiles *profiles, const struct session_record *record,
                    const char *saver)
{
    AUTO_FREE char *part = xasprintf("profile/%s/%s", record->project, record->profile);
    return vault_session_key(profiles->vault, part, saver);
}

static struct profile_file *open_sealed(struct profiles *profiles,
                                        const struct session_record *record, const char *path,
                                        struct error *err)
{
    int fd = open(path, OPEN_FLAGS);
    if (fd < 0)
        error_errno(err, "cannot open its file");
    AUTO_PROFILE_FILE struct profile_file *file = fd < 0 ? NULL : profile_file_open(fd, err);
    if (!file)
        return NULL;
    uint8_t key[PROFILE_KEY_SIZE];
    AUTO_FREE char *hex = key_of(profiles, record, profile_file_session(file));
    text_to_bytes(hex, key, sizeof(key));
    return profile_file_unlock(file, key, err) ? STEAL(file) : NULL;
}

struct profile_order transfer_order(struct profiles *profiles, const struct session_record *record)
{
    if (!record->profile)
        return (struct profile_order){0};
    AUTO_FREE char *path = profiles_path(profiles, record->project, record->profile);
    /* Only a file that is known to be missing counts as such, as a session that started empty
     * would save over it. */
    return (struct profile_order){record->profile, access(path, F_OK) == 0 || errno != ENOENT,
                                  transfer_saves(record) ? key_of(profiles, record, record->id)
                                                         : NULL};
}

/* To the worker */

struct transfer {
    struct stream *stream;
    struct profile_file *file;
    bool *sending;
};

static void on_close(void *owner, json_t *result, const struct error *err)
{
    AUTO_FREE struct transfer *transfer = owner;
    *transfer->sending = false;
    profile_file_free(transfer->file);
}

static void send_more(void *owner)
{
    struct transfer *transfer = owner;
    AUTO_BUFFER struct buffer piece = {0};
    struct error err;
    bool read;
    while ((read = profile_file_read(transfer->file, &piece, &err)) && piece.length > 0) {
        stream_write(transfer->stream, piece.data, piece.length);
        if (stream_congested(transfer->stream))
            return;
    }
    if (read)
        stream_close(transfer->stream, NULL);
    else
        stream_fail(transfer->stream, &err);
    on_close(transfer, NULL, NULL);
}

void transfer_send(struct profiles *profiles, const struct session_record *record,
                   struct stream *stream, bool *sending)
{
    static const struct stream_ops OPS = {
        .on_drain = send_more, .on_close = on_close, .bulk = true};
    if (!record->profile || *sending) {
        stream_fail(stream, ERROR(ERROR_UNSUPPORTED, "the server has nothing for this stream"));
        return;
    }
    struct error err;
    AUTO_FREE char *path = profiles_path(profiles, record->project, record->profile);
    struct profile_file *file = open_sealed(profiles, record, path, &err);
    if (!file) {
        stream_fail(stream, &err);
        return;
    }
    struct transfer *transfer = NEW(struct transfer);
    *transfer = (struct transfer){stream, file, sending};
    *sending = true;
    stream_accept(stream, &OPS, transfer);
    send_more(transfer);
}

/* And back */

static bool check_whole(struct profiles *profiles, const struct session_record *record,
                        const char *path, struct error *err)
{
    AUTO_PROFILE_FILE struct profile_file *file = open_sealed(profiles, record, path, err);
    AUTO_BUFFER struct buffer piece = {0};
    if (file && !text_equal(profile_file_session(file), record->id))
        return error_set(err, ERROR_INTERNAL, "its file is another session's");
    while (file && profile_file_read(file, &piece, err))
        if (piece.length == 0)
            return true;
    return false;
}

static bool sync_path(const char *path)
{
    AUTO_CLOSE int fd = open(path, OPEN_FLAGS);
    return fd >= 0 && fsync(fd) == 0;
}

static bool store(const char *left, const char *path, struct error *err)
{
    AUTO_FREE char *copy = xstrdup(path);
    const char *folder = dirname(copy);
    return file_make_folder(folder, 0700, err) &&
           ((sync_path(left) && rename(left, path) == 0 && sync_path(folder)) ||
            error_errno(err, "cannot store its file"));
}

static void read_failure(const char *folder, struct error *err)
{
    AUTO_FREE char *path = xasprintf("%s/" FOLDER_WORK "/" PROFILE_FAILURE, folder);
    AUTO_CLOSE int fd = open(path, OPEN_FLAGS);
    *err = (struct error){0};
    if (fd < 0)
        error_set(err, ERROR_GUEST_FAILED, "the session was gone before it could be saved");
    else if (read(fd, err->message, sizeof(err->message) - 1) <= 0)
        error_set(err, ERROR_RECORDING_FAILED,
                  "not even the reason could be written; the data folder's disk may be full");
}

json_t *transfer_collect(struct profiles *profiles, const struct session_record *record,
                         const char *folder)
{
    AUTO_FREE char *left = xasprintf("%s/" FOLDER_WORK "/" PROFILE_SAVED, folder);
    AUTO_FREE char *path = profiles_path(profiles, record->project, record->profile);
    struct error why, err;
    read_failure(folder, &why);
    if (access(left, F_OK) == 0 && check_whole(profiles, record, left, &why))
        store(left, path, &why);

    /* An earlier daemon may have moved the file already, so the stored one decides. */
    AUTO_PROFILE_FILE struct profile_file *file = open_sealed(profiles, record, path, &err);
    return file && text_equal(profile_file_session(file), record->id)
               ? json_pack("{sb sI}", "saved", true, "bytes", (json_int_t)profile_file_size(file))
               : json_pack("{sb so}", "saved", false, "error", json_lossy_text(why.message));
}

void transfer_finish(struct profiles *profiles, const struct session_record *record,
                     const char *folder)
{
    const json_t *save = record->profile_save;
    if (!json_get_boolean(save, "saved", false)) {
        log_session(LOG_LEVEL_WARNING, record->id, "the profile \"%s\" was not saved: %s",
                    record->profile, json_get_string(save, "error", ""));
        return;
    }
    /* The profile keeps its last policy: by name, or else as a document, or null if that is lost.
     */
    AUTO_FREE char *path = xasprintf("%s/" FOLDER_INLINE_POLICY, folder);
    json_t *policy = json_is_string(record->policy) ? json_incref(record->policy)
                                                    : json_load_file(path, 0, NULL);
    json_auto_t *now = json_time(clock_wall_ms());
    json_auto_t *document =
        json_pack("{ss ss sO sO sO ss so?}", "name", record->profile, "project", record->project,
                  "bytes", json_object_get(save, "bytes"), "created_at", now, "saved_at", now,
                  "saved_by", record->id, "policy", policy);
    store_profile(profiles->database, document);
}
