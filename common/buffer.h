/* A queue of bytes that grows: append at the end, consume from the front. A zeroed buffer is empty
 * and ready. Integers are big-endian, as in every Deskbox format.
 *
 * Bytes from outside go in through buffer_append_within(), which checks before it grows. */
#pragma once

#include "common/memory.h"

struct buffer {
    uint8_t *data; /* the first unconsumed byte */
    size_t length;
    uint8_t *storage;
    size_t capacity;
};

#define AUTO_BUFFER CLEANUP(buffer_free)

/* Leaves the buffer empty and usable. */
void buffer_free(struct buffer *buffer);

/* Returns room for `size` more bytes. Add what you wrote there to `length`. */
uint8_t *buffer_reserve(struct buffer *buffer, size_t size);

void buffer_append(struct buffer *buffer, const void *data, size_t size);
/* Appends nothing and returns false if the buffer would then hold more than `limit`. */
bool buffer_append_within(struct buffer *buffer, const void *data, size_t size, size_t limit);
void buffer_append_text(struct buffer *buffer, const char *text);
void buffer_printf(struct buffer *buffer, const char *format, ...) PRINTF_LIKE(2, 3);
void buffer_put_u8(struct buffer *buffer, uint8_t value);
void buffer_put_u16(struct buffer *buffer, uint16_t value);
void buffer_put_u32(struct buffer *buffer, uint32_t value);
void buffer_put_u64(struct buffer *buffer, uint64_t value);

/* Drops `size` bytes, at most `length`, from the front. */
void buffer_consume(struct buffer *buffer, size_t size);
/* Empties the buffer and keeps its storage. */
void buffer_clear(struct buffer *buffer);
/* The contents followed by a NUL, valid until the next change. */
const char *buffer_text(struct buffer *buffer);
