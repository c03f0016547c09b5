/* Finds replays, newest first, by project, time and label and by the words, actors and types of
 * their events. */
#pragma once

#include "recorder/store/index.h"

/* What is NULL or zero does not narrow the search. */
struct search {
    const char *project;
    const char *text;
    const char *actor;
    const char *type;     /* one, or a family */
    const json_t *labels; /* strings: "name=value" or "name" */
    int64_t from_ms, to_ms;
    int64_t cursor;
    size_t limit;
};

/* {items, next}. A search that takes long returns a short page with a cursor. */
json_t *search_run(struct index *index, const struct search *search, struct error *err);
