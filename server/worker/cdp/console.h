/* Fills each tab's logs of console messages and of requests, from the events of its page and of the
 * frames and workers in it. Nothing enters them during a private takeover. */
#pragma once

#include "server/worker/cdp/tab.h"

/* Longer texts and URLs are cut. */
#define CDP_LOG_TEXT_MAX 2048

/* For a page, and for each frame or worker that is attached through one. A page or a frame must
 * have the Page domain enabled. `returning` says that it has run before, so that what it has logged
 * is not news. */
void cdp_console_attach(struct cdp *cdp, const struct cdp_session *session, bool has_frames,
                        bool returning);
void cdp_console_on_event(struct cdp *cdp, struct cdp_session *session,
                          const struct cdp_message *event);
/* The tab has moved to another page, which may be one from its back-forward cache. */
void cdp_console_on_commit(struct cdp_tab *tab, bool restored);
void cdp_console_on_stop(struct cdp_tab *tab);
/* Whether an event only carries an uncaught error to Deskbox, and so is not for clients. */
bool cdp_console_is_own(const struct cdp_message *event);

/* These are in network_log.c. The last is for when the tab has moved to another page. */
bool cdp_network_log_wants(const struct cdp_message *event);
void cdp_network_log_event(struct cdp_tab *tab, const char *method, const json_t *params);
void cdp_network_log_leave(struct cdp_tab *tab);
