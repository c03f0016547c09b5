/* Passes a request or a WebSocket on to a session's worker as a stream, each side at the other's
 * pace. */
#pragma once

#include "server/daemon/http/socket.h"
#include "server/daemon/sessions/sessions.h"

/* The session that "{id}" names, or NULL once the request has been answered with the reason. */
struct session *relay_session(struct sessions *sessions, struct request *request);

/* Calls a method, and answers with its result. Steals `params`. With `raw`, a method whose result
 * is a file or an image gives the bytes. A BODY_STREAM request's body follows as the call's data.
 */
void relay_call(struct session *session, struct request *request, const char *method,
                json_t *params, bool raw);

enum relay_framing {
    RELAY_TEXT,     /* text messages */
    RELAY_BYTES,    /* a stream of bytes, in binary messages of any size */
    RELAY_TERMINAL, /* the same, and from the client also text messages; each gains a channel byte
                     */
};

/* Steals `head`. */
void relay_socket(struct session *session, struct request *request, json_t *head,
                  enum relay_framing framing, struct message_limit limit);
/* Calls a method of the session in the request's path, with the query as its parameters, and
 * `more`, which is stolen and may be NULL. */
void relay_query(struct sessions *sessions, struct request *request, const char *method,
                 json_t *more, bool raw);
/* The same for a method that takes the request's body as a file, with its `size` if that is known.
 */
void relay_file(struct sessions *sessions, struct request *request, const char *method);
