#include "server/worker/egress/http_io.h"

#include "server/worker/egress/http2_message.h"

#include <string.h>

enum parse_status http_io_read_head(struct transport *from, struct http_message *message,
                                    struct error *err)
{
    return from->http2 ? http2_read_head(from, message, err)
                       : http_message_read_head(message, &from->input, err);
}

enum parse_status http_io_read_body(struct transport *from, struct http_message *message,
                                    struct buffer *out, struct error *err)
{
    return from->http2 ? http2_read_body(from, message, out, err)
                       : http_message_read_body(message, &from->input, from->ended && !from->failed,
                                                out, err);
}

void http_io_write_continue(struct transport *to)
{
    static const char CONTINUE[] = "HTTP/1.1 100 Continue\r\n\r\n";
    if (to->http2)
        http2_write_continue(to);
    else
        transport_write(to, CONTINUE, strlen(CONTINUE));
}

void http_io_write_response(struct transport *to, const struct http_message *response,
                            enum http_framing framing, bool closing)
{
    if (to->http2)
        return http2_write_response(to, response, framing, response->is_bodiless);
    AUTO_BUFFER struct buffer head = {0};
    buffer_printf(&head, "HTTP/1.1 %03u %s\r\n", response->status,
                  response->reason ? response->reason : "");
    http_message_write_headers(response, framing, &head);
    buffer_append_text(&head, closing ? "Connection: close\r\n\r\n" : "\r\n");
    transport_drain(to, &head);
}

void http_io_write_body(struct transport *to, enum http_framing framing, const struct buffer *piece,
                        bool last, const struct http_message *trailers)
{
    if (to->http2) {
        transport_write(to, piece->data, piece->length);
        if (last)
            http2_write_end(to, trailers);
        return;
    }
    AUTO_BUFFER struct buffer framed = {0};
    http_message_write_body(framing, piece, last && !trailers, &framed);
    if (last && trailers && framing == HTTP_FRAMING_CHUNKED) {
        buffer_append_text(&framed, "0\r\n");
        http_message_write_headers(trailers, HTTP_FRAMING_NONE, &framed);
        buffer_append_text(&framed, "\r\n");
    }
    transport_drain(to, &framed);
}
