/* Who a request comes from. The control plane takes one of our tokens as its API key. It hands out
 * access tokens, each for one sandbox or volume: SCOPE.TOKEN.SIGNATURE, where TOKEN is the id of
 * the token that asked. An access token acts as that token, and is good for as long as that one is.
 */
#pragma once

#include "server/daemon/e2b/e2b.h"

/* The `authenticate` of a dialect, for an API key: a token's secret, which may follow "e2b_" as it
 * is or in hexadecimal, since some clients insist on that form. */
bool e2b_authenticate_key(void *owner, struct request *request, const char *key, struct error *err);
/* The same for a sandbox's access token. The request's token is then good for that session only. */
bool e2b_authenticate_guest(void *owner, struct request *request, const char *secret,
                            struct error *err);

/* The `envdAccessToken` for a token that may see the session, to be freed. It is always the same.
 */
char *e2b_access_token(struct session *session, const struct token *token, struct error *err);
/* For a signed URL, which names no sandbox: the one access token of a live session that `matches`
 * accepts, to be freed. Pass it to e2b_authenticate_guest(). */
char *e2b_find_access_token(struct e2b *e2b, bool (*matches)(void *owner, const char *access_token),
                            void *owner, struct error *err);

/* An access token for any `kind` of thing, such as "volume", to be freed. `scope` names the thing.
 */
char *e2b_sign(const struct sessions *sessions, const char *kind, const char *scope,
               const char *token_id, struct error *err);
/* Checks one, sets the request's token, and returns the scope, to be freed. `secret` may be NULL.
 */
char *e2b_verify(struct e2b *e2b, struct request *request, const char *kind, const char *secret,
                 struct error *err);

/* For the ports' listener: whether `secret` is a `trafficAccessToken` of the session. */
bool e2b_admits_traffic(void *owner, const char *session, const char *secret);

/* "user" or "root": the guest's user that ?username= or Basic authentication names. Whether the
 * caller may be root is for the worker to say. */
const char *e2b_user(const struct request *request, struct error *err);
