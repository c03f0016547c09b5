/* Translates between an HTTP/2 stream and `struct http_message`, so that the rest of the proxy
 * knows one kind of message. A head is spelt out as HTTP/1.1 and read by that parser, so both
 * versions pass the same checks. An extended CONNECT (RFC 8441) reads as a WebSocket upgrade, and
 * the other way round. No I/O happens here. */
#pragma once

#include "server/worker/egress/http_message.h"
#include "server/worker/egress/transport.h"

/* As http_message_read_head() and http_message_read_body(). */
enum parse_status http2_read_head(struct transport *stream, struct http_message *message,
                                  struct error *err);
enum parse_status http2_read_body(struct transport *stream, struct http_message *message,
                                  struct buffer *out, struct error *err);

/* The headers that concern one connection must have been removed. With `last`, no body follows. */
void http2_write_request(struct transport *stream, const struct http_message *request, bool secure,
                         const char *authority, const char *target, bool last);
void http2_write_response(struct transport *stream, const struct http_message *response,
                          enum http_framing framing, bool last);
void http2_write_continue(struct transport *stream);
/* Ends the body. `trailers` may be NULL. */
void http2_write_end(struct transport *stream, const struct http_message *trailers);
