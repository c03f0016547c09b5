/* One MCP client, from `initialize` until it leaves, and the session that it uses. The protocol
 * calls this a session too; here that word is kept for a desktop.
 *
 * A peer's id proves whose it is, and the session that it opens is labelled with the id's hash. So
 * a peer that this process has forgotten, or never knew, is rebuilt from its next request. */
#pragma once

#include "common/timer.h"
#include "server/daemon/http/route.h"
#include "server/protocol/jobs.h"
#include "server/protocol/token.h"

struct peer {
    struct peers *peers;
    char *id, *base_url;
    struct token token;
    json_t *options;
    bool left; /* it sent DELETE, and its id is refused from now on */

    char *session;  /* the id; NULL until first use */
    bool owns;      /* it opened that session */
    char *view_url; /* with a token, if the session's creation gave one */
    bool link_sent; /* the model has had the link */
    struct waiter opening;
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

/* For an `initialize`, with the request's token and query. */
struct peer *peer_new(struct peers *peers, struct request *request, struct error *err);
/* The token's peer of that id, or NULL. It rebuilds none. */
struct peer *peer_known(struct peers *peers, struct request *request, const char *id);
/* ERROR_NOT_FOUND unless `id` is the token's own. */
struct peer *peer_find(struct peers *peers, struct request *request, const char *id,
                       struct error *err);
/* Takes a GET as the peer's stream, in place of an earlier one. */
void peer_listen(struct peer *peer, struct request *request);
/* Cancels its calls and ends the session that it opened. Then answers the DELETE. */
void peer_leave(struct peer *peer, struct request *request);

/* Starts opening its session, unless it has one. peer_is_opening() is then true until
 * tool_calls_proceed() is called. */
bool peer_open_session(struct peer *peer, struct error *err);
bool peer_is_opening(const struct peer *peer);
/* Its session, if that runs. An own session that has ended is forgotten, and `err` says so. */
struct session *peer_session(struct peer *peer, struct error *err);
/* Where a person can watch. The caller frees it. */
char *peer_link(const struct peer *peer);
