/* Commands and terminals: the service process.Process. */
#include "server/daemon/e2b/routes.h"

const struct route e2b_process_routes[] = {
    {0},
};
