#include "server/protocol/folder.h"

#include "common/file.h"
#include "common/json.h"
#include "common/limits.h"
#include "common/text.h"
#include "server/protocol/supervisor_request.h"

#include <dirent.h>
#include <errno.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#define LAYOUT_VERSION 1

DEFINE_CLEANUP(DIR, closedir)

/* It is not synced: a power cut ends the session too, unless a pause to disk has synced it. */
bool folder_make(const char *folder, struct error *err)
{
    if (!file_make_folder(folder, 0700, err))
        return false;
    AUTO_FREE char *path = xasprintf("%s/" FOLDER_VERSION, folder);
    AUTO_CLOSE int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    return (fd >= 0 && dprintf(fd, "%d\n", LAYOUT_VERSION) > 0) || error_errno(err, "%s", path);
}

bool folder_check_all(const char *data_dir, struct error *err)
{
    AUTO_FREE char *path = xasprintf("%s/sessions", data_dir);
    CLEANUP(closedir_cleanup) DIR *listing = opendir(path);
    for (struct dirent *entry; listing && (entry = readdir(listing));) {
        AUTO_FREE char *name = xasprintf("%s/" FOLDER_VERSION, entry->d_name);
        AUTO_BUFFER struct buffer text = {0};
        uint64_t version;
        if (*name != '.' && file_read_text(dirfd(listing), name, KIB, &text, err) &&
            text_to_unsigned(buffer_text(&text), UINT32_MAX, &version) && version > LAYOUT_VERSION)
            return error_set(err, ERROR_UNSUPPORTED,
                             "%s/%s is from a newer Deskbox; end its sessions with that one first",
                             path, entry->d_name);
    }
    return true;
}

bool folder_is_paused(const char *folder)
{
    AUTO_FREE char *state = xasprintf("%s/" FOLDER_WORK "/" FOLDER_WORKER_STATE, folder);
    AUTO_FREE char *machine = xasprintf("%s/" FOLDER_MACHINE, folder);
    return faccessat(AT_FDCWD, state, F_OK, AT_SYMLINK_NOFOLLOW) == 0 && access(machine, F_OK) == 0;
}

void folder_reopen(const char *folder)
{
    AUTO_CLOSE int dir = open(folder, O_PATH | O_CLOEXEC);
    unlinkat(dir, FOLDER_SOCKET, 0);
    unlinkat(dir, FOLDER_REPLAY, 0); /* the data folder may have moved */
    unlinkat(dir, FOLDER_OUTCOME, 0);
}

static int folder_socket(const char *folder, bool listening, struct error *err)
{
    AUTO_CLOSE int dir = open(folder, O_PATH | O_CLOEXEC);
    AUTO_CLOSE int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    /* A socket's path must be short, and the data folder's need not be. */
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    snprintf(address.sun_path, sizeof(address.sun_path), "/proc/self/fd/%d/" FOLDER_SOCKET, dir);
    const struct sockaddr *name = (struct sockaddr *)&address;
    if (listening ? bind(fd, name, sizeof(address)) == 0 && listen(fd, 2) == 0
                  : connect(fd, name, sizeof(address)) == 0)
        return fd_steal(&fd);
    error_errno(err, "%s/" FOLDER_SOCKET, folder);
    return -1;
}

int folder_listen(const char *folder, struct error *err)
{
    return folder_socket(folder, true, err);
}

int folder_connect(const char *folder, struct error *err)
{
    return folder_socket(folder, false, err);
}

bool folder_name_replay(const char *folder, const char *replay, struct error *err)
{
    AUTO_FREE char *path = xasprintf("%s/" FOLDER_REPLAY, folder);
    return symlink(replay, path) == 0 || error_errno(err, "%s", path);
}

bool folder_lock(const char *folder, struct error *err)
{
    AUTO_FREE char *path = xasprintf("%s/" FOLDER_LOCK, folder);
    int fd = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    return fcntl(fd, F_SETLK, &(struct flock){.l_type = F_WRLCK}) == 0 ||
           error_errno(err, "%s", path);
}

bool folder_sync(const char *folder, struct error *err)
{
    CLEANUP(closedir_cleanup) DIR *listing = opendir(folder);
    if (!listing)
        return error_errno(err, "cannot read %s", folder);
    /* The entries include the folder itself and its parent. Links and the socket do not open. */
    for (struct dirent *entry; (entry = readdir(listing));) {
        if (text_equal(entry->d_name, FOLDER_LOCK))
            continue;
        AUTO_CLOSE int fd =
            openat(dirfd(listing), entry->d_name, O_RDONLY | O_NOFOLLOW | O_CLOEXEC);
        if (fd >= 0 ? fsync(fd) != 0 : errno != ELOOP && errno != ENXIO && errno != ENOENT)
            return error_errno(err, "cannot write %s/%s", folder, entry->d_name);
    }
    return true;
}

pid_t folder_supervisor(const char *folder)
{
    AUTO_FREE char *path = xasprintf("%s/" FOLDER_LOCK, folder);
    AUTO_CLOSE int fd = open(path, O_RDWR | O_CLOEXEC);
    struct flock lock = {.l_type = F_WRLCK};
    return fcntl(fd, F_GETLK, &lock) == 0 && lock.l_type != F_UNLCK ? lock.l_pid : 0;
}

void folder_write_outcome(int file, bool failed, const char *reason)
{
    json_auto_t *outcome = json_pack("{ss so}", "state", failed ? "failed" : "ended", "reason",
                                     json_lossy_text(reason));
    if (lseek(file, 0, SEEK_END) == 0)
        json_dumpfd(outcome, file, JSON_COMPACT);
}

char *folder_read_outcome(const char *folder, bool *failed)
{
    AUTO_FREE char *path = xasprintf("%s/" FOLDER_OUTCOME, folder);
    AUTO_BUFFER struct buffer text = {0};
    struct error err;
    json_auto_t *left = file_read(AT_FDCWD, path, 16 * KIB, &text, &err) && text.length
                            ? json_parse(text.data, text.length, &err)
                            : NULL;
    *failed = !text_equal(json_get_string(left, "state", NULL), "ended");
    return xstrdup(json_get_string(left, "reason", SUPERVISOR_DIED));
}
