/* Web frameworks let a header or a `_method` parameter override a request's method, so the policy
 * checks that method too. No I/O happens here. */
#pragma once

#include "server/worker/egress/connection.h"

/* Both fail if the request overrides its method twice. */
bool override_read_headers(struct exchange *exchange, struct error *err);
/* Reads `_method` from the query and from the held part of a form body. */
bool override_read_parameters(struct exchange *exchange, struct error *err);
/* Removes the headers that override a method, from trailers, which come too late to be judged. */
void override_remove(struct http_message *trailers);

/* Whether a parameter could change the verdict that the exchange has. */
bool override_matters(const struct exchange *exchange, const struct policy *policy);
/* The same for a parameter in the body. */
bool override_needs_body(const struct exchange *exchange, const struct policy *policy);
