/* Chromium answers Browser.setWindowBounds once it has asked the window manager for a new state,
 * and until that has acted, it ignores or refuses a new size. So the answer waits for the state. */
#pragma once

#include "common/list.h"
#include "server/worker/cdp/message.h"

struct cdp_client;

TAILQ_HEAD(cdp_window_changes, cdp_window_change);

/* Forwards the command, and answers it later. False if `params` asks for no state. */
bool cdp_window_change_state(struct cdp_client *client, const struct cdp_message *command,
                             const json_t *params);
/* Drops the changes that are under way for a client that has gone. */
void cdp_window_forget(struct cdp_client *client);
