#include "server/machine/jail/bubblewrap.h"

#include "common/file.h"
#include "common/limits.h"
#include "server/machine/jail/console_logger.h"

#include <assert.h>
#include <fcntl.h>
#include <stdarg.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define ERRORS_MAX (8 * KIB)

enum {
    RUN_TIMEOUT_MS = 30 * 60 * 1000,
    FIRST_FILE_FD = JAIL_DESCRIPTORS - BUBBLEWRAP_FILES_MAX,
};

struct bubblewrap bubblewrap_new(void)
{
    struct bubblewrap bubblewrap = {json_array(), json_array()};
    bubblewrap_add(bubblewrap.options, "bwrap --unshare-all --unshare-user --disable-userns");
    bubblewrap_add(bubblewrap.options,
                   "--ro-bind /usr /usr --symlink usr/lib /lib --symlink usr/lib64 /lib64");
    bubblewrap_add(bubblewrap.options, "--proc /proc --dev /dev");
    return bubblewrap;
}

void bubblewrap_free(struct bubblewrap *bubblewrap)
{
    json_decref(bubblewrap->options);
    json_decref(bubblewrap->command);
    while (bubblewrap->file_count > 0)
        fd_close(&bubblewrap->files[--bubblewrap->file_count]);
}

void bubblewrap_add(json_t *list, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    json_auto_t *line = json_vsprintf(format, arguments);
    va_end(arguments);

    AUTO_FREE char *words = xstrdup(json_string_value(line));
    for (char *rest = words, *word; (word = strsep(&rest, " "));)
        json_array_append_new(list, json_string(word));
}

void bubblewrap_add_verbatim(json_t *list, const char *argument)
{
    json_array_append_new(list, json_string_nocheck(argument));
}

void bubblewrap_mount(struct bubblewrap *bubblewrap, const char *folder, const char *file,
                      bool writable)
{
    AUTO_FREE char *path = xasprintf("%s/%s", folder, file);
    bubblewrap_add_verbatim(bubblewrap->options, writable ? "--bind" : "--ro-bind");
    bubblewrap_add_verbatim(bubblewrap->options, path);
    bubblewrap_add(bubblewrap->options, "/vm/%s", file);
}

void bubblewrap_add_file(struct bubblewrap *bubblewrap, const char *file, const void *data,
                         size_t size)
{
    assert(bubblewrap->file_count < BUBBLEWRAP_FILES_MAX);
    int fd = memfd_create(file, MFD_CLOEXEC);
    if (!file_write_all(fd, data, size) || lseek(fd, 0, SEEK_SET) < 0)
        fd_close(&fd); /* which bubblewrap_start() reports */
    bubblewrap_add(bubblewrap->options, "--file %zu /vm/%s", FIRST_FILE_FD + bubblewrap->file_count,
                   file);
    bubblewrap->files[bubblewrap->file_count++] = fd;
}

void bubblewrap_add_secret(struct bubblewrap *bubblewrap, const char *id, const char *value)
{
    bubblewrap_add_file(bubblewrap, id, value, strlen(value));
    bubblewrap_add(bubblewrap->command, "--object secret,id=%s,file=/vm/%s", id, id);
}

pid_t bubblewrap_start(struct bubblewrap *bubblewrap, struct jail_spec spec, struct error *err)
{
    for (size_t i = 0; i < bubblewrap->file_count; i++) {
        if (bubblewrap->files[i] < 0) {
            error_set(err, ERROR_INTERNAL, "cannot make the files of a sandbox");
            return -1;
        }
        while (spec.fd_count < FIRST_FILE_FD)
            spec.fds[spec.fd_count++] = -1;
        spec.fds[spec.fd_count++] = bubblewrap->files[i];
    }
    json_auto_t *line = json_copy(bubblewrap->options);
    bubblewrap_add(line, "--remount-ro /dev --remount-ro / --");
    json_array_extend(line, bubblewrap->command);

    size_t count = json_array_size(line);
    AUTO_FREE const char **argv = xcalloc(count + 1, sizeof(*argv));
    for (size_t i = 0; i < count; i++)
        argv[i] = json_string_value(json_array_get(line, i));
    spec.argv = argv;
    return jail_start(&spec, err);
}

bool bubblewrap_run(struct bubblewrap *bubblewrap, int output, int file, struct error *err)
{
    AUTO_CLOSE int errors = memfd_create("complaints", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    if (errors < 0 || ftruncate(errors, ERRORS_MAX) < 0 ||
        fcntl(errors, F_ADD_SEALS, F_SEAL_GROW | F_SEAL_SHRINK) < 0)
        return error_errno(err, "cannot start a sandbox");
    pid_t pid = bubblewrap_start(
        bubblewrap, (struct jail_spec){.fds = {-1, output, errors, file}, .fd_count = 4}, err);
    if (pid < 0)
        return false;
    int status = jail_wait(pid, RUN_TIMEOUT_MS);
    if (status == 0)
        return true;
    if (status < 0)
        return error_set(err, ERROR_TIMEOUT, "it took too long");

    AUTO_FREE char *path = xasprintf("/proc/self/fd/%d", errors);
    AUTO_FREE char *words = console_logger_last_words(path);
    return error_set(err, ERROR_INTERNAL, "%s (exit status %d)", words, status);
}
