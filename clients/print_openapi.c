/* Prints the OpenAPI document without a server, for `make clients`. */
#include "server/daemon/daemon.h"
#include "server/daemon/openapi/openapi.h"

#include <stdlib.h>

int main(void)
{
    struct http routes = daemon_routes();
    json_auto_t *document = openapi_document(&routes);
    return json_dumpf(document, stdout, JSON_INDENT(1)) == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}
