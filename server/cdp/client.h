/* CDP clients. Each has a session of its own with the browser, which it takes for the connection
 * itself, and sees only that session and those that it attached. */
#pragma once

#include "server/cdp/browser.h"

/* Lets clients go on that waited for the browser to be ready, or for room in the pipe. */
void cdp_clients_wake(struct cdp *cdp);
/* Passes a download event of the pipe's own session to those that asked for such events. */
void cdp_clients_report_download(struct cdp *cdp, const struct cdp_message *event);
/* A client can make every page believe that it has the focus. Lift that to learn the truth, and
 * then put it back. */
void cdp_clients_emulate_focus(struct cdp *cdp, bool enabled);
void cdp_clients_free(struct cdp *cdp);
