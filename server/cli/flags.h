/* Command-line options from a table of fields: "data_dir" is `--data-dir VALUE` or
 * `--data-dir=VALUE`. A boolean takes no value, a list repeats, and an object repeats NAME=VALUE.
 */
#pragma once

#include "server/fields.h"

#include <stdio.h>

bool flags_want_help(char **argv);
/* Returns the options as an object, and leaves only the other arguments in `argv`, which ends with
 * NULL. `fields` may be NULL. */
json_t *flags_read(const struct field *fields, char **argv, struct error *err);
void flags_print(FILE *out, const struct field *fields, const char *indent);
