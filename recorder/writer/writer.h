/* Appends to one session's replay file; docs/replay-format.md describes it. A writer lives in the
 * session's worker and needs nothing but the open file. It has two threads of its own, one for
 * frames and one that waits for the disk. It calls pwrite, fstat, flock, fallocate, ftruncate and
 * fdatasync.
 *
 * Every failure is an ERROR_RECORDING_FAILED and leaves the file valid. Once there is room on the
 * disk again, writing goes on. */
#pragma once

#include "common/error.h"
#include "common/picture.h"

/* How often to call replay_writer_tick(), so that every record is on the disk within a second. */
#define REPLAY_TICK_MS 500

struct replay_writer;

/* Does the slow part of setting up, which needs no file. Until replay_writer_begin(), a picture may
 * be encoded ahead: it is written first when a frame is next recorded. */
struct replay_writer *replay_writer_prepare(void);
void replay_writer_encode_ahead(struct replay_writer *writer, const struct picture *picture);
/* Takes over `fd`, the file that replays_begin() made, open for writing. `credentials` are what
 * that function returned. */
bool replay_writer_begin(struct replay_writer *writer, int fd, const json_t *credentials,
                         struct error *err);
/* Does not seal. Accepts NULL. */
void replay_writer_free(struct replay_writer *writer);

/* Writes an event and returns its `seq`, which counts from 1, or -1. `type` matches
 * [a-z0-9_.]{1,63}; `actor` and `data` are borrowed objects, or NULL; together they take at most
 * 16 MiB as JSON. When the disk or the replay is full, a little room remains for `result` and
 * `session.ended`, so that what was begun can be accounted for. */
int64_t replay_writer_event(struct replay_writer *writer, const char *type, const json_t *actor,
                            const json_t *data, struct error *err);
/* The last event's `seq`, and the time that it was given. */
int64_t replay_writer_seq(const struct replay_writer *writer);
int64_t replay_writer_time_ms(const struct replay_writer *writer);

/* Records what has changed since the last call, which may be nothing. Always pass the same
 * picture; it may have been resized. */
bool replay_writer_frame(struct replay_writer *writer, const struct picture *picture,
                         struct error *err);
/* Starts that work on another thread. The picture must stay as it is until the
 * replay_writer_frame() that follows, which then only waits for the thread. */
void replay_writer_start_frame(struct replay_writer *writer, const struct picture *picture);
/* What all frames so far take in the file. */
uint64_t replay_writer_frame_bytes(const struct replay_writer *writer);

/* Whether the replay has taken half of its size limit. */
bool replay_writer_is_half_full(const struct replay_writer *writer);

/* Signs what is new and starts it on its way to the disk, without waiting. */
bool replay_writer_tick(struct replay_writer *writer, struct error *err);
/* Ends the replay and waits for the disk. Nothing can be written afterwards. */
bool replay_writer_seal(struct replay_writer *writer, struct error *err);
