/* Files: the service filesystem.Filesystem, and /files. */
#include "server/daemon/e2b/routes.h"

const struct route e2b_file_routes[] = {
    {0},
};
