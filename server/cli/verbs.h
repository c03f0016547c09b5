/* A command whose verbs are each one request to the API, declared as a table. Options become the
 * fields of the request's body, or its query: `--ttl-s 60` is "ttl_s": 60. */
#pragma once

#include "server/fields.h"

/* A table of verbs ends with a zeroed entry. */
struct verb {
    const char *name;
    const char *arguments; /* their names, with spaces between; a last one in [] may be left out */
    const char *summary;
    const char *http_verb;
    const char *path;    /* each "*" stands for the next argument */
    const char *columns; /* what to show of the answer, or NULL for all of it as JSON */
    const struct field *options;
    /* Makes the body from the options and the arguments that the path left. May be NULL. */
    bool (*prepare)(json_t *body, char **arguments, struct error *err);
    /* Or does everything itself, and returns the exit status. */
    int (*run)(json_t *options, char **arguments, bool as_json);
};

int verbs_run(const struct verb *verbs, int argc, char **argv);
/* Adds a JSON object's members to `body`, from a file or with "-" from stdin. */
bool verbs_read_body(json_t *body, const char *path, struct error *err);
