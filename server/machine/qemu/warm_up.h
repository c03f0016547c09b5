/* The one conversation that a template's guest has before it is saved. */
#pragma once

#include "common/error.h"

/* Waits for the desktop to paint. With `for_saving`, also waits for it to come to rest, and then
 * holds the link. `link` stays open. */
bool warm_up(int link, const char *ca_pem, bool for_saving, struct error *err);
