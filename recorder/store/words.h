/* Text for the full-text index: what is kept of an event, and what a person's query becomes. */
#pragma once

#include "common/json.h"

#define WORDS_PER_EVENT_MAX (8 * 1024 * 1024) /* bytes */
#define WORDS_SHORT_PREFIX 2                  /* the longest of the index's `prefix` lengths */

/* Appends the strings of an event's data, without terminal escapes. One that is escaped for a URL,
 * JSON or HTML is there decoded too. */
void words_of_event(struct buffer *out, const json_t *data);
void words_of_labels(struct buffer *out, const json_t *labels);
/* Appends a word for each of the actor's subject, kind, role and token id. */
void words_of_actor(struct buffer *out, const json_t *actor);
/* The same for a type and its family, such as "egress.*". */
void words_of_type(struct buffer *out, const char *type);

/* Appends an FTS5 query. No character of `text` is syntax except quotes around a phrase and a star
 * after a word. Any of the three may be NULL. Says whether a prefix in it is longer than
 * WORDS_SHORT_PREFIX. */
bool words_query(struct buffer *out, const char *text, const char *actor, const char *type,
                 bool *has_long_prefix, struct error *err);
/* Narrows a query, which may be empty, to the actors that have one of these names. */
void words_query_any_actor(struct buffer *out, const json_t *names);

/* These mark a match in a snippet. Indexed text has no control characters of its own. */
#define WORDS_MATCH_START "\x01"
#define WORDS_MATCH_END "\x02"
/* {snippet, pieces}: marked text as a person would read it, and the same cut at each mark. */
json_t *words_to_snippet(const char *indexed);
