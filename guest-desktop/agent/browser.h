/* The one Chromium: it is kept running, its DevTools pipe is relayed to the host, and it opens the
 * addresses that the desktop's programs ask for. It lasts as long as the agent. */
#pragma once

#include "common/link.h"
#include "guest-desktop/agent/child.h"

struct browser;

/* `on_exit` is called whenever Chromium has gone. */
struct browser *browser_new(struct reaper *reaper, void (*on_exit)(void *owner), void *owner,
                            struct error *err);
/* Does nothing if it is running. */
void browser_start(struct browser *browser);
/* Stops Chromium until browser_start(). With `gently` it first writes its profile out. */
void browser_stop(struct browser *browser, bool gently);
/* Restarts Chromium so that it reads new settings. Returns false if it was not running. */
bool browser_restart(struct browser *browser);
bool browser_failing(const struct browser *browser);

/* The `cdp` op. */
void browser_attach(struct browser *browser, struct stream *stream);
