/* The way in to servers in a guest, which docs/ports.md describes. Their HTTP has a listener of its
 * own, which knows none of the API's routes. A session's worker keeps its list of open ports. */
#pragma once

#include "server/daemon/config/port_settings.h"
#include "server/daemon/http/http.h"
#include "server/daemon/sessions/sessions.h"

#include <openssl/ssl.h>

/* Their owner is the `struct ports`. They go before the route for any method. */
extern const struct route port_routes[];

struct ports {
    struct http *http; /* these two are borrowed */
    struct sessions *sessions;
    struct port_settings settings; /* with the port that it listens on */

    int fd;
    uv_poll_t *poll;
    struct certificate *certificate; /* both NULL without TLS */
    SSL_CTX *tls;
    struct timer review;
    /* Those whose request is with a worker, and the rest, with the longest idle first. */
    TAILQ_HEAD(clients, client) busy, idle;
    int64_t idle_count;
};

struct ports *ports_open(struct http *http, struct sessions *sessions, struct error *err);
/* Closes the listener and its connections, and frees it. Accepts NULL. */
void ports_close(struct ports *ports);

/* The token with this id, in the role in which it uses ports, if it is still good. */
bool ports_find_token(const struct ports *ports, const char *id, struct token *token,
                      struct error *err);
