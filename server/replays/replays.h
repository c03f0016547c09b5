/* The server's replay service: it starts each session's replay file, keeps the index up to date,
 * recovers what a crash left unsealed, applies retention and answers the /v1/replay* routes.
 *
 * Call it from the server's loop. Slow work runs on threads of its own, and callbacks come from the
 * loop, never from inside a function below. */
#pragma once

#include "server/archive/settings.h"
#include "server/jobs.h"
#include "server/replays/crew.h"

#include <uv.h>

struct cabinet;
struct database;
struct replays;

struct replays_ops {
    /* A replay was deleted, by a person or by retention: remove whatever else is kept of that
     * session, such as its downloads. May be NULL. */
    void (*on_deleted)(void *owner, const char *id);
};

/* Uses, and creates, DATA_DIR/replays. Before the loop next turns, call replays_adopt() for each
 * session that outlived the previous server; other unsealed replays are then recovered. */
struct replays *replays_open(uv_loop_t *loop, const char *data_dir, const struct replays_ops *ops,
                             void *owner, struct error *err);
/* Call it straight after that. Erasures then reach the database's copies, and ended replays go to
 * the archive if the settings name one. Borrows both. */
bool replays_connect(struct replays *replays, struct database *database,
                     const struct archive_settings *settings, struct error *err);
/* Call it once no request is open. Waits for the threads. Accepts NULL. */
void replays_close(struct replays *replays);

/* Creates the session's replay file with its signed header, and returns the credentials for
 * replay_writer_begin(). They hold a private key: keep them out of argv, logs and files. Their
 * member `path` names the file, which the keeper opens with O_WRONLY.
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
void replays_submit(struct replays *replays, struct task *task);
struct cabinet *replays_cabinet(const struct replays *replays);
