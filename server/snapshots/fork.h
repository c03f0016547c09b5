/* A fork: sessions that all start from one saved machine, which goes once they have. Either all of
 * them run, or none is left. */
#pragma once

#include "server/session/petition.h"

bool fork_permit(const struct petition *petition, struct error *err);
bool fork_start(const struct petition *petition, struct error *err);
