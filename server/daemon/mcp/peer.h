/* One chat, and the session that it uses. It lasts from `initialize` until its client leaves; or,
 * in a revision without sessions, from the tool `open_desktop` to `close_desktop`, and its id is
 * then the handle that the model passes. Here the word "session" is kept for a desktop.
 *
 * A peer's id proves whose it is, and the session that it opens is labelled with the id's hash. So
 * a peer that this process has forgotten, or never knew, is rebuilt from its next request. */
#pragma once

#include "common/timer.h"
#include "server/daemon/http/route.h"
#include "server/daemon/sessions/worker_call.h"
#include "server/protocol/jobs.h"
#include "server/protocol/token.h"

struct peer {
    struct peers *peers;
    char *id, *base_url;
    struct token token;
    json_t *options;
    bool is_handle; /* the model passes its id */
    bool left;      /* its id is refused from now on */

    char *session;  /* the id; NULL until first use */
    bool owns;      /* it opened that session */
    char *view_url; /* with a token, if the session's creation gave one */
    struct waiter opening;
    struct worker_call prompt;
    json_t *preface; /* the texts that go before its first result; NULL until they are known */
    json_t *told;    /* what waited for a person at its last result, as in waiting.h */
    TAILQ_HEAD(, tool_call) calls;

    struct request *stream; /* its GET, which shows that it is still there */
    bool vanished;          /* the stream broke, and nothing has come since */
    struct timer keepalive, expiry;
    TAILQ_ENTRY(peer) in_peers;
};

struct peers {
    struct sessions *sessions;
    TAILQ_HEAD(, peer) all; /* least recently used first */
};

/* Frees all peers, and leaves their sessions running. Call it before the listener closes. */
void peers_close(struct peers *peers);

/* The checked options of a request, from its query and its token. */
json_t *peers_options(struct peers *peers, struct request *request, struct error *err);

/* With the request's token and options. `opens_links` is for peer_opens_links(). */
struct peer *peer_new(struct peers *peers, struct request *request, bool opens_links,
                      struct error *err);
/* For stateless requests whose options name a session, and that therefore need no handle. */
struct peer *peer_of_options(struct peers *peers, struct request *request, const json_t *options,
                             struct error *err);
/* The token's peer of that id, or NULL. It rebuilds none. */
struct peer *peer_known(struct peers *peers, struct request *request, const char *id);
/* ERROR_NOT_FOUND unless `id` is the token's own. */
struct peer *peer_find(struct peers *peers, struct request *request, const char *id,
                       struct error *err);
/* Whether its client has URL elicitation. Its id says so, and so that outlasts a restart. */
bool peer_opens_links(const struct peer *peer);
/* Takes a GET as the peer's stream, in place of an earlier one. */
void peer_listen(struct peer *peer, struct request *request);
/* Cancels its calls and ends the session that it opened. `waiter` may be NULL; it hears when that
 * is done. */
void peer_leave(struct peer *peer, struct waiter *waiter);

/* These are in peer_session.c. */

/* Starts opening its session, unless it has one. peer_is_opening() is then true until
 * tool_calls_proceed() is called. */
bool peer_open_session(struct peer *peer, struct error *err);
bool peer_is_opening(const struct peer *peer);
/* Whether calls can be made. If not, it fetches the preface, and then calls tool_calls_proceed().
 */
bool peer_prepare(struct peer *peer, struct session *session);
/* For a peer that is rebuilt: finds the session that it had opened. */
void peer_recover_session(struct peer *peer);
void peer_forget_session(struct peer *peer);

/* The session that it opened, until that has gone; or NULL. */
struct session *peer_own_session(const struct peer *peer);
/* Its session if that runs, or NULL. */
struct session *peer_running(const struct peer *peer);
/* The same, with the reason. An own session that has ended is forgotten, and `err` says so. */
struct session *peer_session(struct peer *peer, struct error *err);

/* A new list of the texts that the model has yet to be told about its session. */
json_t *peer_take_preface(struct peer *peer);
/* Turns the answer of the method `prompt`, which is stolen, into that of the tool `session`. */
json_t *peer_describe(const struct peer *peer, json_t *prompt);
