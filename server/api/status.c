#include "server/api/status.h"

#include <http_parser.h>

const char *status_text(int status)
{
    return http_status_str(status);
}
