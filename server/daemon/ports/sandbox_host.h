/* The host names that E2B's SDKs make for a sandbox's ports by themselves: PORT-SANDBOX.DOMAIN. The
 * session's worker keeps who has enabled them, and opens a port at its first request. */
#pragma once

#include "server/daemon/sessions/sessions.h"

/* `base_url` is how a client reaches the API. Fails if the names could not work for that client. */
bool sandbox_host_is_usable(const struct sessions *sessions, const char *base_url,
                            struct error *err);
/* DOMAIN, to be freed. Where the names cannot work it is one that never resolves, since an SDK that
 * is given none uses E2B's. */
char *sandbox_host_domain(const struct sessions *sessions, const char *base_url);

/* `network` is E2B's object of that name, or NULL. Only `allowPublicTraffic` and `maskRequestHost`
 * are read. */
bool sandbox_host_check(const json_t *network, struct error *err);
/* Lets a running session's ports open in the name of `token`. Returns {domain}. */
json_t *sandbox_host_enable(struct session *session, const struct token *token,
                            const char *base_url);
