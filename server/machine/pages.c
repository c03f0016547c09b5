#include "server/machine/pages.h"

#include "common/file.h"
#include "common/limits.h"
#include "common/reader.h"
#include "server/machine/origin.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <sys/uio.h>
#include <unistd.h>

#define MAGIC "DBXPAGES"
/* Bits of an entry of /proc/PID/pagemap. */
#define PAGE_PRESENT (UINT64_C(1) << 63)
#define PAGE_SWAPPED (UINT64_C(1) << 62)
#define PAGE_OF_FILE (UINT64_C(1) << 61)

enum {
    PAGES_VERSION = 1,
    HEADER_SIZE = 16,
    PAGE = 4096,
    BATCH = 256, /* pages moved at once */
};

/* Some of the pages of a memory, as a bit each. */
struct page_set {
    size_t count;
    uint8_t *bits;
};

static void page_set_free(struct page_set *set)
{
    free(set->bits);
}

#define AUTO_PAGE_SET CLEANUP(page_set_free)

static size_t page_set_bytes(const struct page_set *set)
{
    return (set->count + 7) / 8;
}

static struct page_set page_set_for(int memory)
{
    struct stat status = {0};
    fstat(memory, &status);
    struct page_set set = {.count = (size_t)status.st_size / PAGE};
    set.bits = xcalloc(page_set_bytes(&set) + 1, 1);
    return set;
}

static bool page_set_has(const struct page_set *set, size_t page)
{
    return set->bits[page / 8] >> page % 8 & 1;
}

/* Leaves the file at its first page. */
static bool page_set_read(struct page_set *set, int file, struct error *err)
{
    uint8_t header[HEADER_SIZE];
    ssize_t got = read(file, header, sizeof(header));
    struct reader reader = reader_of(header, (size_t)MAX(got, 0));
    const uint8_t *magic = reader_bytes(&reader, strlen(MAGIC));
    if (!magic || memcmp(magic, MAGIC, strlen(MAGIC)) != 0 ||
        reader_u32(&reader) != PAGES_VERSION || reader_u32(&reader) != set->count ||
        read(file, set->bits, page_set_bytes(set)) != (ssize_t)page_set_bytes(set))
        return error_set(err, ERROR_INTERNAL, "the saved memory is damaged");
    return true;
}

static bool page_set_write(const struct page_set *set, int file)
{
    AUTO_BUFFER struct buffer head = {0};
    buffer_append_text(&head, MAGIC);
    buffer_put_u32(&head, PAGES_VERSION);
    buffer_put_u32(&head, (uint32_t)set->count);
    buffer_append(&head, set->bits, page_set_bytes(set));
    return file_write_all(file, head.data, head.length);
}

/* Does nothing for a template, which has no changes. */
static bool open_changes(const char *origin, struct page_set *set, int *file, struct error *err)
{
    if (!origin || !origin_has(origin, ORIGIN_PAGES))
        return true;
    *file = origin_open(origin, ORIGIN_PAGES, O_RDONLY, err);
    return *file >= 0 && page_set_read(set, *file, err);
}

/* Up to BATCH pages of a set, as runs of neighbours. */
struct batch {
    size_t next_page;
    struct iovec runs[BATCH];
    size_t run_count;
    struct iovec data;
};

/* The runs' addresses count from `base`. False when no page is left. */
static bool batch_advance(struct batch *batch, const struct page_set *set, uintptr_t base)
{
    size_t pages = 0;
    batch->run_count = 0;
    for (; batch->next_page < set->count && pages < BATCH; batch->next_page++) {
        size_t page = batch->next_page;
        if (!page_set_has(set, page))
            continue;
        if (pages++ == 0 || !page_set_has(set, page - 1))
            batch->runs[batch->run_count++] = (struct iovec){(void *)(base + page * PAGE), 0};
        batch->runs[batch->run_count - 1].iov_len += PAGE;
    }
    batch->data.iov_len = pages * PAGE;
    return pages > 0;
}

static bool batch_read(struct batch *batch, int file, struct error *err)
{
    return read(file, batch->data.iov_base, batch->data.iov_len) == (ssize_t)batch->data.iov_len ||
           error_set(err, ERROR_INTERNAL, "the saved memory is cut short");
}

/* Loading */

static bool is_zero(const uint8_t *page)
{
    return page[0] == 0 && memcmp(page, page + 1, PAGE - 1) == 0;
}

/* Pages of zeros stay holes, which cost no memory. So do those in `left_out`, if it is given. */
static bool write_sparsely(int memory, const uint8_t *data, size_t size, size_t offset,
                           const struct page_set *left_out)
{
    for (size_t start = 0, end = 0; start < size; start = end + PAGE) {
        for (end = start; end < size && !is_zero(data + end) &&
                          !(left_out && page_set_has(left_out, (offset + end) / PAGE));)
            end += PAGE;
        size_t length = end - start;
        if (length &&
            pwrite(memory, data + start, length, (off_t)(offset + start)) != (ssize_t)length)
            return false;
    }
    return true;
}

static bool load_base(int base, const struct page_set *changed, int memory)
{
    AUTO_FREE uint8_t *chunk = xmalloc((size_t)BATCH * PAGE);
    if (ftruncate(memory, (off_t)(changed->count * PAGE)) < 0)
        return false;
    for (off_t offset = 0; (offset = lseek(base, offset, SEEK_DATA)) >= 0;) {
        offset -= offset % PAGE;
        ssize_t got = pread(base, chunk, (size_t)BATCH * PAGE, offset);
        if (got <= 0 || got % PAGE ||
            !write_sparsely(memory, chunk, (size_t)got, (size_t)offset, changed))
            return false;
        offset += got;
    }
    return errno == ENXIO;
}

