/* The server's replay service: it starts each session's replay file, keeps the index up to date,
 * recovers what a crash left unsealed, applies retention and answers the /v1/replay* routes.
 *
 * Call it from the server's loop. Slow work runs on threads of its own, and callbacks come from the
 * loop, never from inside a function below. */
#pragma once

#include "server/daemon/config/config.h"
#include "server/daemon/replays/lane.h"
#include "server/daemon/store/database.h"
#include "server/protocol/jobs.h"

#include <uv.h>

struct replay_store;

/* Uses, and creates, DATA_DIR/replays. Erasures reach the database's copies, and ended replays go
 * to the archive if the configuration names one. `on_deleted` hears of each replay that a person or
 * retention has deleted, and removes whatever else is kept of that session.
 *
 * Before the loop next turns, call replays_adopt() for each session that outlived the last daemon.
 * Other unsealed replays are then recovered. */
struct replays *replays_open(uv_loop_t *loop, const struct config *config,
                             struct database *database,
                             void (*on_deleted)(void *owner, const char *id), void *owner,
                             struct error *err);
/* Waits for the work that runs, and starts no more. Free it once the loop is idle. Both accept
 * NULL. */
void replays_close(struct replays *replays);
void replays_free(struct replays *replays);

/* Creates the session's replay file with its signed header, and returns the credentials for
 * replay_writer_begin(). They hold a private key: keep them out of argv, logs and files. Their
 * member `path` names the file, which the supervisor opens with O_WRONLY.
 *
 * `session` is borrowed and goes into the header as it is: {id, project, subject, labels,
 * isolation, width, height, ...}. An id matches [A-Za-z0-9_-]{1,64}. */
json_t *replays_begin(struct replays *replays, const json_t *session, struct error *err);
void replays_adopt(struct replays *replays, const char *id);
/* For an adopted session that is to get another worker. The waiter's outcome is the credentials for
 * that one, less the key, or an error. */
void replays_reopen(struct replays *replays, const char *id, struct waiter *waiter);
/* The session's worker is gone, or never started. If it left no seal, the file is recovered. */
void replays_end(struct replays *replays, const char *id);
bool replays_exists(const struct replays *replays, const char *id);

/* For work that reads replays or writes to their journal. It runs on one of the service's threads.
 */
void replays_submit(struct replays *replays, lane_work *work, lane_done *done, void *owner);
struct replay_store *replays_store(const struct replays *replays);
