/* The content of an event record: {"type", "actor", "data"} as JSON, compressed if it is long. */
#pragma once

#include "common/json.h"
#include "recorder/format/record.h"

#define EVENT_JSON_MAX (16 * MIB)

/* The types that only the server's notes may have. */
#define EVENT_NOTE_PREFIX "replay."
#define EVENT_RECOVERED "replay.recovered"
#define EVENT_ANNOTATED "replay.annotated"
#define EVENT_ERASED "replay.erased"
#define EVENT_FRAMES_ERASED "replay.frames_erased"

/* Whether an event of this type may be erased. Of the notes, only an annotation may. */
bool event_is_erasable(const char *type);

/* `actor` and `data` are borrowed objects, or NULL. */
bool event_encode(struct buffer *out, const char *type, const json_t *actor, const json_t *data,
                  struct error *err);
/* Returns {"type", "actor", "data"}: a valid type, an object or null, and an object. If `json_size`
 * is given, it receives the length of the JSON text. */
json_t *event_decode(struct span content, size_t *json_size, struct error *err);
