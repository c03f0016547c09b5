/* TLS for sandboxes' host names under .localhost, since programs written for E2B put https://
 * before them. The certificate signs itself, is for those names alone and is no authority, so to
 * trust it is to trust the server with nothing else. */
#pragma once

#include "common/error.h"

#include <openssl/ssl.h>

/* Makes the certificate if the folder has none that lasts another month. */
SSL_CTX *local_tls_open(const char *data_dir, struct error *err);
