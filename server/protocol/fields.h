/* The fields that a JSON object may have, declared once for checking and for the reference. */
#pragma once

#include "server/protocol/limits.h"

enum field_type {
    FIELD_TEXT = 1 << 0,
    FIELD_INTEGER = 1 << 1,
    FIELD_BOOLEAN = 1 << 2,
    FIELD_OBJECT = 1 << 3,
    FIELD_LIST = 1 << 4,
    FIELD_TEXT_LIST = 1 << 5,
    FIELD_TEXT_OBJECT = 1 << 6,
    FIELD_NUMBER = 1 << 7, /* whole or not; it takes no bounds */
};

/* A table of fields ends with a zeroed entry. */
struct field {
    const char *name;
    unsigned types;
    const char *about;
    bool required;
    int64_t min, max;    /* bounds an integer or a length; a `max` of 0 means no bounds */
    const char *choices; /* with ", " between */
    const char *limit;   /* the name of a limit that may lower `max` */
};

/* Parses a client's JSON, and refuses what would be too deep or too long once it is wrapped in a
 * stream's head or an event. */
json_t *fields_parse(const void *text, size_t length, struct error *err);
/* Refuses unknown fields. Tidies what it accepts: a null becomes absent, 3.0 becomes 3, and a
 * choice becomes lower case. */
bool fields_check(const struct field *fields, json_t *object, struct error *err);
/* Like fields_check(), but a field that names a limit takes its maximum from `limits`, which may be
 * NULL. */
bool fields_check_within(const struct field *fields, json_t *object, const struct limits *limits,
                         struct error *err);
/* The fields as a JSON Schema. */
json_t *fields_schema(const struct field *fields);
