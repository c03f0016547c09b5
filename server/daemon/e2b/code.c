/* The service behind @e2b/code-interpreter. */
#include "server/daemon/e2b/routes.h"

const struct route e2b_code_routes[] = {
    {0},
};
