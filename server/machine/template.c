#include "server/machine/template.h"

#include "common/crypto.h"
#include "common/file.h"
#include "common/limits.h"
#include "common/log.h"
#include "common/text.h"
#include "server/machine/jail.h"
#include "server/machine/qemu.h"
#include "server/machine/scribe.h"
#include "server/machine/warm_up.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    /* Raise this when templates are made differently, so that the old ones are not used. */
    TEMPLATE_VERSION = 1,
    PAGE = 4096,
};

/* With `-cpu host`, saved state fits only the processor that it was saved on. */
static void describe_processor(struct buffer *out)
{
    FILE *info = fopen("/proc/cpuinfo", "re");
    char line[8192];
    while (info && fgets(line, sizeof line, info) && line[0] != '\n')
        if (text_after(line, "model") || text_after(line, "flags"))
            buffer_append_text(out, line);
    if (info)
        fclose(info);
}

static char *name_template(const json_t *description, const char *ca_pem, struct error *err)
{
    AUTO_BUFFER struct buffer key = {0};
    buffer_printf(&key, "%d %" PRIu64 " %s %s\n", TEMPLATE_VERSION, LIMIT_SESSION_DISK,
                  json_string_value(json_object_get(description, "kernel")), ca_pem ? ca_pem : "");
    if (!jail_run((const char *[]){QEMU_PROGRAM, "--version", NULL}, false, &key, err) ||
        !qemu_describe_hardware(description, &key, err))
        return NULL;
    if (text_equal(json_string_value(json_object_get(description, "isolation")), "kvm"))
        describe_processor(&key);
    return xasprintf("template-%.16s", crypto_sha256(key.data, key.length).text);
}

static int create_file(const char *folder, const char *name, uint64_t size, struct error *err)
{
    AUTO_FREE char *path = xasprintf("%s/%s", folder, name);
    AUTO_CLOSE int fd = open(path, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (fd < 0 || ftruncate(fd, (off_t)size) < 0) {
        error_errno(err, "cannot create %s", path);
        return -1;
    }
    return fd_steal(&fd);
}

static bool create_empty(const char *folder, const char *name, uint64_t size, struct error *err)
{
    AUTO_CLOSE int fd = create_file(folder, name, size, err);
    return fd >= 0;
}

/* The disk's size is the session's quota. Nothing on it outlives a crash, so it has no journal. */
static bool create_disks(const char *folder, struct error *err)
{
    AUTO_FREE char *disk = xasprintf("%s/" QEMU_DISK_FILE, folder);
    AUTO_FREE char *overlay = xasprintf("%s/" QEMU_OVERLAY_FILE, folder);
    AUTO_FREE char *size = xasprintf("%" PRIu64, LIMIT_SESSION_DISK);
    const char *format[] = {"mkfs.ext4", "-q", "-m1", "-O^has_journal", disk, NULL};
    const char *create[] = {"qemu-img", "create", "-q", "-fqcow2", overlay, size, NULL};
    return create_empty(folder, QEMU_DISK_FILE, LIMIT_SESSION_DISK, err) &&
           jail_run(format, false, NULL, err) && jail_run(create, false, NULL, err);
}

static bool boot_and_save(const json_t *description, const char *ca_pem, const char *folder,
                          int output, struct error *err)
{
    int pair[2];
    AUTO_CLOSE int state = create_file(folder, QEMU_STATE_FILE, 0, err);
    if (state < 0)
        return false;
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair) < 0)
        return error_errno(err, "cannot create a link");
    /* It stays open until the guest is saved, so that clones wake to a connected port. */
    AUTO_CLOSE int link = pair[0];

    AUTO_QMP struct qmp monitor = {.fd = -1};
    pid_t pid = qemu_boot(&(struct launch){description, folder, pair[1], output}, &monitor, err);
    close(pair[1]);
    if (pid < 0)
        return false;
    bool saved = warm_up(link, ca_pem, err) && qemu_save(&monitor, state, err);
    jail_kill(pid);
    if (saved && syncfs(state) < 0)
        return error_errno(err, "cannot write %s", folder);
    return saved;
}

