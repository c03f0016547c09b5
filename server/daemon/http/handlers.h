/* What the handlers of many routes share. */
#pragma once

#include "server/daemon/http/route.h"
#include "server/protocol/fields.h"

/* The request's query as an object with the types that `fields` declare, less what chooses the
 * caller or the project. It has not been checked. */
json_t *route_query_params(const struct request *request, const struct field *fields);

/* A waiter that answers the request with the outcome of a job: an error, or else `status`. */
struct waiter *route_waiter(struct request *request, int status);
/* The job of a request that creates something, or NULL if it repeats an Idempotency-Key. */
struct job *route_create_job(struct request *request, const char *kind);
