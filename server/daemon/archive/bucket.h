/* One thread's connection to an S3-compatible bucket, over libcurl. Every call blocks. Names are
 * relative to the archive's prefix, and need no escaping in a URL's path.
 *
 * A missing object is ERROR_NOT_FOUND, one that the store finds too large ERROR_TOO_LARGE, and a
 * write that another came before ERROR_CONFLICT. Whatever else goes wrong with the store is
 * ERROR_UNAVAILABLE. */
#pragma once

#include "server/daemon/archive/credentials.h"
#include "server/daemon/archive/settings.h"

#include <stdatomic.h>

/* The version of an object that was read. Empty if there was none. */
struct etag {
    char text[128];
};

/* Borrows its arguments. A transfer gives up once `stopping` is set. */
struct bucket *bucket_new(const struct archive_settings *settings, struct credentials *credentials,
                          const atomic_bool *stopping);
void bucket_free(struct bucket *bucket);

/* For small objects. If `expected` is given, the object must still be that version. */
bool bucket_get(struct bucket *bucket, const char *name, struct buffer *out, struct etag *etag,
                struct error *err);
bool bucket_put(struct bucket *bucket, const char *name, const void *data, size_t size,
                const struct etag *expected, struct error *err);
/* A missing object is no error. */
bool bucket_delete(struct bucket *bucket, const char *name, struct error *err);

/* Appends at most `limit` bytes to `fd`. */
bool bucket_download(struct bucket *bucket, const char *name, int fd, uint64_t limit,
                     struct error *err);
/* The file must have `size` bytes. The store refuses it if it changes meanwhile. */
bool bucket_upload(struct bucket *bucket, const char *name, int fd, uint64_t size,
                   struct error *err);

/* Calls `on_name` for each name in `folder`, which ends with a slash, that sorts after `after`, in
 * order and without the folder, until it returns false. */
bool bucket_list(struct bucket *bucket, const char *folder, const char *after,
                 bool (*on_name)(void *owner, const char *name), void *owner, struct error *err);
