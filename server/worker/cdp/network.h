/* Follows the requests of every page, and of the frames and workers in it that have processes or
 * threads of their own. `cdp->requests` decides which of them an action waits for. */
#pragma once

#include "server/worker/cdp/tab.h"

/* For a page, and for each frame or worker that is attached through one. */
void cdp_network_attach(struct cdp *cdp, const struct cdp_session *session, bool has_frames);
void cdp_network_detach(struct cdp *cdp, const char *session);
void cdp_network_on_event(struct cdp *cdp, const struct cdp_session *session,
                          const struct cdp_message *event);
/* The tab may have begun or finished loading. */
void cdp_network_review_tab(const struct cdp_tab *tab);
