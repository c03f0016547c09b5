/* What waits for a person in a session, and where in the console they decide it.
 *
 * An item is {link, what, blocks}. `blocks` says that it is a call's own, or a command's. */
#pragma once

#include "server/daemon/mcp/console.h"

/* Each adds to `items`. What they are given comes from a worker, and may be anything. */
void waiting_add_approvals(json_t *items, struct console console, const json_t *approvals);
void waiting_add_downloads(json_t *items, struct console console, const json_t *downloads);
void waiting_add_help(json_t *items, struct console console, const json_t *help);

bool waiting_has(const json_t *items, const json_t *item);
/* For the user, in progress or an elicitation. */
json_t *waiting_status(const json_t *item);
/* For the model, about the items that are not among `told`; or NULL if there are none. */
json_t *waiting_notice(const json_t *items, const json_t *told, struct console console);
