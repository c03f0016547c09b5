/* Moves a struct to and from a JSON object, by a table that has a row for each of its members. The
 * struct owns its strings and its references. NULL stands for JSON's null. */
#pragma once

#include "common/json.h"

#include <stddef.h>

enum member_type {
    MEMBER_TEXT,
    MEMBER_INTEGER,
    MEMBER_BOOLEAN,
    MEMBER_CHOICE, /* an enum, which JSON has as one of `choices` */
    MEMBER_JSON,
};

/* A table may define groups of its own, from 1 << 2 upwards. */
#define MEMBERS_ALL (1u << 0)
#define MEMBER_OPTIONAL (1u << 1) /* left out of the JSON while it is NULL */

/* A table ends with a zeroed row. */
struct member {
    const char *name;
    size_t offset;
    enum member_type type;
    unsigned groups;
    const char *const *choices; /* by the enum's value, and then NULL */
};

/* clang-format off */
#define MEMBER_NAMED(name, structure, field, ...) \
    {name, offsetof(structure, field), \
     _Generic(((structure *)NULL)->field, char *: MEMBER_TEXT, int64_t: MEMBER_INTEGER, \
              bool: MEMBER_BOOLEAN, unsigned: MEMBER_CHOICE, json_t *: MEMBER_JSON), __VA_ARGS__}
/* clang-format on */
#define MEMBER(structure, field, ...) MEMBER_NAMED(#field, structure, field, __VA_ARGS__)

/* Takes the members of `group` that `json` has with the right type, and leaves the others. */
void mapping_read(const struct member *table, unsigned group, void *object, const json_t *json);
json_t *mapping_write(const struct member *table, unsigned group, const void *object);
void mapping_clear(const struct member *table, void *object);
