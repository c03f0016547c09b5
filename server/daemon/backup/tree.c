#include "server/daemon/backup/tree.h"

#include "common/crypto.h"
#include "common/file.h"
#include "common/limits.h"
#include "common/text.h"

#include <dirent.h>
#include <errno.h>
#include <limits.h>
#include <sys/stat.h>
#include <unistd.h>

#define READ_SIZE MIB
#define BLOCK_SIZE 4096
#define DEPTH_MAX 64
#define OPEN_FLAGS (O_NOFOLLOW | O_CLOEXEC)

DEFINE_CLEANUP(EVP_MD_CTX, EVP_MD_CTX_free)

/* One entry that is being copied: its name, and the source and target folders. */
struct place {
    int from, to;
    const char *name, *path;
    int top;           /* the folder that everything is copied into */
    size_t top_length; /* the length of that folder's prefix in `path` */
    int depth;
};

struct tree tree_new(void (*on_progress)(void *owner, uint64_t bytes), void *owner)
{
    return (struct tree){json_object(),    json_object(),    json_object(),
                         .uid = (uid_t)-1, .gid = (gid_t)-1, .on_progress = on_progress,
                         .owner = owner};
}

void tree_free(struct tree *tree)
{
    json_decref(tree->entries);
    json_decref(tree->stamps);
    json_decref(tree->inodes);
}

/* A path's key in the manifest. JSON holds only UTF-8, so other bytes are replaced: the key only
 * has to tell paths apart. */
static char *key_of(const char *path)
{
    json_auto_t *key = json_lossy_text(path);
    return xstrdup(json_string_value(key));
}

static bool write_sparsely(int out, const uint8_t *data, size_t size)
{
    static const uint8_t ZEROS[BLOCK_SIZE];
    for (size_t at = 0, start = 0; at < size; start = at) {
        bool hole = memcmp(data + at, ZEROS, MIN(BLOCK_SIZE, size - at)) == 0;
        while (at < size && hole == (memcmp(data + at, ZEROS, MIN(BLOCK_SIZE, size - at)) == 0))
            at = MIN(at + BLOCK_SIZE, size);
        if (hole ? lseek(out, (off_t)(at - start), SEEK_CUR) < 0
                 : !file_write_all(out, data + start, at - start))
            return false;
    }
    return true;
}

static json_t *copy_and_hash(struct tree *tree, int in, int out)
{
    CLEANUP(EVP_MD_CTX_free_cleanup) EVP_MD_CTX *hash = crypto_sha256_start();
    AUTO_FREE uint8_t *data = xmalloc(READ_SIZE);
    off_t size = 0;
    for (ssize_t got; (got = TEMP_FAILURE_RETRY(read(in, data, READ_SIZE))); size += got) {
        if (got < 0 || (out >= 0 && !write_sparsely(out, data, (size_t)got)))
            return NULL;
        EVP_DigestUpdate(hash, data, (size_t)got);
        tree->bytes += (uint64_t)got;
        tree->on_progress(tree->owner, tree->bytes);
    }
    return out < 0 || ftruncate(out, size) == 0 ? json_string(crypto_sha256_finish(hash).text)
                                                : NULL;
}

/* If this file was already copied under another name, makes a hard link to that copy and returns
 * its entry. Otherwise returns NULL. */
static json_t *link_to_copy(struct tree *tree, const struct place *place, const char *stamp)
{
    const char *first_path = json_get_string(tree->inodes, stamp, NULL);
    if (!first_path || (place->to >= 0 && linkat(place->top, first_path + place->top_length,
                                                 place->to, place->name, 0) != 0))
        return NULL;
    return json_incref(json_object_get(tree->entries, first_path));
}

static bool copy_file(struct tree *tree, const struct place *place, int in,
                      const struct stat *status, struct error *err)
{
    AUTO_FREE char *key = key_of(place->path);
    AUTO_FREE char *stamp = xasprintf("%ju %ju %jd %jd.%ld", (uintmax_t)status->st_dev,
                                      (uintmax_t)status->st_ino, (intmax_t)status->st_size,
                                      (intmax_t)status->st_mtim.tv_sec, status->st_mtim.tv_nsec);
    if (text_equal(json_get_string(tree->stamps, key, NULL), stamp))
        return true;
    if (place->to >= 0)
        unlinkat(place->to, place->name, 0);

    json_t *entry = link_to_copy(tree, place, stamp);
    if (!entry) {
        AUTO_CLOSE int out =
            place->to < 0 ? -1
                          : openat(place->to, place->name, O_WRONLY | O_CREAT | O_EXCL | OPEN_FLAGS,
                                   status->st_mode & ACCESSPERMS);
        if (place->to < 0 || (out >= 0 && fchown(out, tree->uid, tree->gid) == 0))
            entry = copy_and_hash(tree, in, out);
        if (!entry)
            return error_errno(err, "cannot %s %s", place->to < 0 ? "read" : "copy", place->path);
        if (status->st_nlink > 1)
            json_object_set_new(tree->inodes, stamp, json_string(key));
    }
    json_object_set_new(tree->stamps, key, json_string(stamp));
    return json_object_set_new(tree->entries, key, entry) == 0;
}

