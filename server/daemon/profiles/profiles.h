/* Named browser profiles: who may use which, and what is kept of each. A profile is a row that
 * describes it and a sealed file, DATA_DIR/profiles/PROJECT/NAME. It is in use for as long as the
 * record of a live session names it, so that needs no state of its own. */
#pragma once

#include "server/daemon/http/route.h"
#include "server/daemon/sealed/sealed.h"

struct profiles {
    const struct config *config;
    struct database *database;
    struct vault *vault;
};

extern const struct route profile_routes[];

/* May the token use this profile? The error names what is wrong with the name or the token. */
bool profiles_allow(struct profiles *profiles, const struct token *token, const char *name,
                    struct error *err);

/* These three check the token's grant, and act in its project. */
json_t *profiles_find(struct profiles *profiles, const struct token *token, const char *name,
                      struct error *err);
/* Makes an empty one, which has a row and no file until a session saves it. */
bool profiles_create(struct profiles *profiles, const struct token *token, const char *name,
                     struct error *err);
/* Returns what it was. */
json_t *profiles_delete(struct profiles *profiles, const struct token *token, const char *name,
                        struct error *err);

/* Does names_take_policy() for the record's profile, if it has one. */
bool profiles_choose_policy(struct profiles *profiles, const struct token *token,
                            const struct session_record *record, json_t **policy,
                            struct error *err);
/* May a session with this record start? The record must be saved before the loop's next turn,
 * for that is what keeps a second writer out. */
bool profiles_admit(struct profiles *profiles, const struct token *token,
                    const struct session_record *record, struct error *err);

struct sealed profiles_file(const struct profiles *profiles, const char *project, const char *name);
