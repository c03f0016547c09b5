#include "server/daemon/e2b/access.h"

#include "common/crypto.h"
#include "common/text.h"
#include "server/daemon/config/config.h"
#include "server/daemon/e2b/sandbox.h"
#include "server/daemon/e2b/signed_url.h"
#include "server/daemon/http/request.h"
#include "server/daemon/ports/ports.h"
#include "server/daemon/store/tokens.h"
#include "server/daemon/store/vault.h"

#include <openssl/crypto.h>

#define SANDBOX "sandbox"
#define SIGNATURE_LENGTH 32

static char *secret_in_key(const char *key)
{
    const char *rest = text_after(key, "e2b_");
    if (!rest)
        return xstrdup(key);
    size_t size = strlen(rest) / 2;
    AUTO_FREE char *secret = xcalloc(1, size + 1);
    return text_to_bytes(rest, secret, size) && strlen(secret) == size ? STEAL(secret)
                                                                       : xstrdup(rest);
}

bool e2b_authenticate_key(void *owner, struct request *request, const char *key, struct error *err)
{
    if (!key)
        return error_set(err, ERROR_UNAUTHORIZED,
                         "set E2B_API_KEY to an agent's token, or send it as X-API-KEY");
    AUTO_FREE char *secret = secret_in_key(key);
    if (request->http->ops->authenticate(request->http->owner, request, secret, NULL, err))
        return true;
    if (err->code == ERROR_UNAUTHORIZED && !text_after(secret, TOKENS_SECRET_PREFIX))
        error_set(err, ERROR_UNAUTHORIZED,
                  "this is a Deskbox server, so E2B_API_KEY must be one of its tokens");
    return false;
}

char *e2b_sign(const struct sessions *sessions, const char *kind, const char *scope,
               const char *token_id, struct error *err)
{
    /* The first admin token keeps its id when it is replaced, but not its hash. */
    AUTO_FREE char *hash = tokens_hash(sessions->database, token_id, err);
    if (!hash)
        return NULL;
    AUTO_FREE char *signed_text = xasprintf("%s/%s/%s/%s", kind, hash, token_id, scope);
    AUTO_FREE char *mac = vault_session_key(sessions->vault, "e2b", signed_text);
    return xasprintf("%s.%s.%.*s", scope, token_id, SIGNATURE_LENGTH, mac);
}

/* Ends `text` at its last dot, and returns what followed. */
static const char *cut_last(char *text)
{
    char *dot = strrchr(text, '.');
    if (dot)
        *dot = '\0';
    return dot ? dot + 1 : "";
}

char *e2b_verify(struct e2b *e2b, struct request *request, const char *kind, const char *secret,
                 struct error *err)
{
    if (!secret) {
        error_set(err, ERROR_UNAUTHORIZED, "send the access token that came with the %s", kind);
        return NULL;
    }
    const char *node = e2b->sessions->config->node;
    int named = (int)strcspn(secret, "-.");
    if (e2b->sessions->config->fleet && secret[named] == '-' &&
        text_after(secret, node) != secret + named) {
        error_set(err, ERROR_UNAVAILABLE,
                  "this belongs to node %.*s and has reached node %s; send it through the front "
                  "door, or wait until that has found the node",
                  MIN(named, NAME_SIZE), secret, node);
        return NULL;
    }
    AUTO_FREE char *scope = xstrdup(secret);
    cut_last(scope);
    const char *token_id = cut_last(scope);
    AUTO_FREE char *proper = e2b_sign(e2b->sessions, kind, scope, token_id, err);
    if (!proper && err->code != ERROR_NOT_FOUND)
        return NULL;
    if (!proper || strlen(proper) != strlen(secret) ||
        CRYPTO_memcmp(proper, secret, strlen(secret)) != 0) {
        error_set(err, ERROR_UNAUTHORIZED,
                  "the %s's access token is wrong, or the token that it came from is gone", kind);
        return NULL;
    }
    json_auto_t *document = request->http->ops->check_token(request->http->owner, token_id, err)
                                ? tokens_document(e2b->sessions->database, token_id, err)
                                : NULL;
    return document && tokens_read(document, &request->token, err) ? STEAL(scope) : NULL;
}

