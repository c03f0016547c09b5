#include "server/daemon/browserbase/zip.h"

#include "common/text.h"

#include <archive.h>
#include <archive_entry.h>
#include <inttypes.h>
#include <locale.h>

struct zip {
    struct archive *archive;
    struct buffer *out;
    locale_t utf8; /* libarchive takes the encoding of names from the locale */
    int64_t last_ms;
};

static la_ssize_t on_output(struct archive *archive, void *owner, const void *data, size_t size)
{
    buffer_append(((struct zip *)owner)->out, data, size);
    return (la_ssize_t)size;
}

struct zip *zip_new(struct buffer *out)
{
    struct zip *zip = NEW(struct zip);
    *zip = (struct zip){archive_write_new(), out, newlocale(LC_CTYPE_MASK, "C.UTF-8", NULL)};
    if (!zip->archive || !zip->utf8)
        abort(); /* glibc has that locale built in, so this is for want of memory */
    archive_write_set_format_zip(zip->archive);
    archive_write_zip_set_compression_store(zip->archive);
    archive_write_set_bytes_per_block(zip->archive, 0);
    archive_write_open(zip->archive, zip, NULL, on_output, NULL);
    return zip;
}

void zip_free(struct zip *zip)
{
    if (!zip)
        return;
    archive_write_free(zip->archive);
    freelocale(zip->utf8);
    free(zip);
}

/* The name comes from a worker, and must not lead out of the folder in which it is unpacked. */
static char *entry_name(const char *name, int64_t time_ms)
{
    const char *extension = strrchr(name, '.') ?: "";
    char *entry = xasprintf("%.*s-%" PRId64 "%s", (int)(strlen(name) - strlen(extension)), name,
                            time_ms, extension);
    for (char *at = entry; (at = strpbrk(at, "/\\:"));)
        *at = '_';
    return entry;
}

bool zip_add(struct zip *zip, const char *name, int64_t time_ms, int64_t size)
{
    zip->last_ms = MAX(time_ms, zip->last_ms + 1);
    AUTO_FREE char *path = entry_name(name, zip->last_ms);
    locale_t before = uselocale(zip->utf8);
    struct archive_entry *entry = archive_entry_new();
    archive_entry_set_pathname(entry, path);
    archive_entry_set_mode(entry, AE_IFREG | 0644);
    archive_entry_set_size(entry, size);
    archive_entry_set_mtime(entry, time_ms / 1000, 0);
    bool added = archive_write_header(zip->archive, entry) == ARCHIVE_OK;
    archive_entry_free(entry);
    uselocale(before);
    return added;
}

bool zip_write(struct zip *zip, const void *data, size_t size)
{
    return archive_write_data(zip->archive, data, size) == (la_ssize_t)size;
}

bool zip_finish(struct zip *zip)
{
    return archive_write_close(zip->archive) == ARCHIVE_OK;
}
