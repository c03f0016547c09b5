/* One object of a document that a person wrote. Reading it notes every mistake with its place. A
 * getter returns its fallback, or NULL, for a field that is missing or wrong. */
#pragma once

#include "common/error.h"
#include "policy/host.h"

struct section {
    const json_t *object;
    char place[64];   /* as in "egress.rules[2]"; empty at the top */
    json_t *problems; /* borrowed: an array of {field, message} */
};

/* `object` may be NULL, which reads as empty. Keys outside `known`, which ends with NULL, are
 * mistakes. */
struct section section_open(const json_t *object, const char *place, const char *const known[],
                            json_t *problems);
/* `key` may be NULL for the object as a whole. */
void section_complain(struct section *section, const char *key, const char *format, ...)
    PRINTF_LIKE(3, 4);
/* True if there are no problems; otherwise `err` holds the first. */
bool section_passed(const json_t *problems, struct error *err);

bool section_has(const struct section *section, const char *key);
const char *section_string(struct section *section, const char *key);
bool section_boolean(struct section *section, const char *key, bool fallback);
unsigned section_integer(struct section *section, const char *key, unsigned maximum,
                         unsigned fallback); /* the minimum is 1 */
/* The index of the value, in any letter case, among `choices`, which end with NULL. */
int section_choice(struct section *section, const char *key, const char *const choices[],
                   int fallback);
const json_t *section_array(struct section *section, const char *key, size_t limit);

/* Checks one string of a list, and may change its letter case. */
typedef bool section_item_fn(char *item, struct error *err);
/* A new array, never NULL, of the strings that pass. */
json_t *section_strings(struct section *section, const char *key, section_item_fn *check);
/* Parses `text`, which came from `key`. For a pasted URL or "host:port", the problem says what to
 * write instead. */
bool section_host(struct section *section, const char *key, const char *text, struct host *host);
/* A pattern for path_may_match(), to be freed. */
char *section_path(struct section *section, const char *key);

/* The names of policies and secrets: [a-z][a-z0-9-]{0,62}. */
bool section_check_name(const char *name, struct error *err);
