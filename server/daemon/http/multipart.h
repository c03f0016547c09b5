/* Reads a multipart/form-data body (RFC 7578) whose parts are files in the field "file". The body
 * is hostile and arrives in pieces, of which only a few KiB are ever kept. No I/O happens here. */
#pragma once

#include "common/buffer.h"
#include "common/error.h"

#define MULTIPART_BOUNDARY_MAX 70
/* The most for a part's headers, for what comes before them, and for what follows the end. */
#define MULTIPART_HEAD_MAX 4096
#define MULTIPART_NAME_MAX 255

struct multipart {
    enum {
        MULTIPART_PREAMBLE,
        MULTIPART_HEAD,
        MULTIPART_CONTENT,
        MULTIPART_CLOSING,
        MULTIPART_BETWEEN, /* the file is whole, and another follows */
        MULTIPART_EPILOGUE,
    } state;
    /* Set this after opening, to take any number of files with their names as they are, folders and
     * all. Otherwise there is one, with a plain name. */
    bool several;
    bool name_is_optional; /* with `several`: a part without one gets "" */
    bool from_fetch;       /* a browser or fetch() wrote it, so a backslash escapes nothing */
    char delimiter[sizeof("\r\n--") + MULTIPART_BOUNDARY_MAX];
    struct buffer pending;
    char *file_name; /* NULL until the part's headers are whole */
};

/* `content_type` may be NULL. Free it either way. */
bool multipart_open(struct multipart *form, const char *content_type, struct error *err);
void multipart_free(struct multipart *form);
#define AUTO_MULTIPART CLEANUP(multipart_free)

/* Appends to `contents` what is now known to belong to the file. */
bool multipart_feed(struct multipart *form, const void *data, size_t size, struct buffer *contents,
                    struct error *err);
/* Feeding stops at MULTIPART_BETWEEN, and keeps the rest of the piece. After this, feed it nothing
 * to go on with that. */
void multipart_next(struct multipart *form);
/* Fails if the body that has been fed is not whole. */
bool multipart_finish(const struct multipart *form, struct error *err);
