/* The translator's tables of routes, and its kinds of route. A kind decides the credential, and the
 * form that respond_error() gives to one of our errors. */
#pragma once

#include "server/daemon/e2b/e2b.h"

/* The SDKs turn features on by this version of E2B's guest service. */
#define E2B_ENVD_VERSION "0.6.1"

extern const struct route e2b_control_routes[], e2b_process_routes[], e2b_file_routes[],
    e2b_volume_routes[], e2b_code_routes[];

extern const struct route_dialect E2B_API_DIALECT, E2B_GUEST_DIALECT, E2B_UNARY_DIALECT,
    E2B_STREAM_DIALECT;

/* These have no summary, as their reference is E2B's and not /openapi.json. */
#define E2B_ROUTE(verb, path, handler, body, its_dialect)                        \
    {                                                                            \
        verb, E2B path, ROLES_AUTOMATE, handler, body, .dialect = &(its_dialect) \
    }

/* The control plane, which takes X-API-KEY. */
#define E2B_API(verb, path, handler, body) E2B_ROUTE(verb, path, handler, body, E2B_API_DIALECT)

/* The guest service, which takes X-Access-Token. e2b_session() gives the session. */
#define E2B_GUEST(verb, path, handler, body) E2B_ROUTE(verb, path, handler, body, E2B_GUEST_DIALECT)
/* Its Connect methods, such as "process.Process/List", as rpc.h describes them. */
#define E2B_UNARY(method, handler) \
    E2B_ROUTE("POST", "/" method, handler, BODY_JSON, E2B_UNARY_DIALECT)
#define E2B_STREAM(method, handler) \
    E2B_ROUTE("POST", "/" method, handler, BODY_STREAM, E2B_STREAM_DIALECT)
