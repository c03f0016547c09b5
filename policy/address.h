/* IP addresses and ranges, and what kind of place each address is. */
#pragma once

#include "common/memory.h"

#include <netinet/in.h>

struct address {
    sa_family_t family; /* AF_INET or AF_INET6; 0 for no address */
    uint8_t bytes[16];  /* unused ones are zero */
};

struct address_range {
    struct address first;
    unsigned prefix;
};

struct address_text {
    char text[INET6_ADDRSTRLEN];
};

enum address_class {
    ADDRESS_PUBLIC, /* includes the documentation ranges, which lead nowhere */
    ADDRESS_LOOPBACK,
    ADDRESS_PRIVATE,
    ADDRESS_LINK_LOCAL,
    ADDRESS_UNUSABLE, /* unspecified, multicast, reserved, or IPv4 wrapped in IPv6 */
};

/* Only the dotted quad in decimal, or IPv6 without brackets and zone. */
bool address_parse(const char *text, struct address *address);
struct address_text address_format(const struct address *address);
bool address_equal(const struct address *a, const struct address *b);
enum address_class address_classify(const struct address *address);

/* "ADDRESS/BITS", with no bit set past the prefix. */
bool address_range_parse(const char *text, struct address_range *range);
struct address_range address_range_of(const struct address *address);
bool address_range_contains(const struct address_range *range, const struct address *address);
