/* Named browser profiles: who may use which, and what is kept of each. A profile is a row that
 * describes it and a sealed file, DATA_DIR/profiles/PROJECT/NAME. It is in use for as long as the
 * record of a live session names it, so that needs no state of its own. */
#pragma once

#include "server/api/route.h"
#include "server/server.h"

extern const struct route profile_routes[];

/* Checks a token's `profiles`: names, or beginnings of names with a final "*". */
bool profiles_check_grants(const json_t *grants, struct error *err);
/* `grants` is the token's document. The error names what is wrong with the name or the token. */
bool profiles_allow(const struct token *token, const json_t *grants, const char *name,
                    struct error *err);

/* Gives a record that names a saved profile the policy under which that was saved. */
bool profiles_choose_policy(struct server *server, const struct token *token, json_t *record,
                            struct error *err);
/* May a session with this record start? The record must be saved before the loop's next turn,
 * for that is what keeps a second writer out. */
bool profiles_admit(struct server *server, const struct token *token, const json_t *grants,
                    const json_t *record, struct error *err);

/* The caller frees it. */
char *profiles_path(const struct server *server, const char *project, const char *name);
/* The live sessions that use it: [{id, read_only}]. */
json_t *profiles_users(struct server *server, const char *project, const char *name,
                       struct error *err);
/* The profile that a session with this record saves when it ends, or NULL. */
const char *profiles_written_by(const json_t *record);
