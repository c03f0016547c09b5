#include "server/daemon/store/tokens.h"

#include "common/clock.h"
#include "common/crypto.h"
#include "common/file.h"
#include "common/log.h"
#include "common/text.h"
#include "server/daemon/store/sql.h"

#include <unistd.h>

#define ID_LENGTH 16
#define SECRET_LENGTH 40
#define CLOCKS_DIFFER_MS (60 * 1000)
#define ACCESS_TOKENS_KEPT 10000
#define SWEPT_AT_ONCE 20

/* A session's token is good only while that session lives, whatever became of its deletion. */
#define FIND_BY(column)                                                               \
    "SELECT document FROM tokens WHERE " column " = ? AND (session IS NULL OR EXISTS" \
    " (SELECT 1 FROM sessions WHERE id = tokens.session AND state NOT IN ('ended', 'failed')))"

static const char REVOKE_SESSION[] = "DELETE FROM tokens WHERE session = ?";

static json_t *draft_with(json_t *document, const char *id, const char *secret, const char *parent,
                          int64_t expires_ms)
{
    json_t *whole =
        json_pack("{ss sn ss sn sn so so}", "id", id, "role", "subject", id, "project", "session",
                  "created_at", json_time(clock_wall_ms()), "expires_at", json_time(expires_ms));
    json_object_update_new(whole, document);
    json_object_update_new(whole, json_pack("{ss*}", "parent", parent));
    return json_pack("{ss ss sO ss ss? so}", "kind", "token", "name", id, "project",
                     json_object_get(whole, "project"), "hash",
                     crypto_sha256(secret, strlen(secret)).text, "parent", parent, "document",
                     whole);
}

static char *random_text(const char *prefix, int node_length, const char *node, size_t length)
{
    AUTO_FREE char *random = xmalloc(length + 1);
    crypto_random_name(random, length + 1);
    return xasprintf("%s%.*s%s", prefix, node_length, node, random);
}

json_t *tokens_draft(json_t *document, const char *parent, int64_t expires_ms, json_t **shown)
{
    /* A session's token stays on its node, so it starts as the session's id does: "NODE-". */
    const char *session = json_get_string(document, "session", ""), *dash = strchr(session, '-');
    int node_length = dash ? (int)(dash + 1 - session) : 0;
    AUTO_FREE char *id = random_text("", node_length, session, ID_LENGTH);
    AUTO_FREE char *secret = random_text(TOKENS_SECRET_PREFIX, node_length, session, SECRET_LENGTH);
    json_t *draft = draft_with(document, id, secret, parent, expires_ms);
    /* A fleet keeps only the tokens that descend from the first, which is never revoked. */
    if (!parent)
        json_object_set_new(draft, "parent", json_string(TOKENS_FIRST_ADMIN));
    *shown = json_copy(json_object_get(draft, "document"));
    json_object_set_new(*shown, "token", json_string(secret));
    return draft;
}

bool tokens_insert(struct database *database, const json_t *draft, struct error *err)
{
    json_t *document = json_object_get(draft, "document");
    return database_run(database, "INSERT OR REPLACE INTO tokens VALUES (?, ?, ?, ?, ?, ?)",
                        json_pack("[O O O O O O]", json_object_get(draft, "name"),
                                  json_object_get(draft, "hash"), json_object_get(draft, "parent"),
                                  json_object_get(draft, "project"),
                                  json_object_get(document, "session"), document),
                        err);
}

json_t *tokens_mint(struct database *database, json_t *document, const char *parent,
                    int64_t expires_ms, struct error *err)
{
    json_auto_t *shown = NULL;
    json_auto_t *draft = tokens_draft(document, parent, expires_ms, &shown);
    return tokens_insert(database, draft, err) ? STEAL(shown) : NULL;
}

bool tokens_set_admin(struct database *database, const char *data_dir, const char *secret,
                      struct error *err)
{
    AUTO_FREE char *path = xasprintf("%s/admin.token", data_dir);
    AUTO_FREE char *line = xasprintf("%s\n", secret);
    json_auto_t *draft = draft_with(json_pack("{ss ss}", "role", "admin", "project", "default"),
                                    TOKENS_FIRST_ADMIN, secret, NULL, 0);
    /* It is always the first row, so that a list's cursor means the same on every node of a fleet.
     */
    return tokens_insert(database, draft, err) &&
           database_run(database, "UPDATE OR IGNORE tokens SET rowid = 1 WHERE id = ?",
                        json_pack("[s]", TOKENS_FIRST_ADMIN), err) &&
           file_commit(AT_FDCWD, path, 0600, line, strlen(line), err);
}

