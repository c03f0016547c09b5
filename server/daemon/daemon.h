/* `deskbox serve`: the process that holds the keys and the database. It opens each feature, gives
 * it what it uses, and registers its routes. All of it belongs to one loop. */
#pragma once

#include "server/daemon/config/config.h"
#include "server/daemon/console/assets.h"
#include "server/daemon/http/http.h"

/* Every route that a daemon has, for what describes them without one. They cannot be run. */
struct http daemon_routes(void);

/* Serves until a signal comes. SIGINT ends the sessions first; SIGTERM leaves them running for the
 * next daemon to adopt. */
bool daemon_run(const struct config *config, struct assets *assets, struct error *err);
