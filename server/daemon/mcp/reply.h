/* The answer to one JSON-RPC request, in the revision and the form that its client asked for. The
 * functions that answer free it. Every `json_t *` passed to them is stolen. */
#pragma once

#include "common/timer.h"
#include "server/daemon/mcp/rpc.h"

struct reply {
    struct request *request;
    json_t *id;
    bool stateless;    /* the request is of a revision without sessions */
    bool takes_stream; /* the client accepts an event stream */
    bool opens_links;  /* the client has URL elicitation */

    bool streaming;
    json_t *progress_token;
    int progress_count;
    json_t *status; /* the text that goes with progress, or NULL */
    struct timer keepalive;
};

/* Borrows `message`, which is the request's. */
struct reply *reply_new(uv_loop_t *loop, struct request *request, json_t *message);
/* For an answer that may take a while. If it does, it becomes an event stream for a client that
 * takes one. */
void reply_begin(struct reply *reply);
/* Says what the call waits for, or with NULL nothing, in its progress from now on. */
void reply_set_status(struct reply *reply, json_t *status);
/* Sends a notification or a request ahead of the answer. Without a stream it is dropped. */
void reply_send(struct reply *reply, json_t *message);

/* With a whole message. An event stream has had its status already. */
void reply_end(struct reply *reply, int status, json_t *message);
void reply_result(struct reply *reply, json_t *result);
void reply_error(struct reply *reply, int status, enum rpc_fault fault, const struct error *err);
void reply_no_method(struct reply *reply, const char *method);
/* Ends a call that was cancelled. */
void reply_cancel(struct reply *reply);

/* What `initialize` and `server/discover` tell: the capabilities and the instructions. */
json_t *reply_introduction(void);
json_t *reply_server_info(void);
