/* Finds the server's name in the first message of a TLS connection. No I/O happens here. */
#pragma once

#include "common/reader.h"
#include "policy/host.h"

#define TLS_HANDSHAKE_RECORD 22
#define CLIENT_HELLO_MAX ((size_t)32 * 1024)

/* The message may be spread over any number of records. The name is empty if there is none. */
enum parse_status client_hello_server_name(const uint8_t *data, size_t size, struct host *name);
