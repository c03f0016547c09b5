/* The downloads that were still held when their session ended, and the released ones of a session
 * that keeps them. Each is a row of `downloads` and a
 * file, DATA_DIR/quarantine/SESSION/ID, until it is rejected, grows too old, no longer fits its
 * project's limit, or its replay is deleted. What is done to one is written to the replays'
 * journal.
 */
#pragma once

#include "server/daemon/feed/feed.h"

struct quarantine *quarantine_new(uv_loop_t *loop, const struct config *config,
                                  struct database *database, struct replays *replays,
                                  struct feed *feed);
/* Starts nothing more. Free it once the loop is idle. Both accept NULL. */
void quarantine_close(struct quarantine *quarantine);
void quarantine_free(struct quarantine *quarantine);

/* Moves the held files out of the folder of a session whose worker has gone, and returns their
 * descriptions. It blocks, and can be repeated after a crash. */
json_t *quarantine_collect(const struct quarantine *quarantine, const char *session,
                           const char *session_folder, bool also_released);
/* Stores those descriptions, which it steals and which may be NULL. */
void quarantine_keep(struct quarantine *quarantine, struct ownership ownership, json_t *downloads);
/* The session's replay has been deleted. */
void quarantine_forget(struct quarantine *quarantine, const char *session);

/* The caller frees it. */
char *quarantine_folder(const struct quarantine *quarantine, const char *session);

int quarantine_open_file(const struct quarantine *quarantine, const json_t *download,
                         struct error *err);

enum quarantine_action {
    QUARANTINE_READ,
    QUARANTINE_RELEASE,
    QUARANTINE_REJECT,
    QUARANTINE_REMOVE
};

/* Records an action on a download. Rejecting and removing delete the file. `done` gets the
 * download as it then is, or NULL and why not. Everything is borrowed, and `reason` may be NULL. */
void quarantine_act(struct quarantine *quarantine, enum quarantine_action kind, json_t *download,
                    json_t *actor, const char *reason,
                    void (*done)(void *owner, json_t *download, const struct error *err),
                    void *owner);
