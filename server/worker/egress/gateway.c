#include "server/worker/egress/gateway.h"

#include "common/crypto.h"

void gateway_write_authorization(const struct upstream_proxy *gateway, struct buffer *out)
{
    if (!gateway->user)
        return;
    AUTO_FREE char *credentials = xasprintf("%s:%s", gateway->user, gateway->password);
    buffer_append_text(out, "Proxy-Authorization: Basic ");
    crypto_base64_encode(out, credentials, strlen(credentials));
    buffer_append_text(out, "\r\n");
}

void gateway_request_send(struct gateway_request *request, struct transport *transport,
                          const struct upstream_proxy *gateway, const struct endpoint *to)
{
    AUTO_BUFFER struct buffer out = {0};
    request->gateway = gateway;
    if (gateway->protocol == UPSTREAM_SOCKS5) {
        socks5_start(&request->socks, gateway, to, &out);
    } else {
        struct endpoint_text site = endpoint_format(to, 0);
        buffer_printf(&out, "CONNECT %s HTTP/1.1\r\nHost: %s\r\n", site.text, site.text);
        gateway_write_authorization(gateway, &out);
        buffer_append_text(&out, "\r\n");
        http_message_expect(&request->answer, "CONNECT");
    }
    transport_drain(transport, &out);
}

enum parse_status gateway_request_advance(struct gateway_request *request,
                                          struct transport *transport, struct error *err)
{
    if (request->gateway->protocol == UPSTREAM_SOCKS5) {
        AUTO_BUFFER struct buffer out = {0};
        enum parse_status status = socks5_advance(&request->socks, &transport->input, &out, err);
        transport_drain(transport, &out);
        return status;
    }
    enum parse_status status = http_message_read_head(&request->answer, &transport->input, err);
    unsigned code = request->answer.status;
    if (status == PARSE_ERROR)
        error_set(err, ERROR_INTERNAL, "it does not speak HTTP; a SOCKS proxy needs socks5://");
    if (status != PARSE_DONE || code / 100 == 2)
        return status;
    bool credentials =
        code == HTTP_STATUS_PROXY_AUTHENTICATION_REQUIRED || code == HTTP_STATUS_UNAUTHORIZED;
    error_set(err, ERROR_INTERNAL, "it answered %u%s", code,
              !credentials             ? ""
              : request->gateway->user ? ", and so refused the user name and password"
                                       : ", and so wants a user name and password");
    return PARSE_ERROR;
}

void gateway_request_free(struct gateway_request *request)
{
    http_message_free(&request->answer);
}
