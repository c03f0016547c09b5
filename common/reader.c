#include "common/reader.h"

#include <string.h>

struct reader reader_of(const void *data, size_t size)
{
    /* An empty buffer has no storage, yet reading none of it must not look like a failure. */
    return (struct reader){.data = data ? data : "", .remaining = size};
}

const uint8_t *reader_bytes(struct reader *reader, size_t size)
{
    if (reader->failed || size > reader->remaining) {
        reader->failed = true;
        return NULL;
    }
    const uint8_t *bytes = reader->data;
    reader->data += size;
    reader->remaining -= size;
    return bytes;
}

static uint64_t read_integer(struct reader *reader, size_t size)
{
    const uint8_t *bytes = reader_bytes(reader, size);
    uint64_t value = 0;
    for (size_t i = 0; bytes && i < size; i++)
        value = value << 8 | bytes[i];
    return value;
}

uint8_t reader_u8(struct reader *reader)
{
    return (uint8_t)read_integer(reader, 1);
}

uint16_t reader_u16(struct reader *reader)
{
    return (uint16_t)read_integer(reader, 2);
}

uint32_t reader_u32(struct reader *reader)
{
    return (uint32_t)read_integer(reader, 4);
}

uint64_t reader_u64(struct reader *reader)
{
    return read_integer(reader, 8);
}

struct reader reader_slice(struct reader *reader, size_t size)
{
    const uint8_t *bytes = reader_bytes(reader, size);
    return bytes ? reader_of(bytes, size) : (struct reader){.failed = true};
}

bool reader_text(struct reader *reader, size_t size, char *text, size_t capacity)
{
    const uint8_t *bytes = reader_bytes(reader, size);
    if (!bytes || size >= capacity || memchr(bytes, '\0', size)) {
        reader->failed = true;
        return false;
    }
    memcpy(text, bytes, size);
    text[size] = '\0';
    return true;
}

bool reader_finished(const struct reader *reader)
{
    return !reader->failed && reader->remaining == 0;
}
