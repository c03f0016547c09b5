/* Who holds the server's connections, so that nobody can hold them all.
 *
 * A connection is charged to a token from the moment that its request is authorized until it has
 * the whole answer, and a token that has its share is refused more. Any other connection is a
 * stranger's. Every client starts as a stranger, so when there are too many of those the oldest is
 * closed and the newest is let in. */
#pragma once

#include "server/daemon/http/route.h"

#include <libwebsockets.h>

struct connections *connections_new(const struct limits *limits);
/* Once every connection has closed. */
void connections_free(struct connections *connections);
/* Closes the connections of strangers that have had their time, those that put a token over its
 * memory, and those that broke while they were paused. Call it each second. */
void connections_review(struct connections *connections);

void http_connection_open(struct connections *connections, struct lws *wsi);
/* Both accept a `wsi` that was never opened, such as the listening socket's. */
void http_connection_close(struct lws *wsi);
struct request *http_connection_request(struct lws *wsi);

/* NULL when the connection is done with its request, which makes it a stranger's again. */
void http_connection_set_request(struct lws *wsi, struct request *request);
/* For a request that has its route, and its token if the route takes one. */
bool http_connection_admit(struct request *request, struct error *err);
