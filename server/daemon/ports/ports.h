/* The way in to servers in a guest, which docs/ports.md describes. Their HTTP has a listener of its
 * own, which knows none of the API's routes. A session's worker keeps its list of open ports. */
#pragma once

#include "server/daemon/config/port_settings.h"
#include "server/daemon/console/assets.h"
#include "server/daemon/http/http.h"
#include "server/daemon/sessions/sessions.h"

#include <openssl/ssl.h>

/* Their owner is the `struct ports`. They go before the route for any method. */
extern const struct route port_routes[];

/* Says whether `secret`, which may be NULL, lets a visitor into a sandbox that is not public. */
struct traffic_judge {
    bool (*admits)(void *owner, const char *session, const char *secret);
    void *owner;
};

struct ports {
    struct http *http; /* these three are borrowed */
    struct sessions *sessions;
    const struct assets *assets;
    struct port_settings settings;      /* with the port that it listens on */
    struct traffic_judge traffic_judge; /* E2B's translator sets it */

    int fd;
    uv_poll_t *poll;
    struct certificate *certificate; /* the operator's, or NULL */
    SSL_CTX *tls;                    /* with that or the local certificate, or NULL */
    struct timer review;
    /* Those whose request is with a worker, and the rest, with the longest idle first. */
    TAILQ_HEAD(clients, client) busy, idle;
    int64_t idle_count;
};

struct ports *ports_open(struct http *http, struct sessions *sessions, const struct assets *assets,
                         struct error *err);
/* Closes the listener and its connections, and frees it. Accepts NULL. */
void ports_close(struct ports *ports);

/* The token with this id, in the role in which it uses ports, if it is still good. */
bool ports_find_token(const struct ports *ports, const char *id, struct token *token,
                      struct error *err);