bool e2b_admits_traffic(void *owner, const char *session, const char *secret)
{
    struct e2b *e2b = owner;
    struct request visitor = {.http = e2b->ports->http};
    AUTO_FREE char *scope = e2b_verify(e2b, &visitor, "traffic", secret, &(struct error){0});
    return text_equal(scope, session);
}

bool e2b_authenticate_guest(void *owner, struct request *request, const char *secret,
                            struct error *err)
{
    AUTO_FREE char *session = e2b_verify(owner, request, SANDBOX, secret, err);
    if (!session)
        return false;
    AUTO_FREE char *sandbox =
        request->wsi ? request_custom_header(request, "e2b-sandbox-id:") : NULL;
    AUTO_FREE char *named = sandbox ? e2b_session_id(owner, sandbox) : NULL;
    if (named && !text_equal(named, session))
        return error_set(err, ERROR_UNAUTHORIZED, "the access token is for another sandbox");
    return text_copy(request->token.session, sizeof(request->token.session), session);
}

/* e2b_find_access_token() tries the parents of each session's tokens. A session's creator is one
 * from the start, and whoever else connects becomes one here. */
static bool become_parent(struct session *session, const struct token *token, struct error *err)
{
    const struct session_record *record = &session->record;
    struct database *database = session->sessions->database;
    json_auto_t *pairs = tokens_session_parents(database, record->id, err);
    if (!pairs)
        return false;
    for (size_t i = 0; i < json_array_size(pairs); i++)
        if (json_array_has_string(json_array_get(pairs, i), token->id))
            return true;
    json_auto_t *child =
        tokens_mint(database,
                    json_pack("{ss ss ss ss}", "role", "agent", "subject", token->subject,
                              "project", record->project, "session", record->id),
                    token->id, token->expires_ms, err);
    return child;
}

char *e2b_access_token(struct session *session, const struct token *token, struct error *err)
{
    return become_parent(session, token, err)
               ? e2b_sign(session->sessions, SANDBOX, session->record.id, token->id, err)
               : NULL;
}

char *e2b_find_access_token(struct e2b *e2b, bool (*matches)(void *owner, const char *access_token),
                            void *owner, struct error *err)
{
    json_auto_t *pairs = tokens_session_parents(e2b->sessions->database, NULL, err);
    if (!pairs)
        return NULL;
    size_t index;
    json_t *pair;
    json_array_foreach(pairs, index, pair) {
        AUTO_FREE char *candidate =
            e2b_sign(e2b->sessions, SANDBOX, json_string_value(json_array_get(pair, 0)),
                     json_string_value(json_array_get(pair, 1)) ?: "", err);
        if (candidate && matches(owner, candidate))
            return STEAL(candidate);
    }
    error_set(err, ERROR_UNAUTHORIZED, SIGNED_URL_UNKNOWN);
    return NULL;
}

const char *e2b_user(const struct request *request, struct error *err)
{
    AUTO_FREE char *header =
        request->wsi ? request_header(request, WSI_TOKEN_HTTP_AUTHORIZATION) : NULL;
    AUTO_BUFFER struct buffer name = {0};
    const char *query = request_query(request, "username");
    if (query) {
        buffer_append_text(&name, query);
    } else if (header && strncasecmp(header, "Basic ", 6) == 0) {
        if (!crypto_base64_decode(&name, header + 6, strlen(header + 6))) {
            error_set(err, ERROR_BAD_REQUEST, "Basic authentication needs \"USER:\" in base64");
            return NULL;
        }
        name.length = strcspn(buffer_text(&name), ":");
    }
    if (name.length == 0 || text_equal(buffer_text(&name), "user"))
        return "user";
    if (text_equal(buffer_text(&name), "root"))
        return "root";
    error_set(err, ERROR_BAD_REQUEST,
              "a Deskbox session has no user \"%.40s\"; act as `user`, or as `root` under a policy "
              "with `sudo`",
              buffer_text(&name));
    return NULL;
}
