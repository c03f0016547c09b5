/* The server's side of a WebSocket's handshake, for a browser. No I/O happens here. */
#pragma once

#include "common/websocket.h"

struct websocket_request {
    char *path, *origin, *key;
};

/* Takes a request's head, with its empty line. False if it lacks one of the three. */
bool websocket_request_read(struct websocket_request *request, const char *head);
void websocket_request_clear(struct websocket_request *request);
void websocket_write_acceptance(struct buffer *out, const struct websocket_request *request);
