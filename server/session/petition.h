/* What a worker asks of the server for a caller: `snapshot`, `fork`, `extend` and `pause`. A worker
 * may be in its guest's hands. So it can name only a caller that the server has passed to it, and
 * only a policy that the server has given it. */
#pragma once

#include "server/session/create.h"

/* One that has been checked. All of it is borrowed, for as long as the handler runs. */
struct petition {
    struct session *session;
    struct stream *stream;
    struct creator creator;
    json_t *params;
    json_t *policy; /* {name, policy} */
    json_t *moment; /* {session, seq, time, profile} */
};

/* A link's on_open, whose owner is the session. */
void petition_accept(void *session, struct stream *stream, json_t *head);

/* Something of this token's is about to be passed to the worker. */
void petition_note_caller(struct session *session, const struct token *token, const char *base_url);
void petition_forget_callers(struct session *session);
/* Adds a `warrant` to a policy, as policies_resolve() gives it, that the worker is about to get. */
bool petition_warrant_policy(struct session *session, json_t *resolved, struct error *err);
