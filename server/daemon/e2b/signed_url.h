/* The URLs that the SDKs make for one file, without asking the server. A signature is a hash of the
 * path, the operation, the user, the sandbox's access token and perhaps a time of expiry. */
#pragma once

#include "server/daemon/e2b/e2b.h"

/* In a fleet, a signature that this node does not know gives a token that is for no session. The
 * fleet then asks the other nodes by a GET, with the client's verb in this query. */
#define SIGNED_URL_VERB "verb"
#define SIGNED_URL_UNKNOWN \
    "the signature is wrong, or its sandbox or the token that it came from is gone"

/* Its request acts as the access token that made the signature. */
extern const struct route_dialect SIGNED_URL_DIALECT;

/* Answers a browser that asks whether a page of another site may use one. */
void signed_url_preflight(void *owner, struct request *request);
bool signed_url_is_used(const struct request *request);
