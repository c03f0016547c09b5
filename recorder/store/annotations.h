/* The labels, scores and comments that are added to a closed replay. Each is a signed note in the
 * replay's own file, so it goes wherever the file does. The index keeps them and their sum. */
#pragma once

#include "recorder/store/catalog.h"

#define ANNOTATIONS_MAX 100         /* of one replay */
#define ANNOTATIONS_LABELS_MAX 64   /* different names in one replay */
#define ANNOTATION_COMMENT_MAX 2000 /* characters */

/* Checks the {labels, score, comment} that `actor` would add, and returns the note's data. */
json_t *annotations_draft(struct index *index, const struct replay *replay, const json_t *actor,
                          const json_t *content, struct error *err);
/* An array of {id, seq, time, actor, labels, score, comment}, oldest first. */
json_t *annotations_list(struct index *index, const struct replay *replay);
/* One of those, from its note's {actor, data}. */
json_t *annotation_of_note(int64_t seq, const json_t *note);
/* Whether an agent wrote this annotation or note. */
bool annotation_is_an_agents(const json_t *annotation);

/* These need a transaction. */
void annotations_add(struct index *index, const struct replay *replay, int64_t seq,
                     const json_t *note);
/* Does nothing if that event is no annotation. */
void annotations_remove(struct index *index, const struct replay *replay, int64_t seq);
