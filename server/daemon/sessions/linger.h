/* Ends a session whose record has `linger_s` once it has been that long without a CDP client. The
 * time does not run while the session is paused or a person has it, since a takeover disconnects
 * the clients. */
#pragma once

#include "common/json.h"
#include "common/timer.h"

#define LINGER_DEFAULT_S 30

struct session;

struct lingering {
    struct timer timer;
    size_t clients;
    bool left;    /* a client has come and gone, and none has come since */
    bool on_hold; /* paused, taken over, or waiting for a person's help */
};

void linger_init(struct session *session);
/* Gives the first client `seconds` to come. */
void linger_await_client(struct session *session, int64_t seconds);
void linger_add_client(struct session *session);
/* A client that was `cut_off` has time to come back even if `linger_s` is 0. */
void linger_remove_client(struct session *session, bool cut_off);
/* Takes a worker's status. An adopted session's time starts with the first. */
void linger_note_status(struct session *session, const json_t *status);
/* Is it only waiting for a client that has left? */
bool linger_is_abandoned(const struct session *session);
