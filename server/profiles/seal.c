#include "server/profiles/seal.h"

#include "common/crypto.h"
#include "common/file.h"
#include "common/limits.h"
#include "common/reader.h"
#include "common/text.h"

#include <sys/stat.h>
#include <unistd.h>

#define SEAL_VERSION 1
#define HEADER_MAX (2 + NAME_SIZE + GCM_NONCE_SIZE)
#define PIECE_SIZE (64 * KIB)

struct seal {
    int fd;
    EVP_CIPHER_CTX *cipher;
    char session[NAME_SIZE];
    uint64_t size, limit, unread;
};

static struct seal *seal_new(int fd)
{
    struct seal *seal = NEW(struct seal);
    seal->fd = fd;
    seal->cipher = EVP_CIPHER_CTX_new();
    return seal;
}

void seal_free(struct seal *seal)
{
    if (!seal)
        return;
    fd_close(&seal->fd);
    EVP_CIPHER_CTX_free(seal->cipher);
    free(seal);
}

/* The header ends with the nonce, and is authenticated whole. */
static bool seal_begin(struct seal *seal, bool encrypt, const uint8_t *key, const uint8_t *header,
                       size_t size)
{
    int done;
    return EVP_CipherInit_ex(seal->cipher, EVP_aes_256_gcm(), NULL, key,
                             header + size - GCM_NONCE_SIZE, encrypt) &&
           EVP_CipherUpdate(seal->cipher, NULL, &done, header, (int)size);
}

static bool unwritable(struct error *err)
{
    return error_errno(err, "cannot write its file");
}

struct seal *seal_create(int fd, const char *session, const uint8_t key[VAULT_KEY_SIZE],
                         uint64_t limit, struct error *err)
{
    AUTO_SEAL struct seal *seal = seal_new(fd);
    AUTO_BUFFER struct buffer header = {0};
    seal->limit = MIN(limit, LIMIT_PROFILE);
    text_copy(seal->session, sizeof(seal->session), session);
    buffer_put_u8(&header, SEAL_VERSION);
    buffer_put_u8(&header, (uint8_t)strlen(seal->session));
    buffer_append_text(&header, seal->session);
    crypto_random(buffer_reserve(&header, GCM_NONCE_SIZE), GCM_NONCE_SIZE);
    header.length += GCM_NONCE_SIZE;
    if (fd >= 0 && seal_begin(seal, true, key, header.data, header.length) &&
        file_write_all(fd, header.data, header.length))
        return STEAL(seal);
    unwritable(err);
    return NULL;
}

bool seal_write(struct seal *seal, const void *data, size_t size, struct error *err)
{
    if (size > seal->limit - seal->size)
        return error_set(err, ERROR_TOO_LARGE, "it is over %d bytes (limit profile_bytes)",
                         (int)seal->limit);
    seal->size += size;
    AUTO_FREE uint8_t *sealed = xmalloc(size + 1);
    int done;
    return (EVP_CipherUpdate(seal->cipher, sealed, &done, data, (int)size) &&
            file_write_all(seal->fd, sealed, size)) ||
           unwritable(err);
}

bool seal_finish(struct seal *seal, struct error *err)
{
    uint8_t tag[GCM_TAG_SIZE];
    int done;
    return (EVP_CipherFinal_ex(seal->cipher, tag, &done) &&
            EVP_CIPHER_CTX_ctrl(seal->cipher, EVP_CTRL_GCM_GET_TAG, GCM_TAG_SIZE, tag) &&
            file_write_all(seal->fd, tag, sizeof(tag))) ||
           unwritable(err);
}

void seal_key(const struct vault *vault, const char *project, const char *name, const char *session,
              uint8_t key[VAULT_KEY_SIZE])
{
    AUTO_FREE char *purpose = xasprintf("profile/%s/%s/%s", project, name, session);
    vault_derive(vault, purpose, key);
}

static bool damaged(struct error *err)
{
    return error_set(err, ERROR_INTERNAL, "its file is damaged, or does not open with secrets.key");
}

static bool read_header(struct seal *seal, const struct vault *vault, const char *project,
                        const char *name, struct error *err)
{
    struct stat status;
    uint8_t header[HEADER_MAX];
    if (fstat(seal->fd, &status) != 0 || !S_ISREG(status.st_mode))
        return damaged(err);
    ssize_t got = read(seal->fd, header, sizeof(header));
    if (got < 0)
        return error_errno(err, "cannot read its file");

    struct reader reader = reader_of(header, (size_t)got);
    if (reader_u8(&reader) > SEAL_VERSION)
        return error_set(err, ERROR_UNSUPPORTED, "its file is from a newer Deskbox");
    reader_text(&reader, reader_u8(&reader), seal->session, sizeof(seal->session));
    reader_bytes(&reader, GCM_NONCE_SIZE);
    size_t size = (size_t)got - reader.remaining;
    /* A file that is too short wraps around. */
    seal->size = seal->unread = (uint64_t)status.st_size - size - GCM_TAG_SIZE;
    if (reader.failed || seal->size > LIMIT_PROFILE)
        return damaged(err);

    uint8_t key[VAULT_KEY_SIZE];
    seal_key(vault, project, name, seal->session, key);
    return (seal_begin(seal, false, key, header, size) &&
            lseek(seal->fd, (off_t)size, SEEK_SET) >= 0) ||
           damaged(err);
}

struct seal *seal_open(int fd, const struct vault *vault, const char *project, const char *name,
                       struct error *err)
{
    AUTO_SEAL struct seal *seal = seal_new(fd);
    return read_header(seal, vault, project, name, err) ? STEAL(seal) : NULL;
}

bool seal_read(struct seal *seal, struct buffer *piece, struct error *err)
{
    size_t size = seal->unread ? MIN(seal->unread, PIECE_SIZE) : GCM_TAG_SIZE;
    buffer_clear(piece);
    uint8_t *data = buffer_reserve(piece, size);
    int done;
    if (read(seal->fd, data, size) != (ssize_t)size)
        return damaged(err);
    if (seal->unread == 0)
        return (EVP_CIPHER_CTX_ctrl(seal->cipher, EVP_CTRL_GCM_SET_TAG, GCM_TAG_SIZE, data) &&
                EVP_CipherFinal_ex(seal->cipher, data, &done)) ||
               damaged(err);
    seal->unread -= size;
    piece->length = size;
    return EVP_CipherUpdate(seal->cipher, data, &done, data, (int)size) || damaged(err);
}

const char *seal_session(const struct seal *seal)
{
    return seal->session;
}

uint64_t seal_size(const struct seal *seal)
{
    return seal->size;
}
