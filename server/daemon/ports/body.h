/* The framing of an HTTP/1 body: taken off a client's request, and put on anew in both directions,
 * so that the two ends cannot disagree about where a message stops. No I/O happens here. */
#pragma once

#include "server/daemon/ports/head.h"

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

/* From a head's framing, which must not be ambiguous. With none, the body is done already. */
bool body_expect(struct body *body, const struct head *head, struct error *err);
/* Moves what it can from `input` to `out`, without its framing. Trailers are dropped. */
enum parse_status body_read(struct body *body, struct buffer *input, struct buffer *out,
                            struct error *err);

/* Adds the header that announces the body's framing, before any of it has been read. */
void body_announce(const struct body *body, struct head *head);
/* Appends a piece of a body, which `last` ends. */
void body_write(bool chunked, const void *data, size_t size, bool last, struct buffer *out);