bool tokens_ensure_admin(struct database *database, const char *data_dir, struct error *err)
{
    AUTO_FREE char *path = xasprintf("%s/admin.token", data_dir);
    json_auto_t *known = tokens_document(database, TOKENS_FIRST_ADMIN, err);
    if (known ? access(path, F_OK) == 0 : err->code != ERROR_UNAUTHORIZED)
        return known;
    AUTO_FREE char *secret = random_text(TOKENS_SECRET_PREFIX, 0, "", SECRET_LENGTH);
    log_info("writing a new admin token to %s", path);
    return tokens_set_admin(database, data_dir, secret, err);
}

static int64_t expiry_of(const json_t *document)
{
    int64_t expires_ms = 0;
    clock_parse(json_get_string(document, "expires_at", ""), &expires_ms);
    return expires_ms;
}

static bool check_dates(const json_t *document, struct error *err)
{
    int64_t expires_ms = expiry_of(document), now_ms = clock_wall_ms(), created_ms = 0;
    if (!expires_ms)
        return true;
    if (expires_ms <= now_ms)
        return error_set(err, ERROR_UNAUTHORIZED, "the token has expired");
    /* If the clock has been set back, the token would otherwise live that much longer. */
    clock_parse(json_get_string(document, "created_at", ""), &created_ms);
    return created_ms <= now_ms + CLOCKS_DIFFER_MS ||
           error_set(err, ERROR_UNAUTHORIZED,
                     "the token was made at a later time than the server's clock now shows; set "
                     "the clock right, or make a new token");
}

static json_t *tokens_find(struct database *database, const char *sql, const char *key,
                           struct error *err)
{
    json_auto_t *document = database_recall(database, sql, key, err);
    const char *session = json_get_string(document, "session", NULL);
    bool revoked = session && database_is_deferred(database, REVOKE_SESSION, session);
    if (revoked || (!document && err->code == ERROR_NOT_FOUND))
        error_set(err, ERROR_UNAUTHORIZED, "the token is unknown, revoked, or its session ended");
    return document && !revoked && check_dates(document, err) ? STEAL(document) : NULL;
}

json_t *tokens_document(struct database *database, const char *id, struct error *err)
{
    json_t *kept = json_object_get(database_access_tokens(database), id);
    if (kept)
        return check_dates(kept, err) ? json_incref(kept) : NULL;
    return tokens_find(database, FIND_BY("id"), id, err);
}

char *tokens_hash(struct database *database, const char *id, struct error *err)
{
    json_auto_t *row = database_recall(
        database, "SELECT json_object('hash', hash) FROM tokens WHERE id = ?", id, err);
    return json_copy_string(row, "hash");
}

#define SESSION_PARENTS "SELECT DISTINCT json_array(session, parent) FROM tokens WHERE session"

json_t *tokens_session_parents(struct database *database, const char *session, struct error *err)
{
    return session ? database_rows(database, SESSION_PARENTS " = ?", json_pack("[s]", session), err)
                   : database_rows(database, SESSION_PARENTS " > ''", json_array(), err);
}

bool tokens_keep_in_memory(struct database *database, json_t *document, struct error *err)
{
    json_t *all = database_access_tokens(database), *each;
    const char *id = json_get_string(document, "id", ""), *key;
    void *next;
    if (!json_object_get(all, id) && json_object_size(all) >= ACCESS_TOKENS_KEPT) {
        json_object_foreach_safe(all, next, key, each)
            if (!check_dates(each, err))
                json_object_del(all, key);
        if (json_object_size(all) >= ACCESS_TOKENS_KEPT)
            return error_set(err, ERROR_AT_CAPACITY, "%d access tokens are in use already",
                             ACCESS_TOKENS_KEPT);
    }
    return json_object_set(all, id, document) == 0;
}

