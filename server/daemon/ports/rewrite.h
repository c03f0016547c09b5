/* What becomes of the heads that cross a port. The guest's server sees nothing of ours, and by a
 * port's URL a visitor on its own localhost. The client gets nothing that reaches beyond the port's
 * own host. Framing is left to the caller. No I/O happens here. */
#pragma once

#include "server/daemon/ports/visit.h"

/* Each adds to `out`, for a visit that has been admitted. */
void rewrite_request(const struct visit *visit, struct head *out);
void rewrite_reply(const struct visit *visit, const struct head *reply, struct head *out);
/* For a browser that has the key in its address: a redirect that moves it into a cookie. */
void rewrite_redirect(const struct visit *visit, struct head *out);
