/* Ed25519 keys and signatures, from OpenSSL. Public keys are plain values; a private key is an
 * EVP_PKEY that its holder frees. */
#pragma once

#include "common/buffer.h"
#include "common/error.h"

#include <openssl/evp.h>

#define SIGNING_KEY_SIZE 32
#define SIGNATURE_SIZE 64

struct public_key {
    uint8_t bytes[SIGNING_KEY_SIZE];
};

/* The first eight bytes of the key in hexadecimal: a name for people, never a proof. */
struct key_id {
    char text[17];
};

struct key_hex {
    char text[2 * SIGNING_KEY_SIZE + 1];
};

/* The server keys that a reader trusts. A zeroed set is empty. */
struct key_set {
    struct public_key *keys;
    size_t count;
};

DEFINE_CLEANUP(EVP_PKEY, EVP_PKEY_free)
#define AUTO_KEY CLEANUP(EVP_PKEY_free_cleanup)
#define AUTO_KEY_SET CLEANUP(key_set_free)

EVP_PKEY *signing_generate(void);
struct public_key signing_public(const EVP_PKEY *key);
struct key_hex signing_export(const EVP_PKEY *key);
/* NULL unless `hex` is what signing_export() gives. */
EVP_PKEY *signing_import(const char *hex);

void signing_sign(EVP_PKEY *key, const struct buffer *message, uint8_t signature[SIGNATURE_SIZE]);
bool signing_check(const struct public_key *key, const struct buffer *message,
                   const uint8_t signature[SIGNATURE_SIZE]);

bool public_key_equal(const struct public_key *a, const struct public_key *b);
struct key_id public_key_id(const struct public_key *key);
struct key_hex public_key_hex(const struct public_key *key);
void public_key_write_pem(const struct public_key *key, struct buffer *out);

bool key_set_has(const struct key_set *set, const struct public_key *key);
/* Does nothing if the key is there. */
void key_set_add(struct key_set *set, const struct public_key *key);
/* Adds every key of a PEM text, which must hold at least one. */
bool key_set_add_pem(struct key_set *set, const struct buffer *pem, struct error *err);
void key_set_free(struct key_set *set);
