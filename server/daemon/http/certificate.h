/* The server's own TLS certificate, which follows its files: a renewal needs no restart. */
#pragma once

#include "common/error.h"

#include <openssl/ssl.h>

/* Borrows the paths. */
struct certificate *certificate_open(const char *chain_path, const char *key_path,
                                     struct error *err);
void certificate_free(struct certificate *certificate);

/* Makes every handshake of `context` use it, and no TLS before 1.2. */
void certificate_serve(struct certificate *certificate, SSL_CTX *context);
/* Reads the files again if they have changed. If they are no good, the old pair stays in use. */
void certificate_review(struct certificate *certificate);
int64_t certificate_expiry_s(const struct certificate *certificate);
