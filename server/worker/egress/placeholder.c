#include "server/worker/egress/placeholder.h"

#include "policy/secret.h"

#include <ctype.h>
#include <string.h>

static bool is_word(uint8_t c)
{
    return isupper(c) || isdigit(c) || c == '_';
}

size_t placeholder_next(const void *text, size_t size, size_t from, size_t *length)
{
    const uint8_t *bytes = text;
    for (const uint8_t *found;
         from < size && (found = memmem(bytes + from, size - from, SECRET_PLACEHOLDER_PREFIX,
                                        strlen(SECRET_PLACEHOLDER_PREFIX)));
         from += *length) {
        from = (size_t)(found - bytes);
        for (*length = 0; from + *length < size && is_word(found[*length]);)
            ++*length;
        if (from == 0 || !is_word(found[-1]))
            return from;
    }
    return size;
}

size_t placeholder_find(const void *text, size_t size, size_t from, const char *placeholder)
{
    for (size_t length; (from = placeholder_next(text, size, from, &length)) < size; from += length)
        if (length == strlen(placeholder) &&
            placeholder_starts_with(placeholder, (const char *)text + from, length))
            break;
    return from;
}

bool placeholder_starts_with(const char *placeholder, const void *word, size_t length)
{
    return length >= PLACEHOLDER_CUT_MIN && length <= strlen(placeholder) &&
           memcmp(placeholder, word, length) == 0;
}
