/* Reads a verb's options and arguments, and carries it out. */
#pragma once

#include "server/cli/commands.h"

/* May be NULL. */
const struct field *verb_options(const struct verb *verb);
/* Returns the options, and leaves only the arguments in `words`. */
json_t *verb_parse(const struct verb *verb, char **words, struct error *err);
/* Returns the exit status. */
int verb_run(const struct verb *verb, json_t *options, char **arguments, bool as_json);

/* A path with an argument for each "*" and `query`, less `output`, after it. The caller frees it.
 */
char *verbs_path(const char *pattern, char **arguments, json_t *query);
/* Saves a GET of such a path to the file that the option `output` names, or to stdout. */
int verbs_download(const char *pattern, char **arguments, json_t *options);
/* Adds a JSON object's members to `body`, from a file or with "-" from stdin. */
bool verbs_read_body(json_t *body, const char *path, struct error *err);

#define VERBS_OUTPUT_OPTION                                          \
    {                                                                \
        "output", FIELD_TEXT, "The file to write, instead of stdout" \
    }
