/* Reads from the middle of one replay. The index gives offsets; the file has the content. */
#pragma once

#include "recorder/format/frame_decoder.h"
#include "recorder/store/catalog.h"

struct playback {
    struct index *index;
    int fd;
    struct replay replay;
};

struct event_query {
    int64_t after;
    size_t limit;
    const char *types; /* with commas between, as in "call,egress.*"; NULL for all */
    const char *actor; /* a subject, kind, role or token id; NULL for all */
};

/* A place in the file: frames up to it are on the screen. */
struct moment {
    int64_t time_ms;
    int64_t offset;
};

/* Frames up to a keyframe or the end, on which no other frame depends. */
struct stretch {
    int64_t from_ms, to_ms; /* the first and the last `at_ms` that show them */
    int64_t start, end;     /* in the file; `end` is not part of it */
    int64_t frames;         /* that are not erased */
};

/* Closes the file and lets go of the index's snapshot. Harmless on a zeroed playback. */
void playback_close(struct playback *playback);
#define AUTO_PLAYBACK CLEANUP(playback_close)

/* {items, next} of {seq, time, at_ms, type, actor, data}. */
json_t *playback_events(struct playback *playback, const struct event_query *query,
                        struct error *err);
/* One event, and the moment at which it was written. */
json_t *playback_event(struct playback *playback, int64_t seq, struct moment *moment,
                       struct error *err);
/* The form of an event in the API. `content` has its type and actor, and its data unless it is
 * erased. */
json_t *playback_present(int64_t started_ms, int64_t seq, int64_t time_ms, const json_t *content);

/* {items, next} of the `at_ms` of frames that are later than `after_ms`, which may be -1. */
json_t *playback_frames(struct playback *playback, int64_t after_ms, size_t limit,
                        struct error *err);
/* The shortest stretch that has all that was on the screen between two `at_ms`. */
bool playback_stretch(struct playback *playback, int64_t from_ms, int64_t to_ms,
                      struct stretch *stretch, struct error *err);
struct moment playback_moment_at(const struct playback *playback, int64_t at_ms);
/* Brings a decoder to the screen as it was at `moment`. */
bool playback_seek(struct playback *playback, struct moment moment, struct frame_decoder *decoder,
                   struct error *err);
