/* The frames of a WebSocket, on the server's side. No I/O happens here. */
#pragma once

#include "common/buffer.h"

#define WEBSOCKET_ACCEPT_SALT "258EAFA5-E914-47DA-95CA-C5AB0DC85B11"

enum websocket_opcode {
    WEBSOCKET_CONTINUATION = 0,
    WEBSOCKET_TEXT = 1,
    WEBSOCKET_BINARY = 2,
    WEBSOCKET_CLOSE = 8, /* this and the later ones are control frames */
    WEBSOCKET_PING = 9,
    WEBSOCKET_PONG = 10,
};

void websocket_write_frame(struct buffer *out, enum websocket_opcode opcode, bool final,
                           const void *data, size_t size);

/* A frame that is being read. It is zeroed at first. */
struct websocket_frame {
    enum websocket_opcode opcode;
    bool final;
    uint64_t remaining;
    uint32_t mask;
};

/* Moves as much of one frame's payload as has come from `input` to `payload`, unmasked. False if
 * more input is needed first. The frame is whole once nothing of it remains. */
bool websocket_read(struct websocket_frame *frame, struct buffer *input, struct buffer *payload);
