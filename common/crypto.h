/* Randomness from the kernel; SHA-256, AES-GCM, base64 and PEM from OpenSSL. The guest agent does
 * not use this file. */
#pragma once

#include "common/buffer.h"
#include "common/error.h"

#include <openssl/evp.h>

#define SHA256_SIZE 32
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

/* AES-256-GCM, with `label` as the associated data. Encrypts or decrypts `text` in place, and
 * writes or checks `tag`. */
bool crypto_gcm(bool encrypt, const uint8_t *key, const uint8_t nonce[GCM_NONCE_SIZE],
                const char *label, uint8_t tag[GCM_TAG_SIZE], struct buffer *text);

void crypto_base64_encode(struct buffer *out, const void *data, size_t size);
bool crypto_base64_decode(struct buffer *out, const char *text, size_t length);

/* The text of a file that a person saved, with one or more PEM certificates that are all sound. */
bool crypto_read_certificates(const char *path, struct buffer *out, struct error *err);
