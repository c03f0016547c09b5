/* What @e2b/desktop needs beyond commands. */
#include "server/daemon/e2b/routes.h"

const struct route e2b_desktop_routes[] = {
    {0},
};
