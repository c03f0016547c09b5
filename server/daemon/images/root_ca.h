/* The installation's root CA. Templates are built to trust it, so it is kept in their cache. */
#pragma once

#include "server/protocol/authority.h"

/* Loads `folder`/egress-ca.pem, and creates that file (0600) the first time. */
struct authority *root_ca_open(const char *folder, struct error *err);
/* A new intermediate's certificate and private key, as PEM to be freed. */
char *root_ca_issue(const struct authority *root, const char *session, int64_t lifetime_s,
                    struct error *err);
