#include "server/protocol/profile_file.h"

#include "common/crypto_file.h"
#include "common/limits.h"
#include "common/reader.h"
#include "common/text.h"
#include "server/protocol/token.h"

#include <sys/stat.h>
#include <unistd.h>

#define SEAL_VERSION 1
#define HEADER_MAX (2 + NAME_SIZE)
#define PIECE_SIZE (64 * KIB)

struct profile_file {
    int fd;
    struct crypto_file cipher;
    char session[NAME_SIZE];
    size_t header_size;
    uint64_t size, limit;
};

static struct profile_file *profile_file_new(int fd)
{
    struct profile_file *file = NEW(struct profile_file);
    file->fd = fd;
    return file;
}

void profile_file_free(struct profile_file *file)
{
    if (!file)
        return;
    fd_close(&file->fd);
    crypto_file_free(&file->cipher);
    free(file);
}

static bool unwritable(struct error *err)
{
    return error_errno(err, "cannot write its file");
}

struct profile_file *profile_file_create(int fd, const char *session,
                                         const uint8_t key[PROFILE_KEY_SIZE], uint64_t limit,
                                         struct error *err)
{
    AUTO_PROFILE_FILE struct profile_file *file = profile_file_new(fd);
    AUTO_BUFFER struct buffer header = {0};
    file->limit = MIN(limit, LIMIT_PROFILE);
    text_copy(file->session, sizeof(file->session), session);
    buffer_put_u8(&header, SEAL_VERSION);
    buffer_put_u8(&header, (uint8_t)strlen(file->session));
    buffer_append_text(&header, file->session);
    if (fd >= 0 && crypto_file_create(&file->cipher, fd, key, &header))
        return STEAL(file);
    unwritable(err);
    return NULL;
}

bool profile_file_write(struct profile_file *file, const void *data, size_t size, struct error *err)
{
    if (size > file->limit - file->size)
        return error_set(err, ERROR_TOO_LARGE, "it is over %d bytes (limit profile_bytes)",
                         (int)file->limit);
    file->size += size;
    return crypto_file_write(&file->cipher, data, size) || unwritable(err);
}

bool profile_file_finish(struct profile_file *file, struct error *err)
{
    return crypto_file_finish(&file->cipher) || unwritable(err);
}

static bool damaged(struct error *err)
{
    return error_set(err, ERROR_INTERNAL, "its file is damaged, or does not open with secrets.key");
}

static bool read_header(struct profile_file *file, struct error *err)
{
    struct stat status;
    uint8_t header[HEADER_MAX];
    if (fstat(file->fd, &status) != 0 || !S_ISREG(status.st_mode))
        return damaged(err);
    ssize_t got = read(file->fd, header, sizeof(header));
    if (got < 0)
        return error_errno(err, "cannot read its file");

    struct reader reader = reader_of(header, (size_t)got);
    if (reader_u8(&reader) > SEAL_VERSION)
        return error_set(err, ERROR_UNSUPPORTED, "its file is from a newer Deskbox");
    reader_text(&reader, reader_u8(&reader), file->session, sizeof(file->session));
    file->header_size = (size_t)got - reader.remaining;
    return !reader.failed || damaged(err);
}

struct profile_file *profile_file_open(int fd, struct error *err)
{
    AUTO_PROFILE_FILE struct profile_file *file = profile_file_new(fd);
    return read_header(file, err) ? STEAL(file) : NULL;
}

bool profile_file_unlock(struct profile_file *file, const uint8_t key[PROFILE_KEY_SIZE],
                         struct error *err)
{
    if (!crypto_file_open(&file->cipher, file->fd, key, file->header_size))
        return damaged(err);
    file->size = file->cipher.unread;
    return file->size <= LIMIT_PROFILE || damaged(err);
}

bool profile_file_read(struct profile_file *file, struct buffer *piece, struct error *err)
{
    size_t size = MIN(file->cipher.unread, PIECE_SIZE);
    buffer_clear(piece);
    if (size == 0)
        return crypto_file_verify(&file->cipher) || damaged(err);
    if (!crypto_file_read(&file->cipher, buffer_reserve(piece, size), size))
        return damaged(err);
    piece->length = size;
    return true;
}

const char *profile_file_session(const struct profile_file *file)
{
    return file->session;
}

uint64_t profile_file_size(const struct profile_file *file)
{
    return file->size;
}
