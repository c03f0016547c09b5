/* Everything that happens in a session goes through here: into the replay first, then to
 * the control sockets and the server. It also records the screen as it changes. */
#pragma once

#include "server/worker/worker.h"

/* Needs only the worker's mirror, and records nothing until events_start(). */
struct events *events_new(struct worker *worker);
/* For a desktop that waits for its session: encodes the first frame ahead of time. */
void events_warm(struct events *events);
/* Takes over the worker's replay file, with the credentials in its order. */
bool events_start(struct events *events, struct error *err);
/* Writes `session.ended` with `data`, which is stolen, and seals the replay. */
void events_close(struct events *events, json_t *actor, json_t *data);

/* Steals `data`. `actor` is NULL for Deskbox itself. On failure, whatever was about to be done must
 * not be. An event of the guest's that is over its allowance fails too, and is tallied. */
bool events_record(struct events *events, const char *type, json_t *actor, json_t *data,
                   struct error *err);
/* For what has happened already, and cannot be refused. */
void events_note(struct events *events, const char *type, json_t *actor, json_t *data);
/* Brings the replay's screen up to the mirror, unless a private takeover hides it. */
bool events_frame(struct events *events, struct error *err);
/* Begins that on another thread. Call events_frame() before returning to the loop. */
void events_frame_start(struct events *events);

/* Fails while the screen cannot be recorded, so that no input goes unseen. */
bool events_check_screen(struct events *events, struct error *err);
/* A person has used the live view. The frames that follow are the only record of what they did. */
void events_note_person(struct events *events);

/* The `seq` of the last event. */
int64_t events_seq(const struct events *events);
/* Passes on, each with its JSON text, the events after `seq` that are still in the backlog. */
void events_resend(const struct events *events, int64_t seq,
                   void (*send)(void *owner, json_t *event, const char *text), void *owner);
