/* /mcp as an OAuth resource server. It tells clients where to get an access token, and checks those
 * against the provider's keys, which it fetches in the background. */
#pragma once

#include "server/daemon/http/route.h"
#include "server/daemon/store/database.h"
#include "server/protocol/token.h"

/* `settings` is NULL on a server without a provider, which then takes no access token. */
struct resource *resource_open(uv_loop_t *loop, const json_t *settings, struct database *database);
/* Close it, run the loop until it is idle, and then free it. Both accept NULL. */
void resource_close(struct resource *resource);
void resource_free(struct resource *resource);

/* Whether this is meant as an access token. Ours never have a dot. */
bool resource_claims(const struct resource *resource, const char *secret);
bool resource_authenticate(struct resource *resource, const struct request *request,
                           const char *secret, struct token *token, struct error *err);
/* The WWW-Authenticate header that leads a client of this route to the provider, or NULL. */
const char *resource_challenge(const struct resource *resource, const struct route *route);

extern const struct route resource_routes[];
