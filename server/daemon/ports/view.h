/* The live view at a sandbox's host name: its page's files, its state and its WebSocket. The page
 * holds no token and has nothing that acts on the session, so any site may frame it. No I/O happens
 * here. */
#pragma once

#include "common/websocket.h"
#include "server/daemon/ports/visit.h"
#include "server/protocol/session_record.h"

#define VIEW_PAGE "vnc.html"

/* The name of the console's file that is asked for, to be freed; it is empty if the view has no use
 * for that. NULL for the state and the socket, which need the password. */
char *view_file_name(const struct visit *visit);
/* From the query, as a string, which is empty if there is none. */
json_t *view_password(const struct visit *visit);
void view_add_headers(struct head *out, const char *type);
/* As much of a session as its picture needs. It names nobody. */
void view_write_state(const struct session_record *record, struct buffer *out);

/* Adds the headers of the 101. */
bool view_accept_socket(const struct visit *visit, struct head *out, struct error *err);
/* Consumes `input`. What the client sends goes to `bytes`, and the answers to its pings to
 * `output`. Fails when the socket is to close. */
bool view_read_frames(struct websocket_frame *frame, struct buffer *input, struct buffer *bytes,
                      struct buffer *output, struct error *err);
/* With 4000 plus the HTTP status, as the API's sockets do. */
void view_write_close(struct buffer *output, const struct error *err);
