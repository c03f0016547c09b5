/* Finds secrets' placeholders in text. A placeholder matches only as a whole word. */
#pragma once

#include "common/buffer.h"

/* A field's `maxlength` can cut a placeholder short. Fewer characters than this do not match. */
#define PLACEHOLDER_CUT_MIN 4

/* The offset of the next word at or after `from` that could be a placeholder, whole or cut short,
 * or else `size`. Sets `length` to that word's. */
size_t placeholder_next(const void *text, size_t size, size_t from, size_t *length);
/* The offset of the next `placeholder` at or after `from`, or `size`. */
size_t placeholder_find(const void *text, size_t size, size_t from, const char *placeholder);
/* Whether the word is `placeholder`, or the start of it. */
bool placeholder_starts_with(const char *placeholder, const void *word, size_t length);
