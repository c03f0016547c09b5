#include "server/daemon/http/status.h"

#include <http_parser.h>

const char *status_text(int status)
{
    return http_status_str(status);
}
