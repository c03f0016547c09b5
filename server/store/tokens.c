#include "server/store/tokens.h"

#include "common/clock.h"
#include "common/crypto.h"
#include "common/file.h"
#include "common/log.h"
#include "common/text.h"

#include <unistd.h>

#define FIRST_ADMIN_ID "admin"

static json_t *tokens_store(struct database *database, json_t *document, const char *id,
                            const char *parent, int64_t expires_ms, struct error *err)
{
    char random[41];
    crypto_random_name(random, sizeof(random));
    AUTO_FREE char *secret = xasprintf("dbx_%s", random);

    json_auto_t *whole =
        json_pack("{ss sn ss sn sn so so}", "id", id, "role", "subject", id, "project", "session",
                  "created_at", json_time(clock_wall_ms()), "expires_at", json_time(expires_ms));
    json_object_update_new(whole, document);
    if (!database_run(database, "INSERT OR REPLACE INTO tokens VALUES (?, ?, ?, ?, ?, ?)",
                      json_pack("[s s s? O O O]", id, crypto_sha256(secret, strlen(secret)).text,
                                parent, json_object_get(whole, "project"),
                                json_object_get(whole, "session"), whole),
                      err))
        return NULL;
    json_object_set_new(whole, "token", json_string(secret));
    return STEAL(whole);
}

json_t *tokens_mint(struct database *database, json_t *document, const char *parent,
                    int64_t expires_ms, struct error *err)
{
    char id[17];
    crypto_random_name(id, sizeof(id));
    return tokens_store(database, document, id, parent, expires_ms, err);
}

bool tokens_ensure_admin(struct database *database, const char *data_dir, struct error *err)
{
    AUTO_FREE char *path = xasprintf("%s/admin.token", data_dir);
    json_auto_t *known = tokens_document(database, FIRST_ADMIN_ID, err);
    if (known && access(path, F_OK) == 0)
        return true;

    json_auto_t *minted =
        tokens_store(database, json_pack("{ss ss}", "role", "admin", "project", "default"),
                     FIRST_ADMIN_ID, NULL, 0, err);
    if (!minted)
        return false;
    AUTO_FREE char *line = xasprintf("%s\n", json_get_string(minted, "token", ""));
    log_info("writing a new admin token to %s", path);
    return file_replace(AT_FDCWD, path, 0600, line, strlen(line), err);
}

static int64_t expiry_of(const json_t *document)
{
    int64_t expires_ms = 0;
    clock_parse(json_get_string(document, "expires_at", ""), &expires_ms);
    return expires_ms;
}

static json_t *tokens_find(struct database *database, const char *sql, const char *key,
                           struct error *err)
{
    json_auto_t *document = database_row(database, sql, json_pack("[s]", key), err);
    if (!document && err->code == ERROR_NOT_FOUND)
        error_set(err, ERROR_UNAUTHORIZED, "the token is unknown, revoked, or its session ended");
    if (document && expiry_of(document) && expiry_of(document) <= clock_wall_ms()) {
        error_set(err, ERROR_UNAUTHORIZED, "the token has expired");
        return NULL;
    }
    return STEAL(document);
}

json_t *tokens_document(struct database *database, const char *id, struct error *err)
{
    return tokens_find(database, "SELECT document FROM tokens WHERE id = ?", id, err);
}

bool tokens_authenticate(struct database *database, const char *secret, struct token *token,
                         struct error *err)
{
    /* Looking up a hash tells a guesser's stopwatch nothing about the secret. */
    json_auto_t *document = tokens_find(database, "SELECT document FROM tokens WHERE hash = ?",
                                        crypto_sha256(secret, strlen(secret)).text, err);
    if (!document)
        return false;
    *token = (struct token){
        .role = role_from_name(json_get_string(document, "role", NULL)),
        .expires_ms = expiry_of(document),
    };
    text_copy(token->id, sizeof(token->id), json_get_string(document, "id", ""));
    text_copy(token->subject, sizeof(token->subject), json_get_string(document, "subject", ""));
    text_copy(token->project, sizeof(token->project), json_get_string(document, "project", ""));
    text_copy(token->session, sizeof(token->session), json_get_string(document, "session", ""));
    token->crosses_projects = text_equal(token->id, FIRST_ADMIN_ID);
    return true;
}

bool tokens_revoke(struct database *database, const struct token *by, const char *id,
                   struct error *err)
{
    json_auto_t *document = database_row(database, "SELECT document FROM tokens WHERE id = ?",
                                         json_pack("[s]", id), err);
    if (!document && err->code != ERROR_NOT_FOUND)
        return false;
    if (!document || !token_reaches_project(by, json_get_string(document, "project", NULL)))
        return error_set(err, ERROR_NOT_FOUND, "there is no token with the id \"%.64s\"", id);
    if (text_equal(id, FIRST_ADMIN_ID))
        return error_set(err, ERROR_FORBIDDEN,
                         "to replace the first admin token, delete admin.token and restart");
    return database_run(database,
                        "WITH RECURSIVE family (id) AS (SELECT ? UNION"
                        "  SELECT tokens.id FROM tokens JOIN family ON tokens.parent = family.id)"
                        " DELETE FROM tokens WHERE id IN family",
                        json_pack("[s]", id), err);
}

bool tokens_revoke_session(struct database *database, const char *session, struct error *err)
{
    return database_run(database, "DELETE FROM tokens WHERE session = ?", json_pack("[s]", session),
                        err);
}
