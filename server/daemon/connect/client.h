/* A CDP client of /v1/connect. Its socket opens before it has a session, so its first commands wait
 * here. They are also how it hears of a refusal: CDP libraries show the error of a command, and
 * most of them hide why a socket closed. */
#pragma once

#include "server/daemon/sessions/sessions.h"

/* Accepts the request's WebSocket. Then call one of the other three, which gives up the request and
 * the client. */
struct connect_client *connect_client_new(struct sessions *sessions, struct request *request);

/* Steals `fields`, which are as for session_create(). */
void connect_client_create(struct connect_client *client, json_t *fields);
void connect_client_join(struct connect_client *client, const char *id);
void connect_client_refuse(struct connect_client *client, const struct error *why);
