/* What a worker asks of the server for a caller: `snapshot`, `fork`, `extend`, `firewall` and
 * `pause`. A worker may be in its guest's hands. So it can name only a caller that the server has
 * passed to it, and only a policy that the server has given it. */
#pragma once

#include "server/daemon/sessions/session.h"

/* A request that has been checked. All of it is borrowed, for as long as the handler runs. */
struct daemon_request {
    struct session *session;
    struct stream *stream;
    struct creator creator;
    json_t *params;
    json_t *policy; /* {name, policy} */
    json_t *moment; /* {session, seq, time, profile, volumes?} */
};

/* Takes a stream that the session's worker has opened. */
void daemon_request_accept(struct session *session, struct stream *stream, json_t *head);
/* Before a pause to disk. A live session's row and tokens are otherwise not synced. Unless it
 * fails, it closes the stream once the disk has them. */
bool daemon_request_sync_record(struct session *session, struct stream *stream, struct error *err);

/* Something of this token's is about to be passed to the worker. */
void daemon_request_note_caller(struct session *session, const struct token *token,
                                const char *base_url);
void daemon_request_forget_callers(struct session *session);
/* Gives an id to a policy that the worker is about to get, and keeps the policy under that id. */
bool daemon_request_issue_policy(struct session *session, struct session_policy *policy,
                                 struct error *err);
