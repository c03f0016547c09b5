/* Volumes and their contents. */
#include "server/daemon/e2b/routes.h"

const struct route e2b_volume_routes[] = {
    {0},
};