static bool fill_folder(const json_t *description, const char *ca_pem, const char *folder,
                        struct error *err)
{
    if (!file_remove_tree(folder, err) || !file_make_folder(folder, 0700, err) ||
        !create_empty(folder, "used", 0, err) || !create_empty(folder, QEMU_MEMORY_FILE, 0, err) ||
        !create_disks(folder, err))
        return false;

    AUTO_FREE char *log = xasprintf("%s/log", folder);
    int output = -1;
    pid_t scribe = scribe_start(log, &output, err);
    if (scribe < 0)
        return false;
    bool saved = boot_and_save(description, ca_pem, folder, output, err);
    close(output);
    scribe_finish(scribe);
    if (!saved) {
        AUTO_FREE char *words = scribe_last_words(log);
        log_error("the end of %s: %s", log, words);
    }
    return saved;
}

char *template_provide(const json_t *description, const char *ca_pem, struct error *err)
{
    AUTO_FREE char *entry = name_template(description, ca_pem, err);
    if (!entry)
        return NULL;
    AUTO_FREE char *path = cache_entry_path(entry);
    AUTO_CLOSE int lock = cache_lock(entry, err);
    if (lock < 0)
        return NULL;
    if (access(path, F_OK) == 0)
        return STEAL(entry);

    log_info("booting a template for VMs to be cloned from (minutes if emulated, once)");
    AUTO_FREE char *partial = xasprintf("%s.partial", path);
    if (!fill_folder(description, ca_pem, partial, err)) {
        error_prefix(err, "cannot make a template");
        return NULL;
    }
    if (rename(partial, path) < 0) {
        error_errno(err, "cannot create %s", path);
        return NULL;
    }
    return STEAL(entry);
}

static bool is_zero(const uint8_t *page)
{
    return page[0] == 0 && memcmp(page, page + 1, PAGE - 1) == 0;
}

/* Pages of zeros stay holes, which cost no memory. */
static bool copy_chunk(int to, const uint8_t *chunk, size_t size, off_t offset)
{
    for (size_t start = 0, end = 0; start < size; start = end + PAGE) {
        for (end = start; end < size && !is_zero(chunk + end);)
            end += PAGE;
        ssize_t length = (ssize_t)(end - start);
        if (length && pwrite(to, chunk + start, (size_t)length, offset + (off_t)start) != length)
            return false;
    }
    return true;
}

static bool copy_sparsely(int from, int to)
{
    AUTO_FREE uint8_t *chunk = xmalloc(MIB);
    off_t size = lseek(from, 0, SEEK_END);
    if (size < 0 || ftruncate(to, size) < 0)
        return false;

    for (off_t offset = 0; (offset = lseek(from, offset, SEEK_DATA)) >= 0;) {
        ssize_t got = pread(from, chunk, MIB, offset);
        if (got <= 0 || got % PAGE || !copy_chunk(to, chunk, (size_t)got, offset))
            return false;
        offset += got;
    }
    return errno == ENXIO;
}

int template_load_memory(const char *entry, struct error *err)
{
    AUTO_FREE char *name = xasprintf("%s/" QEMU_MEMORY_FILE, entry);
    AUTO_FREE char *path = cache_entry_path(name);
    AUTO_CLOSE int file = open(path, O_RDONLY | O_CLOEXEC);
    AUTO_CLOSE int memory = file < 0 ? -1 : memfd_create(entry, MFD_CLOEXEC | MFD_ALLOW_SEALING);
    if (memory < 0 || !copy_sparsely(file, memory) ||
        fcntl(memory, F_ADD_SEALS, F_SEAL_WRITE | F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) < 0) {
        error_errno(err, "cannot load %s", path);
        return -1;
    }
    return fd_steal(&memory);
}
