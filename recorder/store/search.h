/* Finds replays, newest first, by project, time and label and by the words, actors and types of
 * their events. */
#pragma once

#include "recorder/store/catalog.h"

/* What is NULL or zero does not narrow the search. */
struct search {
    const char *project;
    const char *text;
    const char *actor;
    const char *actor_part; /* of a name, whatever its case and accents */
    const char *type;       /* one, or a family */
    const json_t *labels;   /* strings: "name=value", "name: value" or "name" */
    int64_t from_ms, to_ms;
    int64_t cursor;
    size_t limit;
};

/* {items, next}. A search that takes long returns a short page with a cursor. */
json_t *search_run(struct index *index, const struct search *search, struct error *err);
/* {items, next} of one replay's hits, oldest first. The cursor is a seq, and labels are ignored. */
json_t *search_hits(struct index *index, const struct search *search, const struct replay *replay,
                    struct error *err);
