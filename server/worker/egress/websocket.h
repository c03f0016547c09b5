/* Follows the frames of one direction of a WebSocket (RFC 6455, section 5.2), so that their
 * payloads can be searched. A zeroed reader is at the start of a frame. No I/O happens here. */
#pragma once

#include "common/buffer.h"

struct websocket_reader {
    uint64_t remaining; /* of the payload; 0 between frames */
    uint32_t key;       /* a client's masking key, rotated so that its top byte applies next */
};

/* Moves the next frame's header from `input` to `out`, if one is due. False if it is not whole. */
bool websocket_pass_header(struct websocket_reader *reader, struct buffer *input,
                           struct buffer *out);
/* Replaces `payload` with the frame's next bytes, unmasked, and leaves them in `input`. */
void websocket_peek_payload(struct websocket_reader *reader, const struct buffer *input,
                            struct buffer *payload);
