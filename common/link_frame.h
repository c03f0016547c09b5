/* The frames of a link, as bytes. docs/link.md describes the format. No I/O happens here. */
#pragma once

#include "common/buffer.h"
#include "common/error.h"
#include "common/reader.h"

#define LINK_HEADER_SIZE ((size_t)12)
#define LINK_DATA_MAX ((size_t)64 * 1024)
#define LINK_JSON_MAX ((size_t)4 * 1024 * 1024)

enum link_frame_type {
    LINK_OPEN = 1, /* JSON: the stream's head */
    LINK_DATA,     /* bytes */
    LINK_LAST,     /* bytes that end a message */
    LINK_CREDIT,   /* u32: that many more bytes may be sent */
    LINK_END,      /* the sender will write no more */
    LINK_CLOSE,    /* JSON: the result */
    LINK_FAIL,     /* JSON: the error */
    /* These are about the whole link, and name stream 0. */
    LINK_HOLD,    /* the sender sends no more frames; the answerer replies with the same */
    LINK_PROCEED, /* the hold is over */
    LINK_REDIAL,  /* the link that was held is over, and what follows belongs to a new one */
};

struct link_frame {
    enum link_frame_type type;
    uint32_t stream;
    const uint8_t *payload;
    size_t size;
};

/* Parses the frame at the start of `data`; it takes LINK_HEADER_SIZE + frame->size bytes. A bad
 * header is reported without waiting for its payload. */
enum parse_status link_frame_parse(const uint8_t *data, size_t size, struct link_frame *frame,
                                   struct error *err);
void link_frame_write(struct buffer *out, const struct link_frame *frame);
