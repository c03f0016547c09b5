/* A create for one client, which may give up on it. Such clients have no way to wait for their last
 * session's end, so this first waits until that one has saved the profile or the volumes that they
 * name again. */
#pragma once

#include "server/daemon/sessions/sessions.h"

/* `outcome` is borrowed: the answer of POST /v1/sessions, or {"error"}. The opening is over. */
typedef void opening_done(void *owner, json_t *outcome);

/* It lives inside its owner. */
struct opening {
    struct sessions *sessions;
    struct token token;
    char *base_url;
    json_t *fields;
    struct session *session; /* while it starts */
    struct waiter waiter;
    opening_done *done;
    void *owner;
};

/* Steals `fields`, which are as for session_create(). `done` may come before this returns. */
void opening_start(struct opening *opening, struct sessions *sessions,
                   const struct request *request, json_t *fields, opening_done *done, void *owner);
/* Ends the session that was starting. Harmless on a zeroed opening, or one that is over. */
void opening_cancel(struct opening *opening);
