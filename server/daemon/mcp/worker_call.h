/* One call from a peer to its session's worker. It takes the path of any HTTP call, and its answer
 * is gathered whole. */
#pragma once

#include "server/daemon/sessions/session.h"

/* Embed it in its owner, and set the first two members. It can be started again once it is over. */
struct worker_call {
    /* Steals `body`, which is what the HTTP API would answer: a result, or {"error"}. */
    void (*on_answer)(void *owner, json_t *body);
    void *owner;

    struct stream *stream; /* NULL unless it is under way */
    bool had_head; /* the worker's first message, which says nothing that the body does not */
    struct buffer body;
};

/* Steals `params`. The answer comes from the loop. */
void worker_call_start(struct worker_call *call, struct session *session, const struct token *token,
                       const char *base_url, const char *method, json_t *params);
/* Stops listening, as an HTTP client that leaves does: a call that has begun to act goes on. */
void worker_call_leave(struct worker_call *call);
/* Also kills its command. Both are harmless if it is not under way. */
void worker_call_cancel(struct worker_call *call);
