/* Randomness from the kernel; SHA-256, AES-GCM, base64 and PEM from OpenSSL. The guest agent does
 * not use this file. */
#pragma once

#include "common/buffer.h"
#include "common/error.h"

#include <openssl/evp.h>

#define SHA256_SIZE 32
#define CRYPTO_KEY_SIZE 32
#define GCM_NONCE_SIZE 12
#define GCM_TAG_SIZE 16

struct sha256_hex {
    char text[2 * SHA256_SIZE + 1];
};

void crypto_random(void *bytes, size_t size);
/* Fills `text` with capacity - 1 random characters of [a-z2-7], five bits each. */
void crypto_random_name(char *text, size_t capacity);

void crypto_sha256_bytes(const void *data, size_t size, uint8_t digest[SHA256_SIZE]);
struct sha256_hex crypto_sha256(const void *data, size_t size);
/* For data that comes in pieces: start, EVP_DigestUpdate() each, finish, EVP_MD_CTX_free(). */
EVP_MD_CTX *crypto_sha256_start(void);
struct sha256_hex crypto_sha256_finish(EVP_MD_CTX *hash);

/* HMAC-SHA-256. */
void crypto_hmac_bytes(const void *key, size_t key_size, const void *data, size_t size,
                       uint8_t mac[SHA256_SIZE]);
struct sha256_hex crypto_hmac(const void *key, size_t key_size, const char *text);

/* How a value is sealed with AES-256-GCM. The sealed form is a JSON string: the base64 of the
 * version byte, a random nonce, the tag and the ciphertext. */
struct crypto_seal {
    uint8_t version;
    const uint8_t *key; /* CRYPTO_KEY_SIZE bytes */
    const char *label;  /* the associated data */
    /* For a key that seals more messages than GCM allows with random nonces. The nonce then has 24
     * bytes, and each message is encrypted under the HMAC of its nonce. */
    bool key_per_message;
};

/* Overwrites `text` with its ciphertext. Returns NULL if OpenSSL fails. */
json_t *crypto_seal(const struct crypto_seal *seal, struct buffer *text);
/* Fills the empty buffer `text`. Fails unless `sealed` was made with the same `seal`. */
bool crypto_unseal(const struct crypto_seal *seal, const json_t *sealed, struct buffer *text);
/* The version byte of a sealed value, or 0 if it has none. */
uint8_t crypto_sealed_version(const json_t *sealed);

void crypto_base64_encode(struct buffer *out, const void *data, size_t size);
bool crypto_base64_decode(struct buffer *out, const char *text, size_t length);

/* Reads a text file, and fails unless it has at least one PEM certificate and all of them parse. */
bool crypto_read_certificates(const char *path, struct buffer *out, struct error *err);
