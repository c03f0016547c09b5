/* The server's signing key, and the public half of every key before it. Any thread may call. */
#pragma once

#include "recorder/format/signing.h"

#define KEYRING_FILE "keys.json"

struct keyring;

/* Reads the keys in `folder`, or makes the first. Borrows the descriptor. */
struct keyring *keyring_open(int folder, struct error *err);
/* Accepts NULL. */
void keyring_free(struct keyring *keyring);

/* The caller frees both. The set has other servers' keys and then this one's, oldest first, so it
 * ends with the signing key's. */
EVP_PKEY *keyring_signer(struct keyring *keyring);
struct key_set keyring_trusted(struct keyring *keyring);
struct key_set keyring_own(struct keyring *keyring);

/* From now on, trusts these keys of other servers too. */
bool keyring_adopt(struct keyring *keyring, const struct key_set *keys, struct error *err);
/* Replaces the signing key. The old private key is gone; its public half stays. */
bool keyring_rotate(struct keyring *keyring, EVP_PKEY *key, struct error *err);
