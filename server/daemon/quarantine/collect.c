/* Reads what a worker has left in its folder. The worker may have been subverted, so only plain
 * files are taken, and of a description only the known members. */
#include "common/file.h"
#include "common/limits.h"
#include "common/log.h"
#include "common/text.h"
#include "server/daemon/quarantine/quarantine.h"
#include "server/protocol/folder.h"

#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#define OPEN_FLAGS (O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC)
#define DESCRIPTION_MAX (64 * KIB)

DEFINE_CLEANUP(DIR, closedir)

static json_t *read_description(int work, const char *name, const char *id, bool also_released)
{
    static const char *const REQUIRED[] = {"name", "sha256", "type", "source", "created"};
    static const char *const OPTIONAL[] = {"url", "declared_type", "reason", "scan"};
    AUTO_CLOSE int fd = openat(work, name, OPEN_FLAGS);
    AUTO_FREE char *text = xmalloc(DESCRIPTION_MAX);
    ssize_t size = read(fd, text, DESCRIPTION_MAX);
    struct error err;
    json_auto_t *left = size > 0 ? json_parse(text, (size_t)size, &err) : NULL;
    const char *state = json_get_string(left, "state", NULL);
    if (!text_equal(state, "held") && !(also_released && text_equal(state, "released")))
        return NULL;

    json_t *download = json_pack("{ss ss sn ss*}", "id", id, "state", state, "path", "decided_by",
                                 json_get_string(left, "decided_by", NULL));
    for (size_t i = 0; i < ARRAY_SIZE(REQUIRED); i++)
        json_object_set_new(download, REQUIRED[i],
                            json_string(json_get_string(left, REQUIRED[i], "")));
    for (size_t i = 0; i < ARRAY_SIZE(OPTIONAL); i++)
        json_object_set_new(download, OPTIONAL[i],
                            json_pack("s?", json_get_string(left, OPTIONAL[i], NULL)));
    return download;
}

static bool move_file(int work, const char *folder, json_t *download, struct error *err)
{
    const char *id = json_get_string(download, "id", "");
    AUTO_FREE char *path = xasprintf("%s/%s", folder, id);
    struct stat file;
    if (!file_make_folder(folder, 0700, err))
        return false;
    /* It is not there if an earlier server got this far. */
    if (fstatat(work, id, &file, AT_SYMLINK_NOFOLLOW) == 0 && S_ISREG(file.st_mode))
        renameat(work, id, AT_FDCWD, path);
    AUTO_CLOSE int fd = open(path, OPEN_FLAGS);
    if (fd < 0 || fstat(fd, &file) != 0 || fsync(fd) != 0 || !file_sync_parent(AT_FDCWD, path) ||
        !file_sync_parent(AT_FDCWD, folder))
        return error_errno(err, "%s", path);
    json_object_set_new(download, "size", json_integer(file.st_size));
    return true;
}

/* A worker deletes its copy of a released file when it needs the room. */
static bool mark_removed(json_t *download)
{
    if (!text_equal(json_get_string(download, "state", NULL), "released"))
        return false;
    json_object_update_new(download,
                           json_pack("{ss si ss}", "state", "removed", "size", 0, "reason",
                                     "newer downloads needed its room (limit quarantine_bytes)"));
    return true;
}

static void insert_by_age(json_t *downloads, json_t *download)
{
    size_t place = json_array_size(downloads);
    while (place && strcmp(json_get_string(json_array_get(downloads, place - 1), "created", ""),
                           json_get_string(download, "created", "")) > 0)
        place--;
    json_array_insert(downloads, place, download);
}

json_t *quarantine_collect(const struct quarantine *quarantine, const char *session,
                           const char *session_folder, bool also_released)
{
    AUTO_FREE char *work = xasprintf("%s/" FOLDER_WORK, session_folder);
    AUTO_FREE char *folder = quarantine_folder(quarantine, session);
    CLEANUP(closedir_cleanup) DIR *listing = opendir(work);
    json_t *downloads = json_array();
    for (struct dirent *entry;
         listing && json_array_size(downloads) < DOWNLOADS_MAX && (entry = readdir(listing));) {
        size_t length = strspn(entry->d_name, "abcdefghijklmnopqrstuvwxyz0123456789");
        if (length != DOWNLOAD_ID_SIZE - 1 ||
            !text_equal(entry->d_name + length, DOWNLOAD_DESCRIPTION_SUFFIX))
            continue;
        AUTO_FREE char *id = xstrndup(entry->d_name, length);
        json_auto_t *download = read_description(dirfd(listing), entry->d_name, id, also_released);
        struct error err;
        if (download &&
            (move_file(dirfd(listing), folder, download, &err) || mark_removed(download)))
            insert_by_age(downloads, download);
        else if (download)
            log_session(LOG_LEVEL_ERROR, session, "a held download is lost: %s", err.message);
    }
    return downloads;
}
