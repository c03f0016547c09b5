/* A download on its way into the folder: counted, hashed and at last sniffed. */
#include "server/worker/downloads/internal.h"

#include "common/clock.h"
#include "common/file.h"
#include "common/text.h"
#include "server/worker/downloads/csv.h"
#include "server/worker/downloads/label.h"

#include <inttypes.h>
#include <unistd.h>

#define WRITERS_MAX 64
#define UNKNOWN_TYPE "application/octet-stream"

struct download_writer {
    struct downloads *downloads;
    struct download *download;
    int fd;
    EVP_MD_CTX *hash;
    bool failed;
    struct error why;
};

void download_writer_free(struct download_writer *writer)
{
    if (writer->download) {
        download_discard(writer->download);
        download_free(writer->download);
    }
    writer->downloads->writers--;
    fd_close(&writer->fd);
    EVP_MD_CTX_free(writer->hash);
    free(writer);
}

/* Reports only the first failure, and returns that error from then on. */
static bool writer_fail(struct download_writer *writer, struct error *err)
{
    if (!writer->failed) {
        writer->failed = true;
        writer->why = *err;
        fd_close(&writer->fd);
        download_discard(writer->download);
        downloads_report_lost(writer->downloads, writer->download->guid, writer->download->name,
                              writer->download->url, err);
    }
    *err = writer->why;
    return false;
}

void download_writer_label(struct download_writer *writer, const struct download_origin *origin)
{
    struct download *download = writer->download;
    free(download->name);
    free(download->url);
    free(download->declared_type);
    download->name = label_name(origin->name, origin->url);
    download->url = label_url(origin->url);
    download->declared_type =
        label_declared_type(origin->declared_type, origin->url, download->name);
    download->source = text_equal(origin->source, "browser") ? "browser" : "shell";
    text_replace(&download->guid, origin->guid);
}

static bool writer_open(struct download_writer *writer, struct error *err)
{
    const struct downloads *downloads = writer->downloads;
    struct download *download = writer->download;
    if (downloads->writers > WRITERS_MAX)
        return error_set(err, ERROR_RATE_LIMITED, "%d downloads are arriving already", WRITERS_MAX);
    if (downloads->count + downloads->writers > DOWNLOADS_MAX)
        return error_set(err, ERROR_RATE_LIMITED, "the session has had its %d downloads",
                         DOWNLOADS_MAX);

    crypto_random_name(download->id, sizeof(download->id));
    writer->fd =
        openat(downloads->folder, download->id, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    download->stored = writer->fd >= 0;
    return download->stored || error_errno(err, "cannot create a file in the quarantine");
}

struct download_writer *download_writer_new(struct downloads *downloads,
                                            const struct download_origin *origin, struct error *err)
{
    struct download_writer *writer = NEW(struct download_writer);
    *writer = (struct download_writer){.downloads = downloads,
                                       .download = NEW(struct download),
                                       .fd = -1,
                                       .hash = crypto_sha256_start()};
    writer->download->downloads = downloads;
    downloads->writers++;
    download_writer_label(writer, origin);
    if (writer_open(writer, err))
        return writer;
    writer_fail(writer, err);
    download_writer_free(writer);
    return NULL;
}

/* Deletes the copies of released files, oldest first, since the guest already has them. */
static bool make_room(struct downloads *downloads, size_t size)
{
    for (struct download *download = TAILQ_FIRST(&downloads->all);
         download && downloads->used + size > downloads->quota;
         download = TAILQ_NEXT(download, in_downloads))
        if (download->state == DOWNLOAD_RELEASED)
            download_discard(download);
    return downloads->used + size <= downloads->quota;
}

static bool writer_store(struct download_writer *writer, const void *data, size_t size,
                         struct error *err)
{
    struct downloads *downloads = writer->downloads;
    if (writer->download->size + size > downloads->file_limit)
        return error_set(err, ERROR_TOO_LARGE,
                         "the file is longer than %" PRIu64 " bytes (limit file_bytes)",
                         downloads->file_limit);
    if (!make_room(downloads, size))
        return error_set(err, ERROR_TOO_LARGE,
                         "the quarantine is full (%" PRIu64
                         " bytes); release or reject some files (limit quarantine_bytes)",
                         downloads->quota);
    if (!file_write_all(writer->fd, data, size))
        return error_errno(err, "cannot write to the quarantine");
    EVP_DigestUpdate(writer->hash, data, size);
    writer->download->size += size;
    downloads->used += size;
    return true;
}

bool download_writer_write(struct download_writer *writer, const void *data, size_t size,
                           struct error *err)
{
    return (!writer->failed && writer_store(writer, data, size, err)) || writer_fail(writer, err);
}

static char *sniff(magic_t magic, int fd, const char *declared_type)
{
    const char *found = lseek(fd, 0, SEEK_SET) == 0 ? magic_descriptor(magic, fd) : NULL;
    AUTO_FREE char *type = label_declared_type(found, NULL, NULL);
    AUTO_FREE uint8_t *start = xmalloc(SNIFF_BYTES);
    ssize_t size = pread(fd, start, SNIFF_BYTES, 0);
    return xstrdup(type && size >= 0 ? csv_refine_type(type, declared_type, start, (size_t)size)
                                     : UNKNOWN_TYPE);
}

json_t *download_writer_finish(struct download_writer *writer, struct error *err)
{
    json_t *description = NULL;
    if (writer->failed) {
        *err = writer->why;
    } else {
        struct download *download = STEAL(writer->download);
        download->sha256 = crypto_sha256_finish(writer->hash);
        /* Sites send CSV under many types, and most often with the right extension. */
        AUTO_FREE char *by_name = label_declared_type(NULL, NULL, download->name);
        download->type = sniff(writer->downloads->magic, writer->fd,
                               text_equal(by_name, "text/csv") ? by_name : download->declared_type);
        download->created_ms = clock_wall_ms();
        downloads_admit(writer->downloads, download);
        description = download_describe(download);
    }
    download_writer_free(writer);
    return description;
}

void download_writer_abort(struct download_writer *writer, const char *reason)
{
    writer_fail(writer, ERROR(ERROR_GUEST_FAILED, "%s", reason ? reason : "it was cut short"));
    download_writer_free(writer);
}
