/* A session's only way to the network: an HTTP proxy that applies its policy, puts its secrets into
 * requests and takes them out of replies. There is one in each worker.
 *
 * Every `json_t *` passed to a function or a callback here is borrowed. Callbacks must not free the
 * proxy. The process must ignore SIGPIPE. */
#pragma once

#include "common/buffer.h"
#include "common/link.h"
#include "policy/policy.h"

struct proxy;
struct proxy_question;

struct proxy_config {
    struct policy *policy;      /* the proxy takes its own reference */
    const json_t *secrets;      /* {NAME: document with its value}, or NULL */
    const char *authority_pem;  /* the session's CA, with its key */
    const char *upstream_ca;    /* PEM to trust besides the system's bundle, or NULL */
    const char *upstream_proxy; /* the server's, as a URL, or NULL */
    uint16_t own_port;          /* Deskbox's API, which no rule opens */
    size_t connections;         /* the most that the guest may have open */
};

struct proxy_ops {
    /* All carry {from, host, port}, and {method, url} where the request was visible.
     *
     *   egress.allowed   {rule, address, inspected, via?}  a connection was made
     *   egress.request   {rule, secrets?: [NAME]}    a visible request is about to be sent
     *   egress.closed    {sent, received}            a connection ended; bytes
     *   egress.denied    {rule, message}             tell the agent
     *   egress.failed    {message}                   lookup, connection or TLS; tell the agent
     *   secret.masked    {secrets, message}          in a reply; tell the agent
     *
     * But for egress.closed, they carry {approval} once a person has allowed the request.
     * Returns whether it was recorded. If one of the first two was not, nothing is sent. */
    bool (*on_event)(void *owner, const char *type, json_t *data);

    /* Asks a person about {kind: "site" or "request", from, host, port, rule, can_remember,
     * method?, url?, content_type?, content_encoding?, body?, body_truncated?, body_size?,
     * body_sha256?}, in which secrets are
     * placeholders. Returns a ticket, or NULL with `err` set, which denies. Call proxy_answer()
     * once, later, also when time runs out, unless cancel() comes first. */
    void *(*ask)(void *owner, struct proxy_question *question, json_t *details, struct error *err);
    void (*cancel)(void *owner, void *ticket);

    /* Sends a reply to the quarantine instead of the guest; `details` is {name, url,
     * declared_type}. Returns a file, or NULL with `err` set. divert_end() follows once for each
     * file, even after a failed write; unless `complete`, it discards the file. */
    void *(*divert)(void *owner, json_t *details, struct error *err);
    bool (*divert_write)(void *owner, void *file, const void *data, size_t size, struct error *err);
    void (*divert_end)(void *owner, void *file, bool complete);
};

struct proxy *proxy_new(uv_loop_t *loop, const struct proxy_config *config,
                        const struct proxy_ops *ops, void *owner, struct error *err);
/* Closes every connection, and calls cancel() and divert_end() for what is open. Accepts NULL. */
void proxy_free(struct proxy *proxy);

/* Takes a `proxy {from}` stream, from the link's on_open. */
void proxy_accept(struct proxy *proxy, struct stream *stream, const json_t *head);

/* Replaces the policy and the secrets, forgets remembered approvals, and closes the connections
 * that are no longer allowed. On failure nothing changes. */
bool proxy_set_policy(struct proxy *proxy, struct policy *policy, const json_t *secrets,
                      struct error *err);
/* Replaces the session's CA, for the connections that are yet to come. */
bool proxy_set_authority(struct proxy *proxy, const char *authority_pem, struct error *err);
/* While blocked, as during a takeover, only the browser gets out. */
void proxy_block_shell(struct proxy *proxy, bool blocked);

enum proxy_answer {
    PROXY_DENY,
    PROXY_EXPIRE, /* nobody answered in time */
    PROXY_ALLOW,
    PROXY_ALLOW_AND_REMEMBER, /* the same as PROXY_ALLOW unless `can_remember` */
    PROXY_CANCEL,             /* the question was withdrawn, and the note says why */
};

/* Sets what events give as their `approval` once the question has been allowed. */
void proxy_question_set_id(struct proxy_question *question, const char *id);
/* Appends the whole body of the request that is asked about, with secrets as placeholders. */
void proxy_question_body(const struct proxy_question *question, struct buffer *out);
/* `note` is the person's, or NULL. `question` is gone afterwards. */
void proxy_answer(struct proxy_question *question, enum proxy_answer answer, const char *note);

/* For `type {secret}`: the value, or the current one-time code, to be freed. Fails with
 * ERROR_POLICY_DENIED unless the secret is typeable and `page_url` is HTTPS on its host and port.
 */
char *proxy_typeable_secret(struct proxy *proxy, const char *name, const char *page_url,
                            struct error *err);
/* The name of the first secret that `text` asks to have typed, with the place of its placeholder.
 * Without one it gives NULL, and the end of `text`. */
const char *proxy_find_typeable(const struct proxy *proxy, const char *text, size_t *at,
                                size_t *length);
/* How to use the session's secrets, for a model to read. NULL if there are none; to be freed. */
char *proxy_explain_secrets(const struct proxy *proxy);

/* Appends `data` to `out` with secrets' values masked, and says whether there were any. */
bool proxy_scrub(struct proxy *proxy, struct buffer *out, const void *data, size_t size);
/* The most bytes that one masked value can have, or 0, and whether any has a line break. */
size_t proxy_longest_secret(const struct proxy *proxy, bool *spans_lines);
/* A copy of an object or array with the values masked in every string, or NULL if it holds none.
 * `proxy` may be NULL. */
json_t *proxy_scrubbed(struct proxy *proxy, json_t *value);
