#include "server/protocol/sealed_tar.h"

#include "common/crypto_file.h"
#include "common/limits.h"
#include "common/reader.h"
#include "common/text.h"
#include "server/protocol/token.h"

#include <inttypes.h>
#include <sys/stat.h>
#include <unistd.h>

#define SEAL_VERSION 1
#define HEADER_MAX (2 + NAME_SIZE)

struct sealed_tar {
    int fd;
    struct crypto_file cipher;
    char session[NAME_SIZE];
    size_t header_size;
    uint64_t size, limit;
    const char *limit_name;
};

static struct sealed_tar *sealed_tar_new(int fd)
{
    struct sealed_tar *file = NEW(struct sealed_tar);
    file->fd = fd;
    return file;
}

void sealed_tar_free(struct sealed_tar *file)
{
    if (!file)
        return;
    fd_close(&file->fd);
    crypto_file_free(&file->cipher);
    free(file);
}

static bool unwritable(struct error *err)
{
    return error_errno(err, "cannot write its file to the data folder's disk");
}

struct sealed_tar *sealed_tar_create(int fd, const char *session,
                                     const uint8_t key[SEALED_TAR_KEY_SIZE], uint64_t limit,
                                     const char *limit_name, struct error *err)
{
    AUTO_SEALED_TAR struct sealed_tar *file = sealed_tar_new(fd);
    AUTO_BUFFER struct buffer header = {0};
    file->limit = MIN(limit, LIMIT_VOLUME_MOST);
    file->limit_name = limit_name;
    text_copy(file->session, sizeof(file->session), session);
    buffer_put_u8(&header, SEAL_VERSION);
    buffer_put_u8(&header, (uint8_t)strlen(file->session));
    buffer_append_text(&header, file->session);
    if (fd >= 0 && crypto_file_create(&file->cipher, fd, key, &header))
        return STEAL(file);
    unwritable(err);
    return NULL;
}

bool sealed_tar_write(struct sealed_tar *file, const void *data, size_t size, struct error *err)
{
    if (size > file->limit - file->size)
        return error_set(err, ERROR_TOO_LARGE, "it is over %" PRIu64 " bytes (%s)", file->limit,
                         file->limit_name);
    file->size += size;
    return crypto_file_write(&file->cipher, data, size) || unwritable(err);
}

bool sealed_tar_finish(struct sealed_tar *file, struct error *err)
{
    return crypto_file_finish(&file->cipher) || unwritable(err);
}

static bool damaged(struct error *err)
{
    return error_set(err, ERROR_INTERNAL, "its file is damaged, or does not open with secrets.key");
}

static bool read_header(struct sealed_tar *file, struct error *err)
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

struct sealed_tar *sealed_tar_open(int fd, struct error *err)
{
    AUTO_SEALED_TAR struct sealed_tar *file = sealed_tar_new(fd);
    return read_header(file, err) ? STEAL(file) : NULL;
}

bool sealed_tar_unlock(struct sealed_tar *file, const uint8_t key[SEALED_TAR_KEY_SIZE],
                       struct error *err)
{
    if (!crypto_file_open(&file->cipher, file->fd, key, file->header_size))
        return damaged(err);
    file->size = file->cipher.unread;
    return file->size <= LIMIT_VOLUME_MOST || damaged(err);
}

bool sealed_tar_read(struct sealed_tar *file, struct buffer *piece, struct error *err)
{
    size_t size = MIN(file->cipher.unread, SEALED_TAR_PIECE);
    buffer_clear(piece);
    if (size == 0)
        return crypto_file_verify(&file->cipher) || damaged(err);
    if (!crypto_file_read(&file->cipher, buffer_reserve(piece, size), size))
        return damaged(err);
    piece->length = size;
    return true;
}

const char *sealed_tar_session(const struct sealed_tar *file)
{
    return file->session;
}

uint64_t sealed_tar_size(const struct sealed_tar *file)
{
    return file->size;
}
