/* The one way to take untrusted binary input apart. A read past the end gives zero or NULL and
 * marks the reader as failed for good, so a parser reads a group of fields and checks once. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct reader {
    const uint8_t *data;
    size_t remaining;
    bool failed;
};

/* What an incremental parser makes of the bytes that it has so far. */
enum parse_status {
    PARSE_DONE,
    PARSE_NEED_MORE,
    PARSE_ERROR,
};

struct reader reader_of(const void *data, size_t size);

/* Big-endian. */
uint8_t reader_u8(struct reader *reader);
uint16_t reader_u16(struct reader *reader);
uint32_t reader_u32(struct reader *reader);
uint64_t reader_u64(struct reader *reader);

/* The next `size` bytes, in place. */
const uint8_t *reader_bytes(struct reader *reader, size_t size);
/* A reader of just the next `size` bytes. */
struct reader reader_slice(struct reader *reader, size_t size);
/* Copies `size` bytes as a string. Fails if they hold a NUL or do not fit in `capacity`. */
bool reader_text(struct reader *reader, size_t size, char *text, size_t capacity);

/* True if every read succeeded and nothing is left over. */
bool reader_finished(const struct reader *reader);
