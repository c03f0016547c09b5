/* The control sockets: JSON-RPC 2.0 calls in, their answers and the session's events out. */
#pragma once

#include "common/link.h"
#include "server/worker/worker.h"

struct client;

struct clients *clients_new(struct worker *worker);
void clients_accept(struct worker *worker, struct stream *stream, json_t *head);
void clients_close_all(struct clients *clients, const struct error *why);

/* Sends each client what its role is shown. `text` is the whole event as JSON. */
void clients_publish(struct clients *clients, json_t *event, const char *text);
/* A key or button is going down: release it if this client, which may be NULL, dies. */
void client_note_holding(struct client *client);

/* Steals `params`. */
void client_notify(struct client *client, const char *method, json_t *params);
bool client_congested(const struct client *client);
