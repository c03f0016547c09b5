/* The stored snapshots: a folder each, DATA_DIR/snapshots/ID, and a row that says whose it is and
 * what a session made from it inherits. One with a suffix is a fork's, or on its way in or out. */
#pragma once

#include "server/session/petition.h"

/* Removes what a crash left. Call it before sessions are adopted. */
bool snapshots_open(struct server *server, struct error *err);

/* To be freed. */
char *snapshots_folder(const struct server *server, const char *id);
/* The key that seals what a session's machine saves. To be freed. */
char *snapshots_key(const struct server *server, const char *session);
/* The image of a snapshot of `session`, as images_get_snapshot() gives it. */
struct image *snapshots_image(struct server *server, const char *folder, const char *session);
/* Where a session's keeper saves its machine. To be freed. */
char *snapshots_saved_folder(const struct server *server, const char *session);
/* Gives the session's saved machine a passing folder of its own, and returns that. */
char *snapshots_take_saved(struct session *session, const char *id, struct error *err);
/* Removes a folder, off the loop. Machines that have started from it are not affected. */
void snapshots_discard(struct server *server, const char *folder);

bool snapshots_permit(const struct petition *petition, struct error *err);
bool snapshots_keep(const struct petition *petition, struct error *err);

/* The document of a snapshot that `token` may see. */
json_t *snapshots_find(struct server *server, const struct token *token, const char *id,
                       struct error *err);
/* Returns its document. One that a live session was made from is an ERROR_CONFLICT. */
json_t *snapshots_delete(struct server *server, const struct token *token, const char *id,
                         struct error *err);
/* Copies what a guest keeps in its memory, and so cannot be asked for anew, between a session's
 * record and a snapshot's document, either way. */
void snapshots_inherit(json_t *to, const json_t *from);
/* Makes `record` that of a session from the snapshot that `fields` name. */
bool snapshots_shape_record(struct server *server, const struct creator *creator,
                            const json_t *fields, json_t *record, struct error *err);
