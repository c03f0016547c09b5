/* The headers of a request to /mcp. In a revision without sessions some repeat what its body says,
 * so that a proxy can route by them. */
#pragma once

#include "server/daemon/http/route.h"

#define HEADER_SIZE 256

/* Carries a handle from a client. */
#define HEADER_HANDLE "Mcp-Param-Desktop"
/* Tells `deskbox mcp` of one, in an answer. */
#define HEADER_HANDLE_USED "X-Deskbox-Desktop"

/* One that is absent is empty. */
struct headers {
    char peer[HEADER_SIZE], version[HEADER_SIZE];
    char method[HEADER_SIZE], name[HEADER_SIZE], handle[HEADER_SIZE];
    bool takes_stream;
};

/* Call it before the request's body is read. */
struct headers headers_read(const struct request *request);
/* Any text as the value of one of them, in base64 if it has to be. The caller frees it. */
char *header_encode(const char *text);
/* Undoes that, in place. What is not well formed is left as it is. */
void header_decode(char *value);
