/* The live sessions: admission, the queue of starts, and who may see which. */
#pragma once

#include "server/session/session.h"
#include "server/store/filter.h"

/* The rows of `sessions` that still hold a machine. */
#define SESSIONS_LIVE_SQL "state IN ('starting', 'running', 'paused')"

struct sessions *sessions_new(struct server *server);
/* Once none is left. */
void sessions_free(struct sessions *sessions);

/* Takes up what an earlier server left, and runs the loop until what was paused to disk answers. */
bool sessions_adopt(struct sessions *sessions, struct error *err);
/* Ends every session but those that are paused to disk, or with `keep` abandons all that run.
 * `done` comes when none is left. */
void sessions_shut_down(struct sessions *sessions, bool keep, void (*done)(void *owner),
                        void *owner);

/* Deletes what the database holds of a past session. */
void sessions_forget(struct sessions *sessions, const char *id);

/* While it drains, the server starts no sessions, and those that it has run on. */
void sessions_set_draining(struct sessions *sessions, bool draining);
bool sessions_stopping(const struct sessions *sessions);
/* Draining, or stopping. */
bool sessions_closed(const struct sessions *sessions);

/* Is there room for one more, or for `count`? */
bool sessions_admit(struct sessions *sessions, struct error *err);
bool sessions_admit_many(struct sessions *sessions, size_t count, struct error *err);
bool sessions_room_for_spare(struct sessions *sessions);
bool sessions_check_disk(const struct sessions *sessions, struct error *err);
/* Adds the pool, and what each level cannot do, to /v1/info. */
void sessions_describe(struct sessions *sessions, json_t *info);
/* Starts as many queued sessions as may start at once. */
void sessions_start_queued(struct sessions *sessions);
size_t sessions_count(const struct sessions *sessions, enum session_phase phase);
/* Queued, starting, running or paused. */
size_t sessions_live(const struct sessions *sessions);
/* The next session in this phase, oldest first. `after` is NULL for the first. */
struct session *sessions_next(struct sessions *sessions, struct session *after,
                              enum session_phase phase);
struct session *sessions_find(struct sessions *sessions, const char *id);

/* Of a session's record, or anything else with its `project` and `subject`. */
bool sessions_visible(const struct token *token, const char *id, const json_t *record);
/* The same rule for a table with the columns `project`, `subject` and the one named. */
void sessions_filter_visible(struct filter *filter, const struct token *token,
                             const char *id_column);

/* The record of a live or past session that `token` may see. */
json_t *sessions_record(struct sessions *sessions, const struct token *token, const char *id,
                        struct error *err);
/* A session that `token` may see and that is running. */
struct session *sessions_running(struct sessions *sessions, const struct token *token,
                                 const char *id, struct error *err);

/* For session.c. */
void sessions_add(struct sessions *sessions, struct session *session);
void sessions_remove(struct sessions *sessions, struct session *session);
