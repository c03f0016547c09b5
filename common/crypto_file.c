#include "common/crypto_file.h"

#include "common/file.h"

#include <sys/stat.h>
#include <unistd.h>

void crypto_file_free(struct crypto_file *file)
{
    EVP_CIPHER_CTX_free(STEAL(file->cipher));
}

bool crypto_file_associate(struct crypto_file *file, const void *data, size_t size)
{
    int done;
    return EVP_CipherUpdate(file->cipher, NULL, &done, data, (int)size);
}

/* `start` is the header and the nonce. */
static bool begin(struct crypto_file *file, bool encrypt, const uint8_t *key,
                  const struct buffer *start)
{
    file->cipher = EVP_CIPHER_CTX_new();
    return EVP_CipherInit_ex(file->cipher, EVP_aes_256_gcm(), NULL, key,
                             start->data + start->length - GCM_NONCE_SIZE, encrypt) &&
           crypto_file_associate(file, start->data, start->length);
}

bool crypto_file_create(struct crypto_file *file, int fd, const uint8_t key[CRYPTO_KEY_SIZE],
                        const struct buffer *header)
{
    AUTO_BUFFER struct buffer start = {0};
    buffer_append(&start, header->data, header->length);
    crypto_random(buffer_reserve(&start, GCM_NONCE_SIZE), GCM_NONCE_SIZE);
    start.length += GCM_NONCE_SIZE;
    *file = (struct crypto_file){fd};
    return begin(file, true, key, &start) && file_write_all(fd, start.data, start.length);
}

bool crypto_file_write(struct crypto_file *file, const void *data, size_t size)
{
    AUTO_FREE uint8_t *encrypted = xmalloc(size + 1);
    int done;
    return EVP_CipherUpdate(file->cipher, encrypted, &done, data, (int)size) &&
           file_write_all(file->fd, encrypted, size);
}

bool crypto_file_finish(struct crypto_file *file)
{
    uint8_t tag[GCM_TAG_SIZE];
    int done;
    return EVP_CipherFinal_ex(file->cipher, tag, &done) &&
           EVP_CIPHER_CTX_ctrl(file->cipher, EVP_CTRL_GCM_GET_TAG, GCM_TAG_SIZE, tag) &&
           file_write_all(file->fd, tag, sizeof(tag));
}

bool crypto_file_open(struct crypto_file *file, int fd, const uint8_t key[CRYPTO_KEY_SIZE],
                      size_t header_size)
{
    struct stat status;
    size_t size = header_size + GCM_NONCE_SIZE;
    AUTO_BUFFER struct buffer start = {0};
    if (fstat(fd, &status) < 0 || (uint64_t)status.st_size < size + GCM_TAG_SIZE ||
        lseek(fd, 0, SEEK_SET) < 0 || read(fd, buffer_reserve(&start, size), size) != (ssize_t)size)
        return false;
    start.length = size;
    *file = (struct crypto_file){fd, .unread = (uint64_t)status.st_size - size - GCM_TAG_SIZE};
    return begin(file, false, key, &start);
}

bool crypto_file_read(struct crypto_file *file, void *data, size_t size)
{
    int done;
    if (size > file->unread || read(file->fd, data, size) != (ssize_t)size)
        return false;
    file->unread -= size;
    return EVP_CipherUpdate(file->cipher, data, &done, data, (int)size);
}

bool crypto_file_verify(struct crypto_file *file)
{
    uint8_t tag[GCM_TAG_SIZE];
    int done;
    return file->unread == 0 && read(file->fd, tag, sizeof(tag)) == sizeof(tag) &&
           EVP_CIPHER_CTX_ctrl(file->cipher, EVP_CTRL_GCM_SET_TAG, GCM_TAG_SIZE, tag) &&
           EVP_CipherFinal_ex(file->cipher, tag, &done);
}
