/* Single sign-on for the console: OpenID Connect's code flow with PKCE. It ends in an ordinary
 * token that has a `person`, so nothing else in the server needs the provider. */
#pragma once

#include "server/daemon/http/route.h"

#include <uv.h>

struct records;

/* `settings` is NULL on a server without a provider, whose routes then say so. */
struct sign_in *sign_in_open(uv_loop_t *loop, const json_t *settings, struct records *records);
/* Refuses the sign-ins that are under way. Free it with free() once the loop is idle. */
void sign_in_close(struct sign_in *sign_in);

extern const struct route sign_in_routes[];
