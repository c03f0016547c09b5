/* Chromium's address bar gives a bare host HTTP. This tries HTTPS for one that has none.
 * Chromium's own upgrades cannot be used: they rewrite links too, fall back to HTTP after a bad
 * certificate, and take the proxy's page of failure for the site. */
#pragma once

#include "server/worker/cdp/tab.h"

/* The tab has finished loading a page. */
void cdp_address_bar_on_load(const struct cdp_tab *tab);
