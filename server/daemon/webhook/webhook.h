/* Tells another system of the events that wait for a person: each at least once, and a session's in
 * their order. What the server did not see, as while it was down, is read from the replay. Every
 * function but the first accepts NULL for the webhook. */
#pragma once

#include "server/daemon/replays/replays.h"

/* Call it before the sessions are adopted. */
struct webhook *webhook_open(uv_loop_t *loop, const struct config *config,
                             struct database *database, struct replays *replays, struct error *err);
/* Starts nothing more. Free it once the loop is idle. */
void webhook_close(struct webhook *webhook);
void webhook_free(struct webhook *webhook);

/* Every event of a session. One whose `seq` is 0 came after the end, and is in no replay. */
void webhook_note_event(struct webhook *webhook, json_t *event);
/* The session's replay is whole. */
void webhook_note_end(struct webhook *webhook, const char *session);
/* How many events wait in the outbox. */
int64_t webhook_backlog(const struct webhook *webhook);
