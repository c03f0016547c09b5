/* Conveniences over Jansson. The getters accept NULL and values of the wrong type, which is what
 * reading a hostile peer's message needs. */
#pragma once

#include "common/buffer.h"
#include "common/error.h"

#include <jansson.h>

/* Parses an object or array, after a byte order mark if there is one. Duplicate keys and NULs are
 * refused. The error is an ERROR_BAD_REQUEST with line and column. */
json_t *json_parse(const void *text, size_t length, struct error *err);
/* Why Jansson refused `text`: plain advice for common mistakes, or else Jansson's own message. */
const char *json_fault(const char *text, size_t length, const json_error_t *failure);
/* Appends the compact form of any value. */
void json_write(struct buffer *out, const json_t *value);
/* How much json_write() would append. */
size_t json_written_size(const json_t *value);

/* A string from any bytes: what is not UTF-8 becomes U+FFFD, and so does NUL. */
json_t *json_lossy(const void *bytes, size_t length);
json_t *json_lossy_text(const char *text);
/* For a file's name: each byte that is not UTF-8 is escaped, as in "caf\xe9", so none is lost. */
json_t *json_escaped_text(const char *text);
/* RFC 3339, or null for 0. */
json_t *json_time(int64_t wall_ms);

const char *json_get_string(const json_t *object, const char *key, const char *fallback);
/* A copy of a string member, to be freed, or NULL. */
char *json_copy_string(const json_t *object, const char *name);
int64_t json_get_integer(const json_t *object, const char *key, int64_t fallback);
bool json_get_boolean(const json_t *object, const char *key, bool fallback);
bool json_array_has_string(const json_t *array, const char *text);

/* Moves `text` into a member of `object`, and returns the string that the object now owns. */
const char *json_keep_string(json_t *object, const char *key, char *text);
/* Releases `*place`, and puts `value` there, which is stolen and may be NULL. */
void json_replace(json_t **place, json_t *value);
