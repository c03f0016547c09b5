/* Strings: comparing, UTF-8, numbers and hexadecimal. */
#pragma once

#include "common/buffer.h"

#include <string.h>

/* A macro's value as a string literal. */
#define TEXT_OF(macro) TEXT_OF_TOKENS(macro)
#define TEXT_OF_TOKENS(tokens) #tokens

static inline bool text_equal(const char *a, const char *b)
{
    return a && b && strcmp(a, b) == 0;
}

/* What follows `prefix` in `text`, or NULL if `text` does not start with it. */
const char *text_after(const char *text, const char *prefix);
bool text_ends_with(const char *text, const char *suffix);
/* Whether it is what HTTP calls a token, as a method and a header's name must be. */
bool text_is_token(const char *text);
/* Copies as much as fits and says whether that was all of it. */
bool text_copy(char *destination, size_t capacity, const char *text);

/* Cuts the characters in `unwanted` off both ends, in place, and returns the new start. */
char *text_trim(char *text, const char *unwanted);
/* These change the case of ASCII letters, in place. */
void text_make_lower(char *text);
void text_make_upper(char *text);

/* The size of the UTF-8 byte order mark at the start of `text`, or 0 if there is none. */
size_t text_bom_size(const char *text, size_t length);
/* Whether `text` has a zero byte, which UTF-8 text does not. TEXT_UTF16_ADVICE tells the user. */
bool text_looks_like_utf16(const char *text, size_t length);
#define TEXT_UTF16_ADVICE "has zero bytes, as UTF-16 does; save it as UTF-8"

/* The length of the longest prefix of `text` that fits in `limit` bytes and splits no character. */
size_t text_fitting(const char *text, size_t limit);
/* How much of `data` there is before a last character that may yet be completed. */
size_t text_whole_characters(const uint8_t *data, size_t size);
/* Decodes one character and returns its length in bytes, or 0 if `text` is not valid UTF-8. */
size_t text_decode_utf8(const char *text, size_t length, uint32_t *character);
/* False for noncharacters, and for control characters other than a tab or a line break. */
bool text_is_typeable(uint32_t character);
/* Appends `text` to `out`, with '?' for each character that Latin-1 lacks and each invalid byte. */
void text_to_latin1(const char *text, size_t length, struct buffer *out);
/* Turns control characters and invalid UTF-8 into '?', for logs and terminals. */
void text_make_printable(char *text);

/* Decimal digits only, and no more than `maximum`. */
bool text_to_unsigned(const char *text, uint64_t maximum, uint64_t *value);
/* `hex` needs 2 * size + 1 bytes. */
void text_from_bytes(char *hex, const void *bytes, size_t size);
/* `hex` must spell exactly `size` bytes. */
bool text_to_bytes(const char *hex, void *bytes, size_t size);

/* Frees `*place`, and puts a copy of `text` there, which may be NULL. */
void text_replace(char **place, const char *text);
