#include "server/daemon/sealed/sealed.h"

#include "common/file.h"
#include "common/limits.h"
#include "common/text.h"
#include "common/thread_pool.h"
#include "server/daemon/config/config.h"
#include "server/daemon/store/vault.h"
#include "server/protocol/folder.h"
#include "server/protocol/sealed_tar.h"

#include <errno.h>
#include <libgen.h>
#include <unistd.h>

/* After the name of a file that is being checked. */
#define DRAFT ".new"
/* The worker is not trusted to have left a plain file. */
#define OPEN_FLAGS (O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC)

struct sealed sealed_of(const struct config *config, const struct vault *vault, const char *kind,
                        const char *project, const char *name)
{
    struct sealed sealed = {config, vault, kind};
    text_copy(sealed.project, sizeof(sealed.project), project);
    text_copy(sealed.name, sizeof(sealed.name), name);
    return sealed;
}

static char *path_of(const struct sealed *sealed, const char *suffix)
{
    return xasprintf("%s/%ss/%s/%s%s", sealed->config->data_dir, sealed->kind, sealed->project,
                     sealed->name, suffix);
}

bool sealed_may_exist(const struct sealed *sealed)
{
    AUTO_FREE char *path = path_of(sealed, "");
    return access(path, F_OK) == 0 || errno != ENOENT;
}

char *sealed_key(const struct sealed *sealed, const char *session)
{
    AUTO_FREE char *part = xasprintf("%s/%s/%s", sealed->kind, sealed->project, sealed->name);
    return vault_session_key(sealed->vault, part, session);
}

static void close_file(void *owner)
{
    AUTO_FREE int *fd = owner;
    fd_close(fd);
}

static bool remove_file(const struct sealed *sealed, const char *suffix, struct error *err)
{
    AUTO_FREE char *path = path_of(sealed, suffix);
    int *fd = NEW(int);
    *fd = open(path, OPEN_FLAGS);
    bool removed = unlink(path) == 0 || errno == ENOENT ||
                   error_errno(err, "cannot remove the %s's file", sealed->kind);
    background_run(NULL, close_file, NULL, fd);
    return removed;
}

bool sealed_remove(const struct sealed *sealed, struct error *err)
{
    return remove_file(sealed, DRAFT, err) && remove_file(sealed, "", err);
}

static struct sealed_tar *open_file(const struct sealed *sealed, const char *suffix,
                                    struct error *err)
{
    AUTO_FREE char *path = path_of(sealed, suffix);
    int fd = open(path, OPEN_FLAGS);
    if (fd < 0)
        error_errno(err, "cannot open its file");
    AUTO_SEALED_TAR struct sealed_tar *file = fd < 0 ? NULL : sealed_tar_open(fd, err);
    if (!file)
        return NULL;
    uint8_t key[SEALED_TAR_KEY_SIZE];
    AUTO_FREE char *hex = sealed_key(sealed, sealed_tar_session(file));
    text_to_bytes(hex, key, sizeof(key));
    return sealed_tar_unlock(file, key, err) ? STEAL(file) : NULL;
}

/* To the worker */

struct sender {
    uv_loop_t *loop;
    struct stream *stream; /* NULL once it is closed */
    bool *sending;
    bool reading; /* a thread has what follows */

    struct sealed sealed;
    struct sealed_tar *file;
    struct buffer piece;
    bool failed;
    struct error err;
};

/* On a thread, since the file may have been replaced, and closing it then frees its blocks. */
static void sender_free(void *owner)
{
    AUTO_FREE struct sender *sender = owner;
    sealed_tar_free(sender->file);
    buffer_free(&sender->piece);
}

static void on_close(void *owner, json_t *result, const struct error *err)
{
    struct sender *sender = owner;
    sender->stream = NULL;
    *sender->sending = false;
    if (!sender->reading)
        background_run(sender->loop, sender_free, NULL, sender);
}

static void read_piece(void *owner)
{
    struct sender *sender = owner;
    if (!sender->file)
        sender->file = open_file(&sender->sealed, "", &sender->err);
    sender->failed = !sender->file || !sealed_tar_read(sender->file, &sender->piece, &sender->err);
}

static void send_more(void *owner);

static void on_piece(void *owner)
{
    struct sender *sender = owner;
    sender->reading = false;
    if (!sender->stream) {
        background_run(sender->loop, sender_free, NULL, sender);
    } else if (sender->failed) {
        stream_fail(sender->stream, &sender->err);
        on_close(sender, NULL, NULL);
    } else if (sender->piece.length == 0) {
        stream_close(sender->stream, NULL);
        on_close(sender, NULL, NULL);
    } else {
        stream_write(sender->stream, sender->piece.data, sender->piece.length);
        send_more(sender);
    }
}

