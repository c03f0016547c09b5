/* What http2.c and http2_message.c share. A stream lives until its owner has freed its transport
 * and nothing is left to send. */
#pragma once

#include "common/list.h"
#include "server/worker/egress/http2.h"
#include "server/worker/egress/http_message.h"

struct http2_stream {
    struct transport transport;
    TAILQ_ENTRY(http2_stream) link;
    struct http2 *http2;
    int32_t id;

    /* These two have only headers, as they came, and the head's include the pseudo-headers. */
    struct http_message head, trailers;
    size_t block_size; /* of the header block that is arriving, as RFC 9113 counts it */
    bool has_head;
    bool finished; /* the peer has sent all of its message */
    uint64_t body_read;
    struct http_message trailers_to_send;
    bool is_websocket;
    char *websocket_key; /* of the request that was sent */

    size_t uncredited; /* bytes that were received and not yet given back to the window */
    bool wide;
    bool changed, delivered, released;
    bool sent_end, closed;
    uint32_t reset_code;
};

/* These queue a head, given as headers that start with the pseudo-headers. With `last`, no body
 * follows. */
void http2_submit_interim(struct http2_stream *stream, const struct http_message *fields);
void http2_submit_head(struct http2_stream *stream, const struct http_message *fields, bool last);
