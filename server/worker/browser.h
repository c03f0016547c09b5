/* Wires the CDP multiplexer to the session: who may attach, the record of what they do, and the
 * methods that act on pages. */
#pragma once

#include "common/link.h"
#include "server/worker/worker.h"

/* Creates the worker's `cdp`, as yet unconnected. */
void browser_prepare(struct worker *worker);
/* Attaches to the browser on `worker->guest`, which has answered `hello`. It needs `settle`, but
 * not yet the policy, the replay or the quarantine. */
void browser_open(struct worker *worker);
/* Disconnects from the browser, until the next browser_open(). Clients and calls end with `why`. */
void browser_close(struct worker *worker, const struct error *why);
/* Takes a CDP client's stream. */
void browser_accept(struct worker *worker, struct stream *stream, json_t *head);
/* Reports the page that a private takeover has left showing, and none that it passed through. */
void browser_disclose_page(struct worker *worker);
/* Disconnects the CDP clients if the new policy forbids CDP. */
void browser_check_policy(struct worker *worker);
