/* Erasing part of a closed replay: one event's content, or the screen for a stretch of time. A
 * signed note comes first, and then the bytes that it names are overwritten. */
#pragma once

#include "recorder/store/admin.h"

/* Each returns the note that takes the content's place. */
json_t *erasure_of_event(const struct act *act, const char *id, int64_t seq, struct error *err);
/* The frames from one keyframe to the next depend on each other, so they go together or not at all.
 * If that would take more than was asked for, the refusal names the times to ask for. */
json_t *erasure_of_frames(const struct act *act, const char *id, int64_t from_ms, int64_t to_ms,
                          struct error *err);

/* The part of a note's data that the journal keeps. */
json_t *erasure_summary(const json_t *data);