/* It reads one piece ahead of the one that is being sent. */
static void send_more(void *owner)
{
    struct sender *sender = owner;
    if (sender->reading || stream_queued(sender->stream) > SEALED_TAR_PIECE)
        return;
    sender->reading = true;
    background_run(sender->loop, read_piece, on_piece, sender);
}

void sealed_send(const struct sealed *sealed, uv_loop_t *loop, struct stream *stream, bool *sending)
{
    static const struct stream_ops OPS = {
        .on_drain = send_more, .on_close = on_close, .bulk = true};
    if (*sending) {
        stream_fail(stream, ERROR(ERROR_CONFLICT, "another %s is being sent", sealed->kind));
        return;
    }
    struct sender *sender = NEW(struct sender);
    *sender = (struct sender){loop, stream, sending, .sealed = *sealed};
    *sending = true;
    stream_accept(stream, &OPS, sender);
    send_more(sender);
}

/* And back */

static int64_t check_whole(const struct sealed *sealed, const char *session, uint64_t limit,
                           struct error *err)
{
    AUTO_SEALED_TAR struct sealed_tar *file = open_file(sealed, DRAFT, err);
    AUTO_BUFFER struct buffer piece = {0};
    if (file && !text_equal(sealed_tar_session(file), session))
        error_set(err, ERROR_INTERNAL, "its file is another session's");
    else if (file && sealed_tar_size(file) > limit)
        error_set(err, ERROR_TOO_LARGE, "its file is larger than it may be");
    else
        while (file && sealed_tar_read(file, &piece, err))
            if (piece.length == 0)
                return (int64_t)sealed_tar_size(file);
    return -1;
}

static bool sync_path(const char *path)
{
    AUTO_CLOSE int fd = open(path, OPEN_FLAGS);
    return fd >= 0 && fsync(fd) == 0;
}

/* The file is checked under a name that the worker cannot give to another. The folders above are
 * synced since they may be new. */
int64_t sealed_store(const struct sealed *sealed, const char *session, const char *left,
                     uint64_t limit, struct error *err)
{
    AUTO_FREE char *path = path_of(sealed, ""), *draft = path_of(sealed, DRAFT);
    AUTO_FREE char *copy = xstrdup(path), *data = xasprintf("%s/.", sealed->config->data_dir);
    const char *folder = dirname(copy);
    unlink(draft);
    bool linked = file_make_folder(folder, 0700, err) &&
                  (link(left, draft) == 0 || error_errno(err, "cannot store its file"));
    int64_t size = linked ? check_whole(sealed, session, limit, err) : -1;
    if (size >= 0 && !(sync_path(draft) && sync_path(data) && file_sync_parent(AT_FDCWD, folder) &&
                       rename(draft, path) == 0 && sync_path(folder))) {
        error_errno(err, "cannot store its file");
        size = -1;
    }
    unlink(draft);
    return size;
}

void sealed_drop_draft(const struct sealed *sealed)
{
    AUTO_FREE char *draft = path_of(sealed, DRAFT);
    unlink(draft);
}

int64_t sealed_size_if_saved_by(const struct sealed *sealed, const char *session)
{
    struct error ignored;
    AUTO_SEALED_TAR struct sealed_tar *file = open_file(sealed, "", &ignored);
    return file && text_equal(sealed_tar_session(file), session) ? (int64_t)sealed_tar_size(file)
                                                                 : -1;
}

void sealed_read_failure(const char *left, struct error *why)
{
    AUTO_FREE char *path = xasprintf("%s" SEALED_TAR_FAILURE_SUFFIX, left);
    AUTO_CLOSE int fd = open(path, OPEN_FLAGS);
    *why = (struct error){0};
    if (fd < 0)
        error_set(why, ERROR_GUEST_FAILED, "the session was gone before it could be saved");
    else if (read(fd, why->message, sizeof(why->message) - 1) <= 0)
        error_set(why, ERROR_RECORDING_FAILED,
                  "not even the reason could be written; the data folder's disk may be full");
}

json_t *sealed_policy(const struct session_record *record, const char *folder)
{
    AUTO_FREE char *path = xasprintf("%s/" FOLDER_INLINE_POLICY, folder);
    return json_is_string(record->policy) ? json_incref(record->policy)
                                          : json_load_file(path, 0, NULL);
}
