/* The headers that frame a body. Its framing is taken off a client's request, and put on anew in
 * both directions, so that the two ends cannot disagree about where a message stops. */
#pragma once

#include "server/daemon/http/body.h"
#include "server/daemon/ports/head.h"

/* From a head's framing, which must not be ambiguous. With none, the body is done already. */
bool body_expect(struct body *body, const struct head *head, struct error *err);
/* Adds the header that announces the body's framing, before any of it has been read. */
void body_announce(const struct body *body, struct head *head);
