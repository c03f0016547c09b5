/* What the rest of this folder may ask about cdp_navigate(). */
#pragma once

#include "server/worker/cdp/internal.h"

/* Whether such a call is under way. */
bool cdp_navigating(const struct cdp *cdp);
