/* The open list of a <select>. Chromium draws it in a window of its own, from a document that is no
 * frame of the page and that no script can reach. CDP can measure that document all the same. */
#pragma once

#include "server/worker/cdp/call.h"

/* `select` is the description of the element by the script, which ran in `world` of `frame`, and
 * `newest` the highest backend node id from before it ran. Gives {items, truncated}, and if the
 * list was found, the `window` that it fills. */
struct cdp_call *cdp_dropdown(struct cdp *cdp, const struct cdp_frame *frame, int64_t world,
                              json_t *select, int64_t newest, cdp_done_fn *done, void *owner);
