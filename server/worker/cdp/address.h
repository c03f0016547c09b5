/* Finds the addresses of a session's CDP socket in the text of a command. Pure. */
#pragma once

#include "server/worker/cdp/message.h"

/* Appends `text` to `out` with `replacement` in place of each such address, and says whether there
 * was one. Without one, `out` is left alone. `text` is JSON, whose strings may hold more JSON. */
bool cdp_address_replace(struct cdp_span text, const char *replacement, struct buffer *out);