bool tokens_read(const json_t *document, struct token *token, struct error *err)
{
    *token = (struct token){
        .role = role_from_name(json_get_string(document, "role", NULL)),
        .from_provider = json_object_get(document, "person"),
        .expires_ms = expiry_of(document),
    };
    text_copy(token->id, sizeof(token->id), json_get_string(document, "id", ""));
    text_copy(token->subject, sizeof(token->subject), json_get_string(document, "subject", ""));
    text_copy(token->project, sizeof(token->project), json_get_string(document, "project", ""));
    text_copy(token->session, sizeof(token->session), json_get_string(document, "session", ""));
    token->crosses_projects = text_equal(token->id, TOKENS_FIRST_ADMIN);
    if (!roles_parse(json_object_get(document, "roles"), &token->roles, err))
        return false;
    token->roles |= token->role;
    return true;
}

bool tokens_authenticate(struct database *database, const char *secret, struct token *token,
                         struct error *err)
{
    /* The time that looking up a hash takes reveals nothing about the secret. */
    json_auto_t *document =
        tokens_find(database, FIND_BY("hash"), crypto_sha256(secret, strlen(secret)).text, err);
    return document && tokens_read(document, token, err);
}

json_t *tokens_list(struct database *database, const struct token *caller, const char *session,
                    bool with_sessions, struct page page, struct error *err)
{
    return database_page(database, "tokens",
                         "(?1 IS NULL OR project = ?1) AND (session IS ?2 OR ?2 IS NULL AND ?3)",
                         json_pack("[s? s? i]", caller->crosses_projects ? NULL : caller->project,
                                   session, with_sessions),
                         page, err);
}

#define SIGN_INS \
    "SELECT json_quote(id) FROM tokens WHERE session IS NULL AND document -> 'person' IS NOT NULL"

json_t *tokens_stale_sign_ins(struct database *database, const json_t *person, int kept,
                              struct error *err)
{
    return database_rows(database,
                         SIGN_INS
                         " AND (document ->> 'expires_at' < ?1 OR json_quote(id) IN (" SIGN_INS
                         " AND document ->> '$.person.id' = ?2 ORDER BY rowid DESC LIMIT -1"
                         " OFFSET ?3)) LIMIT ?4",
                         json_pack("[o s i i]", json_time(clock_wall_ms()),
                                   json_get_string(person, "id", ""), kept, SWEPT_AT_ONCE),
                         err);
}

json_t *tokens_of_device(struct database *database, const char *id, struct error *err)
{
    json_auto_t *document = tokens_document(database, id, err);
    const json_t *person = json_object_get(document, "person");
    return document ? database_rows(database,
                                    SIGN_INS " AND (id = ? OR document ->> '$.person.id' = ? AND"
                                             " document ->> '$.person.device' = ?)",
                                    json_pack("[s s? s?]", id, json_get_string(person, "id", NULL),
                                              json_get_string(person, "device", NULL)),
                                    err)
                    : NULL;
}

bool tokens_check_revocable(struct database *database, const struct token *by, const char *id,
                            struct error *err)
{
    json_auto_t *document = database_row(database, "SELECT document FROM tokens WHERE id = ?",
                                         json_pack("[s]", id), err);
    if (!document && err->code != ERROR_NOT_FOUND)
        return false;
    if (!document || !token_reaches_project(by, json_get_string(document, "project", NULL)))
        return error_set(err, ERROR_NOT_FOUND, "there is no token with the id \"%.64s\"", id);
    return !text_equal(id, TOKENS_FIRST_ADMIN) ||
           error_set(err, ERROR_FORBIDDEN,
                     "to replace the first admin token, delete admin.token and restart; in a "
                     "fleet, change its admin_token");
}

bool tokens_delete(struct database *database, const char *id, struct error *err)
{
    return database_run(database,
                        "WITH RECURSIVE family (id) AS (SELECT ? UNION"
                        "  SELECT tokens.id FROM tokens JOIN family ON tokens.parent = family.id)"
                        " DELETE FROM tokens WHERE id IN family",
                        json_pack("[s]", id), err);
}

void tokens_revoke_session(struct database *database, const char *session)
{
    database_defer(database, REVOKE_SESSION, json_pack("[s]", session));
}
