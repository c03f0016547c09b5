#include "server/worker/egress/alpn.h"

#include <nghttp2/nghttp2.h>
#include <string.h>

static int on_offer(SSL *tls, const uint8_t **chosen, uint8_t *length, const uint8_t *offer,
                    unsigned size, void *unused)
{
    return nghttp2_select_next_protocol((uint8_t **)chosen, length, offer, size) < 0
               ? SSL_TLSEXT_ERR_NOACK
               : SSL_TLSEXT_ERR_OK;
}

void alpn_accept_both(SSL_CTX *tls)
{
    SSL_CTX_set_alpn_select_cb(tls, on_offer, NULL);
}

bool alpn_offer_both(SSL *tls)
{
    static const uint8_t BOTH[] = "\2h2\10http/1.1";
    return SSL_set_alpn_protos(tls, BOTH, sizeof(BOTH) - 1) == 0;
}

bool alpn_chose_http2(const SSL *tls)
{
    const uint8_t *chosen;
    unsigned length;
    SSL_get0_alpn_selected(tls, &chosen, &length);
    return length == 2 && memcmp(chosen, "h2", 2) == 0;
}

enum parse_status alpn_find_preface(const struct buffer *input)
{
    size_t size = MIN(input->length, NGHTTP2_CLIENT_MAGIC_LEN);
    if (size == 0 || memcmp(input->data, NGHTTP2_CLIENT_MAGIC, size) != 0)
        return PARSE_ERROR;
    return size == NGHTTP2_CLIENT_MAGIC_LEN ? PARSE_DONE : PARSE_NEED_MORE;
}
