/* The ports of the guest that are open to the outside: who opened each, and until when. The daemon
 * makes and checks their keys, which never come here. */
#pragma once

#include "common/link.h"
#include "common/list.h"
#include "server/worker/worker.h"

#define PORT_ID_SIZE 9
#define PORT_TTL_MAX_S (30 * 86400)

enum port_protocol {
    PORT_FOR_HTTP,
    PORT_FOR_TCP,
    PORT_FOR_VIEW, /* it leads to the live view, and not into the guest */
};

struct port {
    struct ports *ports;
    char id[PORT_ID_SIZE];
    uint16_t number;
    enum port_protocol protocol;
    bool by_host;  /* it is behind one of the sandbox's host names */
    bool answered; /* a server in the guest has replied there */
    json_t *maker; /* the actor who opened it, and whose every connection is */
    int64_t created_ms, expires_ms;
    struct timer expiry;
    TAILQ_ENTRY(port) in_ports;
};

struct ports {
    struct worker *worker;
    TAILQ_HEAD(, port) all; /* newest first */
    struct port_connections *connections;
    struct hosts *hosts;
    struct shared_view *view;
};

struct ports *ports_new(struct worker *worker);

/* Records and adds a copy of `draft`, which gains its id and its times. */
struct port *ports_open(struct ports *ports, struct port *draft, int64_t ttl_s, struct error *err);
void port_close(struct port *port, json_t *actor, const char *reason);
json_t *port_describe(const struct port *port);
/* Call it before anything of the guest's leaves by the port. */
void port_note_answer(struct port *port);

/* These two give NULL if there is none. */
struct port *ports_find_by_host(const struct ports *ports, uint16_t number);
struct port *ports_find_view(const struct ports *ports);
/* For one more behind a host name. It may close one that has never been answered. */
bool ports_make_room_by_host(struct ports *ports, struct error *err);

/* The `port` op of the daemon's link. */
void ports_accept(struct worker *worker, struct stream *stream, json_t *head);
/* Closes the connections that control or the policy no longer allows. */
void ports_check(struct ports *ports);
/* Closes them all, while the replay can still say what each carried. */
void ports_disconnect(struct ports *ports, const struct error *why);

/* For another worker of the same session to take up. They have members of their own in `state`. */
void ports_save(const struct ports *ports, json_t *state);
void ports_restore(struct ports *ports, const json_t *state);
