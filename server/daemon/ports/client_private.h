/* What client.c shares with host_client.c. */
#pragma once

#include "common/websocket.h"
#include "server/daemon/ports/channel.h"
#include "server/daemon/ports/client.h"
#include "server/daemon/ports/visit.h"

enum client_phase {
    CLIENT_READING, /* a request's head */
    CLIENT_FINDING, /* the port behind a sandbox's host name */
    CLIENT_WAITING, /* for the reply's head */
    CLIENT_REPLYING,
    CLIENT_TUNNEL,
    CLIENT_WATCHING, /* the live view */
    CLIENT_CLOSING,  /* what it still sends is dropped, or it would lose the answer to a reset */
    CLIENT_BROKEN,
};

struct client {
    struct ports *ports;
    struct channel channel;
    enum client_phase phase;
    struct visit visit;
    struct stream *stream; /* to the worker; while there is one, the client is busy */
    bool end_passed;
    struct buffer reply_head;
    struct body reply; /* a worker's word on its length is checked */
    struct websocket_frame frame;
    int64_t idle_since_ms;
    TAILQ_ENTRY(client) in_ports;
};

void client_take_stream(struct client *client, struct stream *stream, enum client_phase phase);
/* Call it after the stream has been given up or has closed. */
void client_forget_stream(struct client *client);
void client_send_head(struct client *client, int status, const struct head *head);
/* An answer of the server's own, which is the connection's last. */
void client_answer(struct client *client, int status, struct head *head, const char *body);
void client_fail(struct client *client, const struct error *err);
/* For the port and the token in the visit's key. */
bool client_pass_request(struct client *client, struct error *err);
/* The last thing that a callback does. It may free the client. */
void client_advance(void *owner);

/* For a request to a genuine host name of a sandbox. */
bool host_client_begin(struct client *client, struct error *err);
/* These two are for a client that is watching. */
bool host_client_take_input(struct client *client, struct error *err);
void host_client_say_why(struct client *client, const struct error *err);
