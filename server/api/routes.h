/* The tables of routes, and what their handlers share. */
#pragma once

#include "server/api/route.h"
#include "server/jobs.h"

extern const struct route session_routes[], stream_routes[], approval_routes[], policy_routes[],
    token_routes[], server_routes[];
/* The bodies that create them, which are also the options of the commands that do. */
extern const struct field SESSION_FIELDS[], TOKEN_FIELDS[];

/* The request's query as an object with the types that `fields` declare, less what chooses the
 * caller or the project. The worker checks it. */
json_t *route_query_params(const struct request *request, const struct field *fields);
/* One page of a table, by ?cursor= and ?limit=. Steals `arguments`. */
json_t *route_page(struct server *server, struct request *request, const char *table,
                   const char *where, json_t *arguments, struct error *err);
/* The same for a table whose rows belong to sessions: of those that the token may see, and with
 * `session` and `state`, either of which may be NULL. */
json_t *route_session_page(struct server *server, struct request *request, const char *table,
                           const char *session_column, const char *session, const char *state,
                           struct error *err);

/* A waiter that answers the request with the outcome of a job: an error, or else `status`. */
struct waiter *route_waiter(struct request *request, int status);
/* The job of a request that creates something, or NULL if it repeats an Idempotency-Key. */
struct job *route_create_job(struct server *server, struct request *request, const char *kind);
