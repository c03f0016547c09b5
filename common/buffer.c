#include "common/buffer.h"

#include <assert.h>
#include <endian.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

enum {
    FIRST_CAPACITY = 256
};

void buffer_free(struct buffer *buffer)
{
    free(buffer->storage);
    *buffer = (struct buffer){0};
}

uint8_t *buffer_reserve(struct buffer *buffer, size_t size)
{
    assert(size <= SIZE_MAX / 4 - buffer->length);
    size_t consumed = buffer->storage ? (size_t)(buffer->data - buffer->storage) : 0;
    size_t needed = buffer->length + size;
    if (buffer->storage && consumed + needed <= buffer->capacity)
        return buffer->data + buffer->length;

    /* Moving the bytes to the front is enough only if that frees at least as much as it moves.
     * Otherwise the buffer grows too, which keeps appends at constant amortised cost. */
    bool slide_is_enough = consumed >= buffer->length && needed <= buffer->capacity;
    if (consumed)
        memmove(buffer->storage, buffer->data, buffer->length);
    if (!buffer->storage || !slide_is_enough) {
        buffer->capacity = MAX(MAX(needed, 2 * buffer->capacity), FIRST_CAPACITY);
        buffer->storage = xreallocarray(buffer->storage, buffer->capacity, 1);
    }
    buffer->data = buffer->storage;
    return buffer->data + buffer->length;
}

void buffer_append(struct buffer *buffer, const void *data, size_t size)
{
    if (size == 0)
        return;
    memcpy(buffer_reserve(buffer, size), data, size);
    buffer->length += size;
}

bool buffer_append_within(struct buffer *buffer, const void *data, size_t size, size_t limit)
{
    if (size > limit || buffer->length > limit - size)
        return false;
    buffer_append(buffer, data, size);
    return true;
}

void buffer_append_text(struct buffer *buffer, const char *text)
{
    buffer_append(buffer, text, strlen(text));
}

void buffer_printf(struct buffer *buffer, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    int length = vsnprintf(NULL, 0, format, arguments);
    va_end(arguments);
    assert(length >= 0);

    size_t size = (size_t)length + 1;
    va_start(arguments, format);
    vsnprintf((char *)buffer_reserve(buffer, size), size, format, arguments);
    va_end(arguments);
    buffer->length += (size_t)length;
}

void buffer_put_u8(struct buffer *buffer, uint8_t value)
{
    buffer_append(buffer, &value, sizeof(value));
}

void buffer_put_u16(struct buffer *buffer, uint16_t value)
{
    value = htobe16(value);
    buffer_append(buffer, &value, sizeof(value));
}

void buffer_put_u32(struct buffer *buffer, uint32_t value)
{
    value = htobe32(value);
    buffer_append(buffer, &value, sizeof(value));
}

void buffer_put_u64(struct buffer *buffer, uint64_t value)
{
    value = htobe64(value);
    buffer_append(buffer, &value, sizeof(value));
}

void buffer_consume(struct buffer *buffer, size_t size)
{
    assert(size <= buffer->length);
    buffer->length -= size;
    buffer->data = buffer->length ? buffer->data + size : buffer->storage;
}

void buffer_clear(struct buffer *buffer)
{
    buffer_consume(buffer, buffer->length);
}

const char *buffer_text(struct buffer *buffer)
{
    *buffer_reserve(buffer, 1) = '\0';
    return (const char *)buffer->data;
}
