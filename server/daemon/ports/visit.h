/* A client's request to a port: what it asks for, and whether its key and the page that it comes
 * from let it in. No I/O happens here.
 *
 * A port has a host of its own, NAME.DOMAIN, where a browser keeps the key in a cookie. Other
 * clients send the key at the start of each path. Few of them can resolve a name under .localhost,
 * so there the URL names the loopback address, and a browser is sent on from it. */
#pragma once

#include "server/daemon/config/port_settings.h"
#include "server/daemon/ports/body.h"
#include "server/daemon/ports/key.h"

#define VISIT_KEY_PATH "/.deskbox/"
#define VISIT_COOKIE "deskbox_port"
#define VISIT_TRAFFIC_HEADER "E2B-Traffic-Access-Token"

struct visit {
    struct head head;
    struct body body;
    char *method;
    char *target; /* without the key */
    bool keep_alive, is_http11, is_websocket;
    bool is_navigation; /* a browser would show the answer as a page */

    struct port_key key;
    bool key_in_path, on_own_host;
    char *origin; /* of the port's own host */

    bool to_sandbox;   /* by a sandbox's host name, so `key` has no signature */
    char *masked_host; /* what the guest is to see in its place, or NULL */
};

#define AUTO_VISIT CLEANUP(visit_free)

/* Leaves it zeroed, and so ready to read. */
void visit_free(struct visit *visit);
/* Consumes a request's head from `input`. */
enum parse_status visit_read(struct visit *visit, struct buffer *input, struct error *err);

typedef bool key_judge(const void *owner, const struct port_key *key);
/* Finds the request's key, and fills the members from `key` on. */
bool visit_admit(struct visit *visit, const struct port_settings *settings, key_judge *is_genuine,
                 const void *owner, struct error *err);

/* If the Host has the form PORT-SANDBOX.DOMAIN, sets the key's port and returns SANDBOX, to be
 * freed. If that proves genuine, the second function takes the place of visit_admit(). */
char *visit_sandbox(struct visit *visit, const struct port_settings *settings);
void visit_admit_to_sandbox(struct visit *visit, const struct port_settings *settings,
                            bool over_tls);

/* A port's own origin, and the URL to give out. The caller frees them. */
char *visit_origin(const struct port_settings *settings, const struct port_key *key);
char *visit_url(const struct port_settings *settings, const struct port_key *key);
/* `host` with the listener's port, unless that is the scheme's usual one. The caller frees it. */
char *visit_authority(const struct port_settings *settings, const char *host);
/* `mask` with the number for each ${PORT}, to be freed. NULL if it is no host, or is NULL. */
char *visit_masked_host(const char *mask, uint16_t port);
/* The key in one NAME=VALUE of a Cookie header, or NULL if that cookie is not ours. */
const char *visit_cookie_key(const char *pair);