static bool copy_link(struct tree *tree, const struct place *place, struct error *err)
{
    char target[PATH_MAX] = "";
    if (place->depth == 1)
        return error_set(err, ERROR_UNSUPPORTED,
                         "%s is a link, and what it leads to would be left out; mount that there "
                         "instead",
                         place->path);
    if (place->to >= 0)
        unlinkat(place->to, place->name, 0);
    if (readlinkat(place->from, place->name, target, sizeof(target) - 1) < 0 ||
        (place->to >= 0 &&
         (symlinkat(target, place->to, place->name) != 0 ||
          fchownat(place->to, place->name, tree->uid, tree->gid, AT_SYMLINK_NOFOLLOW) != 0)))
        return error_errno(err, "cannot copy %s", place->path);
    AUTO_FREE char *key = key_of(place->path);
    AUTO_FREE char *shown = key_of(target);
    return json_object_set_new(tree->entries, key, json_sprintf("-> %s", shown)) == 0;
}

static bool copy_contents(struct tree *tree, const struct place *folder, struct error *err);

static bool copy_folder(struct tree *tree, const struct place *place, int in,
                        const struct stat *status, struct error *err)
{
    AUTO_CLOSE int out = -1;
    if (place->depth > DEPTH_MAX)
        return error_set(err, ERROR_TOO_LARGE, "folders nest over %d deep at %s", DEPTH_MAX,
                         place->path);
    if (place->to >= 0) {
        mkdirat(place->to, place->name, (status->st_mode & ACCESSPERMS) | S_IRWXU);
        out = openat(place->to, place->name, O_DIRECTORY | OPEN_FLAGS);
        if (out < 0 || fchown(out, tree->uid, tree->gid) != 0)
            return error_errno(err, "cannot copy %s", place->path);
    }
    struct place inside = *place;
    inside.from = in;
    inside.to = out;
    return copy_contents(tree, &inside, err);
}

static bool copy_entry(struct tree *tree, const struct place *place, struct error *err)
{
    struct stat status;
    if (tree->keep_existing && place->depth == 2 &&
        fstatat(place->to, place->name, &status, AT_SYMLINK_NOFOLLOW) == 0)
        return true;
    AUTO_CLOSE int in = openat(place->from, place->name, O_RDONLY | O_NONBLOCK | OPEN_FLAGS);
    if (in < 0 && errno == ELOOP)
        return copy_link(tree, place, err);
    /* The server has removed it meanwhile, or it is a socket. */
    if (in < 0 && (errno == ENOENT || errno == ENXIO))
        return true;
    if (in < 0 || fstat(in, &status) != 0)
        return error_errno(err, "cannot read %s", place->path);
    if (S_ISDIR(status.st_mode))
        return copy_folder(tree, place, in, &status, err);
    return !S_ISREG(status.st_mode) || copy_file(tree, place, in, &status, err);
}

static bool copy_contents(struct tree *tree, const struct place *folder, struct error *err)
{
    AUTO_FREE struct dirent **names = NULL;
    int count = scandirat(folder->from, ".", &names, NULL, alphasort);
    bool copied = count >= 0 || errno == ENOENT || error_errno(err, "cannot read %s", folder->path);
    for (int i = 0; i < count; i++) {
        AUTO_FREE struct dirent *entry = names[i];
        AUTO_FREE char *path = xasprintf("%s/%s", folder->path, entry->d_name);
        struct place place = *folder;
        place.name = entry->d_name;
        place.path = path;
        place.depth++;
        if (copied && !text_equal(place.name, ".") && !text_equal(place.name, "..") &&
            (!tree->wanted || tree->wanted(path)))
            copied = copy_entry(tree, &place, err);
    }
    return copied;
}

bool tree_copy(struct tree *tree, const char *prefix, int from, int to, struct error *err)
{
    struct place top = {from, to, .path = prefix, .top = to, .top_length = strlen(prefix) + 1};
    return copy_contents(tree, &top, err);
}
