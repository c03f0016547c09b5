/* Erasing part of a closed replay: one event's content, the screen for a stretch of time, or a
 * text. A signed note comes first, and then the bytes that it names are overwritten. */
#pragma once

#include "recorder/store/admin.h"

/* Each returns the note that takes the content's place. */
json_t *erasure_of_event(const struct act *act, const char *id, int64_t seq, struct error *err);
/* The frames up to the next keyframe depend on an erased one, so they go with it.
 * If that would take more than was asked for, the refusal names the times to ask for. */
json_t *erasure_of_frames(const struct act *act, const char *id, int64_t from_ms, int64_t to_ms,
                          struct error *err);

/* Where the text is, as occurrences_describe() gives it. It changes nothing. */
json_t *erasure_preview(const struct act *act, const char *id, const char *text, struct error *err);
/* Erases all of that and returns it. Unless `from_ms` is -1, the screen between those times goes in
 * place of the stretch that was found. The text itself is written nowhere. */
json_t *erasure_of_text(const struct act *act, const char *id, const char *text, int64_t from_ms,
                        int64_t to_ms, struct error *err);

/* The part of a note's data that the journal keeps. */
json_t *erasure_summary(const json_t *data);
