/* A fork: sessions that all start from one saved machine, which goes once they have. Either all of
 * them run, or none is left. */
#pragma once

#include "server/daemon/sessions/daemon_request.h"

bool fork_permit(const struct daemon_request *request, struct error *err);
bool fork_start(const struct daemon_request *request, struct error *err);
