/* Reads and writes a message on a transport, whether that speaks HTTP/1 or is an HTTP/2 stream. */
#pragma once

#include "server/worker/egress/http_message.h"
#include "server/worker/egress/transport.h"

enum parse_status http_io_read_head(struct transport *from, struct http_message *message,
                                    struct error *err);
/* Appends the body bytes that have arrived. Once it is done, the message has its trailers. */
enum parse_status http_io_read_body(struct transport *from, struct http_message *message,
                                    struct buffer *out, struct error *err);

void http_io_write_continue(struct transport *to);
/* `closing` tells an HTTP/1 client that the connection ends after this response. */
void http_io_write_response(struct transport *to, const struct http_message *response,
                            enum http_framing framing, bool closing);
/* Writes a piece of a body. The `last` is followed by `trailers`, which may be NULL. */
void http_io_write_body(struct transport *to, enum http_framing framing, const struct buffer *piece,
                        bool last, const struct http_message *trailers);
