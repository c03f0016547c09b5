/* Web frameworks let a header or a `_method` parameter stand in for a request's method. The policy
 * gets that as a second reading of it. No I/O happens here. */
#pragma once

#include "server/worker/egress/connection.h"

/* Both fail if the request names two methods in that way. */
bool override_read_headers(struct exchange *exchange, struct error *err);
/* From the query, and from as much of a form as is held. */
bool override_read_parameters(struct exchange *exchange, struct error *err);

/* Whether a parameter could change the verdict that the exchange has. */
bool override_matters(const struct exchange *exchange, const struct policy *policy);