static bool load_changes(int file, const struct page_set *changed, int memory, struct error *err)
{
    AUTO_FREE uint8_t *chunk = xmalloc((size_t)BATCH * PAGE);
    for (struct batch batch = {.data.iov_base = chunk}; batch_advance(&batch, changed, 0);) {
        if (!batch_read(&batch, file, err))
            return false;
        const uint8_t *data = chunk;
        for (const struct iovec *run = batch.runs; run < batch.runs + batch.run_count; run++) {
            if (!write_sparsely(memory, data, run->iov_len, (uintptr_t)run->iov_base, NULL))
                return error_errno(err, "cannot load the saved memory");
            data += run->iov_len;
        }
    }
    return true;
}

int pages_load(const char *origin, struct error *err)
{
    AUTO_CLOSE int base = origin_open(origin, ORIGIN_BASE_MEMORY, O_RDONLY, err);
    AUTO_CLOSE int changes = -1;
    AUTO_PAGE_SET struct page_set changed = page_set_for(base);
    if (base < 0 || !open_changes(origin, &changed, &changes, err))
        return -1;

    AUTO_CLOSE int memory = memfd_create("origin", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    bool based = memory >= 0 && load_base(base, &changed, memory);
    if (based && !load_changes(changes, &changed, memory, err))
        return -1;
    if (!based ||
        fcntl(memory, F_ADD_SEALS, F_SEAL_WRITE | F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) < 0) {
        error_errno(err, "cannot load the memory of %s", origin);
        return -1;
    }
    return fd_steal(&memory);
}

/* QEMU's mapping */

static bool find_mapping(pid_t qemu, int memory, uintptr_t *address, struct error *err)
{
    struct stat status;
    AUTO_FREE char *path = xasprintf("/proc/%d/maps", qemu);
    AUTO_BUFFER struct buffer maps = {0};
    if (fstat(memory, &status) < 0)
        return error_errno(err, "cannot find the guest's memory");
    if (!file_read(AT_FDCWD, path, 16 * MIB, &maps, err))
        return false;

    AUTO_FREE char *start = xasprintf(" rw-p 00000000 %02x:%02x %ju ", major(status.st_dev),
                                      minor(status.st_dev), (uintmax_t)status.st_ino);
    const char *text = buffer_text(&maps), *line = strstr(text, start);
    if (!line)
        return error_set(err, ERROR_GUEST_FAILED, "QEMU has not mapped the guest's memory");
    while (line > text && line[-1] != '\n')
        line--;
    *address = strtoull(line, NULL, 16);
    return true;
}

static bool add_copied_pages(struct page_set *set, pid_t qemu, uintptr_t address, struct error *err)
{
    AUTO_FREE char *path = xasprintf("/proc/%d/pagemap", qemu);
    AUTO_CLOSE int map = open(path, O_RDONLY | O_CLOEXEC);
    AUTO_FREE uint64_t *entries = xcalloc(set->count + 1, sizeof(*entries));
    size_t size = set->count * sizeof(*entries);
    if (map < 0 ||
        pread(map, entries, size, (off_t)(address / PAGE * sizeof(*entries))) != (ssize_t)size)
        return error_errno(err, "cannot read %s", path);

    for (size_t page = 0; page < set->count; page++)
        if (entries[page] & (PAGE_PRESENT | PAGE_SWAPPED) && !(entries[page] & PAGE_OF_FILE))
            set->bits[page / 8] |= 1 << page % 8;
    return true;
}

bool pages_save(pid_t qemu, int memory, const char *origin, int file, struct error *err)
{
    uintptr_t address = 0;
    AUTO_CLOSE int inherited = -1;
    AUTO_PAGE_SET struct page_set set = page_set_for(memory);
    if (!open_changes(origin, &set, &inherited, err) ||
        !find_mapping(qemu, memory, &address, err) || !add_copied_pages(&set, qemu, address, err))
        return false;

    AUTO_FREE uint8_t *chunk = xmalloc((size_t)BATCH * PAGE);
    bool written = page_set_write(&set, file);
    for (struct batch batch = {.data.iov_base = chunk};
         written && batch_advance(&batch, &set, address);) {
        if (process_vm_readv(qemu, &batch.data, 1, batch.runs, batch.run_count, 0) !=
            (ssize_t)batch.data.iov_len)
            return error_errno(err, "cannot read the guest's memory from QEMU");
        written = file_write_all(file, chunk, batch.data.iov_len);
    }
    return written || error_errno(err, "cannot save the guest's memory");
}

bool pages_restore(pid_t qemu, int memory, int file, struct error *err)
{
    uintptr_t address = 0;
    AUTO_PAGE_SET struct page_set set = page_set_for(memory);
    if (!page_set_read(&set, file, err) || !find_mapping(qemu, memory, &address, err))
        return false;

    AUTO_FREE uint8_t *chunk = xmalloc((size_t)BATCH * PAGE);
    for (struct batch batch = {.data.iov_base = chunk}; batch_advance(&batch, &set, address);) {
        if (!batch_read(&batch, file, err))
            return false;
        if (process_vm_writev(qemu, &batch.data, 1, batch.runs, batch.run_count, 0) !=
            (ssize_t)batch.data.iov_len)
            return error_errno(err, "cannot write the guest's memory into QEMU");
    }
    return true;
}
