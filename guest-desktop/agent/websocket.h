/* The server's side of a WebSocket, for a browser. No I/O happens here. */
#pragma once

#include "common/buffer.h"

enum websocket_opcode {
    WEBSOCKET_CONTINUATION = 0,
    WEBSOCKET_TEXT = 1,
    WEBSOCKET_CLOSE = 8, /* this and the later ones are control frames */
};

struct websocket_request {
    char *path, *origin, *key;
};

/* Takes a request's head, with its empty line. False if it lacks one of the three. */
bool websocket_request_read(struct websocket_request *request, const char *head);
void websocket_request_clear(struct websocket_request *request);
void websocket_write_acceptance(struct buffer *out, const struct websocket_request *request);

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
