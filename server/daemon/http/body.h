/* The framing of an HTTP/1 body, by its length or in chunks. No I/O happens here. */
#pragma once

#include "common/buffer.h"
#include "common/error.h"
#include "common/reader.h"

struct body {
    bool has_length, chunked;
    uint64_t left; /* of the body, or of its chunk */
    enum {
        BODY_DATA,
        BODY_CHUNK_SIZE,
        BODY_CHUNK_END,
        BODY_TRAILERS,
        BODY_DONE
    } state;
    size_t trailers;
};

/* From the values of Transfer-Encoding and Content-Length, of which at most one may be given. With
 * neither, the body is done already. */
bool body_begin(struct body *body, const char *encoding, const char *length, struct error *err);
/* Moves what it can from `input` to `out`, without its framing. Trailers are dropped. */
enum parse_status body_read(struct body *body, struct buffer *input, struct buffer *out,
                            struct error *err);
/* Appends a piece of a body, which `last` ends. */
void body_write(bool chunked, const void *data, size_t size, bool last, struct buffer *out);
