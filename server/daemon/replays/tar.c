#include "server/daemon/replays/tar.h"

#include "common/clock.h"
#include "common/file.h"
#include "common/text.h"

#include <assert.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <tar.h>

#define BLOCK 512

/* Numbers are in octal. */
struct header {
    char name[100], mode[8], owner[8], group[8], size[12], time[12], sum[8], type, link[100];
    char magic[TMAGLEN], version[TVERSLEN], unused[247];
};

static_assert(sizeof(struct header) == BLOCK, "a header is one block");

static void put_octal(char *field, size_t size, uint64_t value)
{
    field[--size] = '\0';
    for (; size; value /= 8)
        field[--size] = (char)('0' + value % 8);
}

static bool write_header(int tar, const char *name, uint64_t size)
{
    struct header header = {.mode = "0000600",
                            .owner = "0000000",
                            .group = "0000000",
                            .type = REGTYPE,
                            .magic = TMAGIC,
                            .version = {'0', '0'}};
    text_copy(header.name, sizeof(header.name), name);
    put_octal(header.size, sizeof(header.size), size);
    put_octal(header.time, sizeof(header.time), (uint64_t)clock_wall_ms() / 1000);
    memset(header.sum, ' ', sizeof(header.sum));
    uint64_t sum = 0;
    for (size_t i = 0; i < BLOCK; i++)
        sum += ((const uint8_t *)&header)[i];
    put_octal(header.sum, sizeof(header.sum) - 1, sum);
    return file_write_all(tar, &header, BLOCK);
}

static bool write_padding(int tar, uint64_t size)
{
    return file_write_all(tar, (char[BLOCK]){0}, -size % BLOCK);
}

bool tar_add_file(int tar, const char *name, int source, struct error *err)
{
    struct stat file;
    bool written = fstat(source, &file) == 0 && write_header(tar, name, (uint64_t)file.st_size);
    for (off_t at = 0; written && at < file.st_size;)
        written = sendfile(tar, source, &at, (size_t)(file.st_size - at)) > 0;
    return (written && write_padding(tar, (uint64_t)file.st_size)) ||
           error_errno(err, "cannot write the export");
}

bool tar_add_bytes(int tar, const char *name, const void *data, size_t size, struct error *err)
{
    return (write_header(tar, name, size) && file_write_all(tar, data, size) &&
            write_padding(tar, size)) ||
           error_errno(err, "cannot write the export");
}

bool tar_end(int tar, struct error *err)
{
    return file_write_all(tar, (char[2 * BLOCK]){0}, (size_t)2 * BLOCK) ||
           error_errno(err, "cannot write the export");
}
