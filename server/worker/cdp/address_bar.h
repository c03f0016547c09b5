/* Chromium's address bar opens a bare host over HTTP. This retries over HTTPS if that fails.
 * Chromium's own upgrades cannot be used: they rewrite links too, fall back to HTTP after a bad
 * certificate, and mistake the proxy's error page for the site. */
#pragma once

#include "server/worker/cdp/tab.h"

/* The tab has finished loading a page. */
void cdp_address_bar_on_load(const struct cdp_tab *tab);
