/* The requests to an OpenID Connect provider. Each blocks, so they run on threads. They keep
 * nothing, which lets any node of a fleet finish a sign-in that another began.
 *
 * A provider that does not answer, or answers with nonsense, gives ERROR_UNAVAILABLE. */
#pragma once

#include "common/json.h"

/* Begins the code flow: {url, state, verifier}. The browser goes to `url`, and keeps the rest. With
 * `fresh`, the provider asks who is there even if it remembers. */
json_t *provider_start(const json_t *settings, bool fresh, struct error *err);
/* Trades the code for an ID token, checks that, and gives its claims with the provider's other
 * claims about the person. */
json_t *provider_finish(const json_t *settings, const char *code, const char *verifier,
                        struct error *err);
/* {keys, scopes}: the provider's public keys, and what a client should ask for. */
json_t *provider_describe(const json_t *settings, struct error *err);
