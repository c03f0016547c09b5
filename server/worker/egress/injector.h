/* A session's secrets, and how they replace their placeholders in a request. No I/O happens here;
 * the caller sees to it that the request goes over verified TLS. */
#pragma once

#include "policy/rule.h"
#include "policy/secret.h"
#include "server/worker/egress/http_message.h"
#include "server/worker/egress/scrubber.h"

struct injector {
    struct secret *secrets;
    size_t count;
};

/* One request on its way out. */
struct injection {
    const struct attempt *attempt;
    struct http_message *request;
    struct buffer *body; /* the whole of it, if injector_needs_body() said so */
    int64_t wall_ms;
    struct scrubber *scrubber; /* gets the values that were injected */
    json_t *used;              /* gets the secrets' names */
};

/* Loads those of `documents` whose names are in the array `names`. */
bool injector_load(struct injector *injector, const json_t *documents, const json_t *names,
                   struct error *err);
void injector_free(struct injector *injector);

const struct secret *injector_find(const struct injector *injector, const char *name);
/* Whether a secret belongs to this host, on any port. */
bool injector_has_host(const struct injector *injector, const struct host *host);
/* Adds the values of `host`'s secrets, or of all if it is NULL, but not those that could occur by
 * chance. */
void injector_add_values(const struct injector *injector, const struct host *host,
                         struct scrubber *scrubber);

bool injector_needs_body(const struct injector *injector, const struct attempt *attempt,
                         const struct http_message *request);
void injector_apply(const struct injector *injector, const struct injection *injection);
/* Fails if the request would carry a placeholder to its secret's own host with the value injected
 * nowhere. The site would count that as a wrong password. */
bool injector_check_filled(const struct injector *injector, const struct injection *injection,
                           struct error *err);
