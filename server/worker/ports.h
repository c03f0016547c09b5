/* The ports of the guest that are open to the outside: who opened each, and until when. The daemon
 * makes and checks their keys, which never come here. */
#pragma once

#include "common/link.h"
#include "common/list.h"
#include "server/worker/worker.h"

#define PORT_ID_SIZE 9

struct port {
    struct ports *ports;
    char id[PORT_ID_SIZE];
    uint16_t number;
    bool is_tcp;
    json_t *maker; /* the actor who opened it, and whose every connection is */
    int64_t created_ms, expires_ms;
    struct timer expiry;
    TAILQ_ENTRY(port) in_ports;
};

struct ports *ports_new(struct worker *worker);

/* The `port` op of the daemon's link. */
void ports_accept(struct worker *worker, struct stream *stream, json_t *head);
/* Closes the connections that control or the policy no longer allows. */
void ports_check(struct ports *ports);
/* Closes them all, while the replay can still say what each carried. */
void ports_disconnect(struct ports *ports, const struct error *why);

/* For another worker of the same session to take up. `saved` may be NULL. */
json_t *ports_save(const struct ports *ports);
void ports_restore(struct ports *ports, const json_t *saved);
