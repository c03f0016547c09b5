/* The packet that opens a TCP connection, over IPv4 or IPv6. No I/O happens here. */
#pragma once

#include "common/reader.h"

#include <netinet/in.h>

/* Enough for the longest IPv4 header and the longest TCP header. */
#define SYN_HEADERS_MAX 128

struct syn {
    sa_family_t family;
    uint8_t source[16], destination[16]; /* unused bytes are zero */
    uint16_t source_port, port;
    uint32_t sequence;
};

/* False for any other packet, and for one with IPv6 extension headers. */
bool syn_parse(struct reader packet, struct syn *syn);
/* Whether they open one connection. A redirect may change the destination and both ports, but
 * keeps the sequence number, which the kernel chose at random. */
bool syn_same_connection(const struct syn *a, const struct syn *b);
