/* The stored tokens. Only a hash of each secret is kept.
 *
 * A token's document is {id, role, subject, project, session, policies, isolation, profiles,
 * volumes, created_at, expires_at}. It may also have `roles`, if it has several; `created_by`;
 * `parent`; `shared_by`, for a link to a session; and `person`, for a sign-in. */
#pragma once

#include "server/daemon/store/database.h"
#include "server/protocol/limits.h"
#include "server/protocol/token.h"

#define TOKENS_FIRST_ADMIN "admin" /* its id */
#define TOKENS_SECRET_PREFIX "dbx_"

/* Makes the first admin token, unless DATA_DIR/admin.token holds it already. Deleting that file
 * replaces the token at the next start. */
bool tokens_ensure_admin(struct database *database, const char *data_dir, struct error *err);
/* The same with a given secret. */
bool tokens_set_admin(struct database *database, const char *data_dir, const char *secret,
                      struct error *err);

/* Steals `document`, which needs a role and a project, and returns it whole with `token`, the
 * secret. Revoking `parent`, which may be NULL, revokes the new token too. */
json_t *tokens_mint(struct database *database, json_t *document, const char *parent,
                    int64_t expires_ms, struct error *err);
/* The two steps of that. The draft is a record as records.h describes it, and `shown` gets what
 * tokens_mint() returns. */
json_t *tokens_draft(json_t *document, const char *parent, int64_t expires_ms, json_t **shown);
bool tokens_insert(struct database *database, const json_t *draft, struct error *err);

bool tokens_read(const json_t *document, struct token *token, struct error *err);
/* Both fail with ERROR_UNAUTHORIZED for a token that is unknown, revoked or expired. */
bool tokens_authenticate(struct database *database, const char *secret, struct token *token,
                         struct error *err);
json_t *tokens_document(struct database *database, const char *id, struct error *err);
/* The hash of a stored token's secret, to be freed. */
char *tokens_hash(struct database *database, const char *id, struct error *err);
/* [[session, parent]] for the tokens of one session, or with NULL of all, without repeats. */
json_t *tokens_session_parents(struct database *database, const char *session, struct error *err);
/* Makes tokens_document() know an OAuth access token until it expires. It has no secret here, and
 * is neither stored nor listed. */
bool tokens_keep_in_memory(struct database *database, json_t *document, struct error *err);

/* The ids of some sign-ins to delete: any that have expired, and this person's but for the newest
 * `kept`. */
json_t *tokens_stale_sign_ins(struct database *database, const json_t *person, int kept,
                              struct error *err);
/* The ids of this sign-in and of its person's others on that device. A plain token has none. */
json_t *tokens_of_device(struct database *database, const char *id, struct error *err);

/* Those that `caller` reaches: of one session, or with NULL of none unless `with_sessions`. */
json_t *tokens_list(struct database *database, const struct token *caller, const char *session,
                    bool with_sessions, struct page page, struct error *err);
bool tokens_check_revocable(struct database *database, const struct token *by, const char *id,
                            struct error *err);
/* With all that derive from it. */
bool tokens_delete(struct database *database, const char *id, struct error *err);
/* Of one that has ended. They are refused from now on, even while the write has to wait. */
void tokens_revoke_session(struct database *database, const char *session);
