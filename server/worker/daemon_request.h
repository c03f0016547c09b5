/* What a worker cannot do alone, and asks of the server for a caller: to keep a snapshot, to start
 * children, to live longer. server/daemon/sessions/daemon_request.h is the other end. */
#pragma once

#include "server/worker/call.h"

/* Opens a stream to the server on behalf of a call. `op` is "permit" or "deliver". */
struct stream *daemon_request_open(const struct call *call, const char *op,
                                   const struct stream_ops *ops, void *owner, struct error *err);
/* The supervisor has saved the machine for this `snapshot` or `fork`. The server's answer ends the
 * call.
 */
void daemon_request_deliver(struct call *call);
/* Makes the request the stream that the call waits for, or fails the call. */
void daemon_request_ask(struct call *call, const char *op, const struct stream_ops *ops);
