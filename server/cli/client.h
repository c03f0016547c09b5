/* The commands' way to the API: blocking requests to DESKBOX_URL with DESKBOX_TOKEN, and printing
 * of the answers. */
#pragma once

#include "common/json.h"

#include <stdio.h>

/* `path` starts with a slash. `body` is stolen and may be NULL. An API error arrives in `err`. */
json_t *client_call(const char *verb, const char *path, json_t *body, struct error *err);
/* Gets every page of a list and returns {"items": [...]}. */
json_t *client_list(const char *path, struct error *err);
/* Streams the body of a GET to `out`. */
bool client_download(const char *path, FILE *out, struct error *err);
/* Percent-encodes a path segment or a query value. The caller frees it. */
char *client_escape(const char *text);

/* Removes "--json" from the arguments and says whether it was there. */
bool client_wants_json(int *argc, char **argv);
/* Ends a command and returns its exit status. Prints `err` if `answer` is NULL; else the answer, as
 * JSON or as a table of `columns` (field names with spaces between). Steals `answer`. */
int client_finish(json_t *answer, const struct error *err, bool as_json, const char *columns);
