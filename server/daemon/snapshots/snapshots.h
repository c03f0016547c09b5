/* The stored snapshots. Each has a folder, DATA_DIR/snapshots/ID, and a row that says whose it is
 * and what a session made from it inherits. A folder with a suffix is temporary: it is a fork's, or
 * is being made or removed. */
#pragma once

#include "common/link.h"
#include "server/daemon/http/route.h"
#include "server/protocol/session_record.h"

#include <uv.h>

struct snapshots {
    uv_loop_t *loop;
    const struct config *config;
    struct database *database;
    struct vault *vault;
    struct images *images;
    struct thread_pool *readers; /* of snapshots' folders, for requests */
    size_t exports;              /* under way */
};

extern const struct route snapshot_routes[];

/* Removes what a crash left. Call it before sessions are adopted. */
bool snapshots_open(struct snapshots *snapshots, struct error *err);
void snapshots_close(struct snapshots *snapshots);

/* To be freed. */
char *snapshots_folder(const struct snapshots *snapshots, const char *id);
/* The key that seals what a session's machine saves. To be freed. */
char *snapshots_key(const struct snapshots *snapshots, const char *session);
/* The image of a snapshot of `session`, as images_get_snapshot() gives it. */
struct image *snapshots_image(struct snapshots *snapshots, const char *folder, const char *session);
/* Where a session's supervisor saves its machine. To be freed. */
char *snapshots_saved_folder(const struct snapshots *snapshots, const char *session);
/* Moves the session's saved machine to a temporary folder for this new id, and returns that. */
char *snapshots_take_saved(struct snapshots *snapshots, const char *session, const char *id,
                           struct error *err);
/* Removes a folder, off the loop. Machines that have started from it are not affected. */
void snapshots_discard(struct snapshots *snapshots, const char *folder);

/* May the session make one more? `bytes` is 0 while its size is not known. */
bool snapshots_check_room(struct snapshots *snapshots, const char *project, const char *session,
                          uint64_t bytes, struct error *err);
/* Keeps the saved machine of the document's `session`, and ends `stream` with the whole document.
 * Steals `document`. On failure it leaves the stream alone. */
bool snapshots_keep(struct snapshots *snapshots, json_t *document, struct stream *stream,
                    struct error *err);
/* Returns its document. One that a live session was made from is an ERROR_CONFLICT. */
json_t *snapshots_delete(struct snapshots *snapshots, const struct token *token, const char *id,
                         struct error *err);
/* Makes `record` that of a session from the snapshot that `fields` name. */
bool snapshots_shape_record(struct snapshots *snapshots, const struct token *token,
                            const json_t *fields, struct session_record *record, struct error *err);
