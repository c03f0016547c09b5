/* Command-line options from a table of fields: "data_dir" is `--data-dir VALUE` or
 * `--data-dir=VALUE`. A boolean takes no value, a list repeats, and an object repeats NAME=VALUE.
 * Nothing after `--` is an option. */
#pragma once

#include "server/protocol/fields.h"

/* "--data-dir" for "data_dir". The caller frees it. */
char *flags_spell(const char *name);
/* The field that a flag or a field's name means, in any letter case. The error suggests one. */
const struct field *flags_find(const struct field *fields, const char *flag, struct error *err);
/* Removes a flag from `argv` and says whether it was there. */
bool flags_take(char **argv, const char *flag);
/* Returns the options as an object, and leaves only the other arguments in `argv`, which ends with
 * NULL. `fields` may be NULL. */
json_t *flags_read(const struct field *fields, char **argv, struct error *err);
