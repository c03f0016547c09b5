/* What a command prints when it ends, and its exit status. A terminal gets readable sizes and
 * times; a pipe gets every value as the server gave it, less control characters. */
#pragma once

#include "common/json.h"

/* As `columns`: every field on a terminal, and JSON in a pipe. */
#define OUTPUT_ALL "*"

/* Prints `err` if `answer` is NULL. Else it prints the answer as JSON, also if `columns` is NULL;
 * or those fields, which have spaces between and may be paths such as "usage.sessions". An answer
 * with `items` is a table. Steals `answer`. */
int output_answer(json_t *answer, const struct error *err, bool as_json, const char *columns);
/* For an error from the server or the client. */
int output_error(const struct error *err);
/* For an error of work on this host: the status is 2 for a bad request, else 1. */
int output_local_error(const struct error *err);
