/* A file that is encrypted as one AES-256-GCM message: the caller's header, a nonce, the ciphertext
 * and the tag. The header and the nonce are its associated data. Everything here blocks, and a
 * failure to write leaves errno set. The guest agent does not use this file. */
#pragma once

#include "common/crypto.h"

/* Embed this in a struct that also owns the descriptor. A zeroed one may be freed. */
struct crypto_file {
    int fd;
    EVP_CIPHER_CTX *cipher;
    uint64_t unread; /* bytes of ciphertext left to read */
};

void crypto_file_free(struct crypto_file *file);

/* Writes the header and a new nonce to an empty file. */
bool crypto_file_create(struct crypto_file *file, int fd, const uint8_t key[CRYPTO_KEY_SIZE],
                        const struct buffer *header);
bool crypto_file_write(struct crypto_file *file, const void *data, size_t size);
/* Writes the tag. */
bool crypto_file_finish(struct crypto_file *file);

/* The caller has read and checked the file's first `header_size` bytes. */
bool crypto_file_open(struct crypto_file *file, int fd, const uint8_t key[CRYPTO_KEY_SIZE],
                      size_t header_size);
/* Reads exactly `size` bytes. They may be forged until crypto_file_verify() has succeeded. */
bool crypto_file_read(struct crypto_file *file, void *data, size_t size);
/* Checks the tag, once everything has been read. */
bool crypto_file_verify(struct crypto_file *file);

/* Adds to the associated data something that is kept elsewhere. Call it before the first read or
 * write. */
bool crypto_file_associate(struct crypto_file *file, const void *data, size_t size);
