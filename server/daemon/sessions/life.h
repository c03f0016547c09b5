/* A session's life, as a state machine. Its table is in life.c, and its phases are in session.h. */
#pragma once

#include "server/daemon/sessions/session.h"

enum session_event {
    ON_POOL,      /* the pool wants a spare */
    ON_CREATE,    /* a client has asked for it, and it has been admitted */
    ON_TURN,      /* its image is ready, and it may start */
    ON_READY,     /* its worker has carried out the order to warm, start or restore */
    ON_ADOPT,     /* an earlier daemon left it running */
    ON_RETRY,     /* it is time to try to restore it again */
    ON_END,       /* the daemon wants it to end, or its worker has begun to */
    ON_LINK_LOST, /* its worker has gone, or cannot be reached */
    ON_EXIT,      /* it has no supervisor any more */
    ON_DONE,      /* the work of a phase after that is done */
    ON_LEAVE,     /* the daemon stops, and leaves it for the next one */
};

/* Takes the first transition that fits, if there is one. That may free the session. */
void session_advance(struct session *session, enum session_event event);

/* `waiter` and `actor` may be NULL. The outcome is the final record, once nothing is left. */
void session_end(struct session *session, const char *reason, const json_t *actor,
                 struct waiter *waiter);
/* Is its end under way, or over? session_end() then only waits for that. */
bool session_is_ending(const struct session *session);
/* Ends it at once, without a word to its worker. */
void session_fail(struct session *session, const struct error *why);

/* Takes up a session that an earlier daemon started, or clears up after it. */
void session_adopt(struct session *session);
/* Clears up a session whose folder has no live row: a spare's, or what a crash left. */
void session_sweep(struct session *orphan);
/* As the daemon stops. A session that is paused to disk is left there. With `keep`, one that runs
 * is left running. Any other ends. */
void session_shut_down(struct session *session, bool keep);
