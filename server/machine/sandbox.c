#include "server/machine/sandbox.h"

#include "common/file.h"
#include "common/limits.h"
#include "server/machine/scribe.h"

#include <assert.h>
#include <fcntl.h>
#include <stdarg.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define COMPLAINTS_MAX (8 * KIB)

enum {
    RUN_TIMEOUT_MS = 30 * 60 * 1000,
    FIRST_FILE_FD = JAIL_DESCRIPTORS - SANDBOX_FILES_MAX,
};

struct sandbox sandbox_new(void)
{
    struct sandbox sandbox = {json_array(), json_array()};
    sandbox_add(sandbox.walls, "bwrap --unshare-all --unshare-user --disable-userns");
    sandbox_add(sandbox.walls,
                "--ro-bind /usr /usr --symlink usr/lib /lib --symlink usr/lib64 /lib64");
    sandbox_add(sandbox.walls, "--proc /proc --dev /dev");
    return sandbox;
}

void sandbox_free(struct sandbox *sandbox)
{
    json_decref(sandbox->walls);
    json_decref(sandbox->command);
    while (sandbox->file_count > 0)
        fd_close(&sandbox->files[--sandbox->file_count]);
}

void sandbox_add(json_t *list, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    json_auto_t *line = json_vsprintf(format, arguments);
    va_end(arguments);

    AUTO_FREE char *words = xstrdup(json_string_value(line));
    for (char *rest = words, *word; (word = strsep(&rest, " "));)
        json_array_append_new(list, json_string(word));
}

void sandbox_add_verbatim(json_t *list, const char *argument)
{
    json_array_append_new(list, json_string_nocheck(argument));
}

void sandbox_show(struct sandbox *sandbox, const char *folder, const char *file, bool writable)
{
    AUTO_FREE char *path = xasprintf("%s/%s", folder, file);
    sandbox_add_verbatim(sandbox->walls, writable ? "--bind" : "--ro-bind");
    sandbox_add_verbatim(sandbox->walls, path);
    sandbox_add(sandbox->walls, "/vm/%s", file);
}

void sandbox_add_file(struct sandbox *sandbox, const char *file, const void *data, size_t size)
{
    assert(sandbox->file_count < SANDBOX_FILES_MAX);
    int fd = memfd_create(file, MFD_CLOEXEC);
    if (!file_write_all(fd, data, size) || lseek(fd, 0, SEEK_SET) < 0)
        fd_close(&fd); /* which sandbox_start() reports */
    sandbox_add(sandbox->walls, "--file %zu /vm/%s", FIRST_FILE_FD + sandbox->file_count, file);
    sandbox->files[sandbox->file_count++] = fd;
}

void sandbox_add_secret(struct sandbox *sandbox, const char *id, const char *value)
{
    sandbox_add_file(sandbox, id, value, strlen(value));
    sandbox_add(sandbox->command, "--object secret,id=%s,file=/vm/%s", id, id);
}

pid_t sandbox_start(struct sandbox *sandbox, struct jail_spec spec, struct error *err)
{
    for (size_t i = 0; i < sandbox->file_count; i++) {
        if (sandbox->files[i] < 0) {
            error_set(err, ERROR_INTERNAL, "cannot make the files of a sandbox");
            return -1;
        }
        while (spec.fd_count < FIRST_FILE_FD)
            spec.fds[spec.fd_count++] = -1;
        spec.fds[spec.fd_count++] = sandbox->files[i];
    }
    json_auto_t *line = json_copy(sandbox->walls);
    sandbox_add(line, "--remount-ro /dev --remount-ro / --");
    json_array_extend(line, sandbox->command);

    size_t count = json_array_size(line);
    AUTO_FREE const char **argv = xcalloc(count + 1, sizeof(*argv));
    for (size_t i = 0; i < count; i++)
        argv[i] = json_string_value(json_array_get(line, i));
    spec.argv = argv;
    return jail_start(&spec, err);
}

bool sandbox_run(struct sandbox *sandbox, int output, int file, struct error *err)
{
    AUTO_CLOSE int complaints = memfd_create("complaints", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    if (complaints < 0 || ftruncate(complaints, COMPLAINTS_MAX) < 0 ||
        fcntl(complaints, F_ADD_SEALS, F_SEAL_GROW | F_SEAL_SHRINK) < 0)
        return error_errno(err, "cannot start a sandbox");
    pid_t pid = sandbox_start(
        sandbox, (struct jail_spec){.fds = {-1, output, complaints, file}, .fd_count = 4}, err);
    if (pid < 0)
        return false;
    int status = jail_wait(pid, RUN_TIMEOUT_MS);
    if (status == 0)
        return true;
    if (status < 0)
        return error_set(err, ERROR_TIMEOUT, "it took too long");

    AUTO_FREE char *path = xasprintf("/proc/self/fd/%d", complaints);
    AUTO_FREE char *words = scribe_last_words(path);
    return error_set(err, ERROR_INTERNAL, "%s (exit status %d)", words, status);
}
