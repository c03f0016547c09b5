/* Secrets at rest: sealed with AES-256-GCM under DATA_DIR/secrets.key, and bound to their project
 * and name. A sealed secret is base64 of a version byte, the nonce, the tag and the ciphertext. */
#pragma once

#include "common/json.h"
#include "server/daemon/store/database.h"

#define VAULT_KEY_SIZE 32

struct vault *vault_open(struct database *database, const char *data_dir, struct error *err);
void vault_close(struct vault *vault);

/* Checks and stores the document. */
bool vault_put(struct vault *vault, const char *project, const char *name, const json_t *document,
               struct error *err);
/* {NAME: document with its value} for an array of names. */
json_t *vault_unseal(struct vault *vault, const char *project, const json_t *names,
                     struct error *err);

/* A key for one `part` of a session, which tells nothing about the vault's own. It is hexadecimal,
 * and to be freed. Safe in any thread. */
char *vault_session_key(const struct vault *vault, const char *part, const char *session);
