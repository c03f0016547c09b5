/* Protobuf's messages in their JSON form. A field is named in camelCase, and is also found in
 * snake_case. Each getter leaves `value` alone if the field is absent or null, as it is in a NULL
 * message, and fails with ERROR_BAD_REQUEST if it has the wrong type. Results are borrowed. */
#pragma once

#include "common/json.h"

/* Of any type, or NULL. */
json_t *proto_field(const json_t *message, const char *name);

bool proto_message(const json_t *message, const char *name, json_t **value, struct error *err);
bool proto_string(const json_t *message, const char *name, const char **value, struct error *err);
bool proto_boolean(const json_t *message, const char *name, bool *value, struct error *err);
/* A number, or one in a string. */
bool proto_unsigned(const json_t *message, const char *name, uint64_t maximum, uint64_t *value,
                    struct error *err);
/* Appends base64 of either alphabet, padded or not. */
bool proto_bytes(const json_t *message, const char *name, struct buffer *value, struct error *err);
/* A repeated string, as an array; and a map of strings, as an object. */
bool proto_strings(const json_t *message, const char *name, json_t **value, struct error *err);
bool proto_string_map(const json_t *message, const char *name, json_t **value, struct error *err);

/* A table of these ends with a zeroed entry. */
struct proto_constant {
    const char *name;
    int number;
};

/* By name or by number. */
bool proto_enum(const json_t *message, const char *name, const struct proto_constant *constants,
                int *value, struct error *err);

/* Values for a message to send. */
json_t *proto_from_bytes(const void *data, size_t size);
json_t *proto_from_int64(int64_t value);
