/* One call to a session's worker, for a client that speaks another protocol. It takes the path of
 * any HTTP call. */
#pragma once

#include "server/daemon/sessions/session.h"

/* Embed it in its owner, and set the first two members. It can be started again once it is over. */
struct worker_call {
    /* Steals `body`, which is what the HTTP API would answer: a result, or {"error"}. */
    void (*on_answer)(void *owner, json_t *body);
    void *owner;

    /* With `on_data` the call is raw: a result that is a file or a stream comes in pieces, and then
     * the answer is {}. Pace it, and write the call's own data, through `stream`. */
    void (*on_data)(void *owner, const uint8_t *data, size_t size);
    void (*on_drain)(void *owner); /* of `stream`; it may be NULL */
    int64_t size;                  /* of all the pieces, or -1. It is set before the first */

    /* For a client that knows nothing of calls_in_flight: rather than be refused, the call waits a
     * while for room. Its data must then go through worker_call_write(). */
    bool waits_for_room;
    struct retry *retry;

    struct stream *stream; /* NULL unless it is with the worker */
    bool had_head, in_pieces;
    struct buffer body;
};

/* Steals `params`. The answer comes from the loop. */
void worker_call_start(struct worker_call *call, struct session *session, const struct token *token,
                       const char *base_url, const char *method, json_t *params);
/* Stops listening, as an HTTP client that leaves does: a call that has begun to act goes on. */
void worker_call_leave(struct worker_call *call);
/* Also kills its command. Both are harmless if it is not under way. */
void worker_call_cancel(struct worker_call *call);

bool worker_call_is_under_way(const struct worker_call *call);
/* The call's own data, which stops while it is congested; and the end of that. */
void worker_call_write(struct worker_call *call, const void *data, size_t size);
void worker_call_end_data(struct worker_call *call);
bool worker_call_congested(const struct worker_call *call);
