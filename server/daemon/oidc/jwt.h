/* Checks a signed JSON Web Token against a provider's public keys. libjose checks the signature.
 * It does no I/O, and any thread may call it. */
#pragma once

#include "common/json.h"

struct jwt_expected {
    const json_t *keys; /* an array of JSON Web Keys */
    const char *issuer, *audience;
    int64_t now_s;
};

/* Gives the token's claims, which have a `sub` and an `exp`. Fails with ERROR_NOT_FOUND if it names
 * a key that is not among the keys, and otherwise with ERROR_UNAUTHORIZED. */
json_t *jwt_verify(const char *text, const struct jwt_expected *expected, struct error *err);
