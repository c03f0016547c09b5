#include "server/profiles/seal.h"

#include "common/crypto_file.h"
#include "common/limits.h"
#include "common/reader.h"
#include "common/text.h"

#include <sys/stat.h>
#include <unistd.h>

#define SEAL_VERSION 1
#define HEADER_MAX (2 + NAME_SIZE)
#define PIECE_SIZE (64 * KIB)

struct seal {
    int fd;
    struct crypto_file file;
    char session[NAME_SIZE];
    uint64_t size, limit;
};

static struct seal *seal_new(int fd)
{
    struct seal *seal = NEW(struct seal);
    seal->fd = fd;
    return seal;
}

void seal_free(struct seal *seal)
{
    if (!seal)
        return;
    fd_close(&seal->fd);
    crypto_file_free(&seal->file);
    free(seal);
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
    if (fd >= 0 && crypto_file_create(&seal->file, fd, key, &header))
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
    return crypto_file_write(&seal->file, data, size) || unwritable(err);
}

bool seal_finish(struct seal *seal, struct error *err)
{
    return crypto_file_finish(&seal->file) || unwritable(err);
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
    if (reader.failed)
        return damaged(err);

    uint8_t key[VAULT_KEY_SIZE];
    seal_key(vault, project, name, seal->session, key);
    if (!crypto_file_open(&seal->file, seal->fd, key, (size_t)got - reader.remaining))
        return damaged(err);
    seal->size = seal->file.unread;
    return seal->size <= LIMIT_PROFILE || damaged(err);
}

struct seal *seal_open(int fd, const struct vault *vault, const char *project, const char *name,
                       struct error *err)
{
    AUTO_SEAL struct seal *seal = seal_new(fd);
    return read_header(seal, vault, project, name, err) ? STEAL(seal) : NULL;
}

bool seal_read(struct seal *seal, struct buffer *piece, struct error *err)
{
    size_t size = MIN(seal->file.unread, PIECE_SIZE);
    buffer_clear(piece);
    if (size == 0)
        return crypto_file_verify(&seal->file) || damaged(err);
    if (!crypto_file_read(&seal->file, buffer_reserve(piece, size), size))
        return damaged(err);
    piece->length = size;
    return true;
}

const char *seal_session(const struct seal *seal)
{
    return seal->session;
}

uint64_t seal_size(const struct seal *seal)
{
    return seal->size;
}
