/* How the two ends of a connection agree on HTTP/2: by ALPN in TLS, and by the client's preface. */
#pragma once

#include "common/buffer.h"
#include "common/reader.h"

#include <openssl/ssl.h>

/* A server prefers HTTP/2. A client offers both versions, and then learns which was chosen. */
void alpn_accept_both(SSL_CTX *tls);
bool alpn_offer_both(SSL *tls);
bool alpn_chose_http2(const SSL *tls);

/* Whether a client's first bytes are HTTP/2's preface. PARSE_ERROR means that they are not. */
enum parse_status alpn_find_preface(const struct buffer *input);
