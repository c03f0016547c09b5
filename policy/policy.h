/* A session's policy: the parsed form of the document that docs/policy.md describes. It never
 * changes once parsed, and is shared by counting references. Nothing in policy/ touches a socket
 * or a clock. */
#pragma once

#include "policy/upstream_proxy.h"

#define POLICY_DEFAULT_NAME "web"

struct policy;

/* The error is an ERROR_BAD_REQUEST that starts with the field, as in "egress.rules[2].host: ". */
struct policy *policy_parse(const json_t *document, struct error *err);
/* The same policy behind a session's firewall, which is as firewall_parse() takes it. */
struct policy *policy_parse_behind(const json_t *document, const json_t *firewall,
                                   struct error *err);
/* "offline", "ask" or "web"; NULL for any other name. */
struct policy *policy_builtin(const char *name);
/* The names of the built-in policies, then NULL. */
extern const char *const POLICY_BUILTIN_NAMES[];
/* Whether a policy may be stored under `name`: well formed, not built in and not reserved. */
bool policy_check_name(const char *name, struct error *err);

struct policy *policy_ref(struct policy *policy);
/* Accepts NULL. */
void policy_unref(struct policy *policy);
DEFINE_CLEANUP(struct policy, policy_unref)
#define AUTO_POLICY CLEANUP(policy_unref_cleanup)

/* A new document with its defaults spelled out, which parses to the same policy. The proxy, the
 * extensions and `ports` are left out if there are none, since a worker that has outlived an
 * upgrade may not know those fields. */
json_t *policy_to_json(const struct policy *policy);

/* Whether a method waits for approval. Ask about "exec" for a terminal or a file write. */
bool policy_confirms(const struct policy *policy, const char *method);
/* The `confirm` list, borrowed. Only the server knows which names are methods, so it checks. */
const json_t *policy_confirm_list(const struct policy *policy);
/* The names of the secrets that the session may use, as a borrowed array. */
const json_t *policy_secrets(const struct policy *policy);
/* The names of all the secrets that a worker needs, as a new array: those, and the proxy's. */
json_t *policy_needed_secrets(const struct policy *policy);
/* Whether each of `secrets`, {NAME: document}, is fit for what the policy uses it for. */
bool policy_check_secrets(const struct policy *policy, const json_t *secrets, struct error *err);
/* The policy's upstream proxy, with its password from `secrets`. Without one its protocol is
 * UPSTREAM_NONE. Free it either way. */
bool policy_upstream_proxy(const struct policy *policy, const json_t *secrets,
                           struct upstream_proxy *proxy, struct error *err);
/* The names of the extensions that its browser loads, as a borrowed array. */
const json_t *policy_extensions(const struct policy *policy);
bool policy_allows_shell(const struct policy *policy);
bool policy_allows_sudo(const struct policy *policy);
/* Whether ports may be open at all, and whether opening one waits for approval. */
bool policy_allows_ports(const struct policy *policy);
bool policy_confirms_ports(const struct policy *policy);
unsigned policy_approval_timeout_s(const struct policy *policy);

/* `type` is the media type found in the file's contents, never the one that its site declared. */
bool policy_releases_download(const struct policy *policy, const char *type);
bool policy_releases_all_downloads(const struct policy *policy);
