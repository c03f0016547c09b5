#include "policy/address.h"

#include "common/text.h"

#include <arpa/inet.h>

/* After IANA's special-purpose address registries. The first match counts. */
static const struct {
    struct address_range range;
    enum address_class class;
} CLASSES[] = {
    {{{AF_INET, {0}}, 8}, ADDRESS_UNUSABLE},
    {{{AF_INET, {10}}, 8}, ADDRESS_PRIVATE},
    {{{AF_INET, {100, 64}}, 10}, ADDRESS_PRIVATE},
    {{{AF_INET, {127}}, 8}, ADDRESS_LOOPBACK},
    {{{AF_INET, {168, 63, 129, 16}}, 32}, ADDRESS_LINK_LOCAL}, /* Azure's host agent */
    {{{AF_INET, {169, 254}}, 16}, ADDRESS_LINK_LOCAL},
    {{{AF_INET, {172, 16}}, 12}, ADDRESS_PRIVATE},
    {{{AF_INET, {192, 0, 0}}, 24}, ADDRESS_PRIVATE},
    {{{AF_INET, {192, 88, 99}}, 24}, ADDRESS_UNUSABLE}, /* 6to4 relays */
    {{{AF_INET, {192, 168}}, 16}, ADDRESS_PRIVATE},
    {{{AF_INET, {198, 18}}, 15}, ADDRESS_PRIVATE},
    {{{AF_INET, {224}}, 3}, ADDRESS_UNUSABLE},
    {{{AF_INET, {0}}, 0}, ADDRESS_PUBLIC},

    {{{AF_INET6, {[15] = 1}}, 128}, ADDRESS_LOOPBACK},
    {{{AF_INET6, {0xfc}}, 7}, ADDRESS_PRIVATE},
    {{{AF_INET6, {0xfe, 0x80}}, 10}, ADDRESS_LINK_LOCAL},
    {{{AF_INET6, {0x20, 0x01}}, 23}, ADDRESS_UNUSABLE}, /* Teredo and other protocols */
    {{{AF_INET6, {0x20, 0x02}}, 16}, ADDRESS_UNUSABLE}, /* 6to4 */
    {{{AF_INET6, {0x20}}, 3}, ADDRESS_PUBLIC},          /* mapped and NAT64 forms lie outside */
};

static unsigned width(const struct address *address)
{
    return address->family == AF_INET ? 32 : 128;
}

static bool bit(const struct address *address, unsigned index)
{
    return address->bytes[index / 8] >> (7 - index % 8) & 1;
}

bool address_parse(const char *text, struct address *address)
{
    struct address parsed = {.family = strchr(text, ':') ? AF_INET6 : AF_INET};
    if (inet_pton(parsed.family, text, parsed.bytes) != 1)
        return false;
    *address = parsed;
    return true;
}

struct address_text address_format(const struct address *address)
{
    struct address_text out = {""};
    inet_ntop(address->family, address->bytes, out.text, sizeof(out.text));
    return out;
}

bool address_equal(const struct address *a, const struct address *b)
{
    return a->family == b->family && memcmp(a->bytes, b->bytes, sizeof(a->bytes)) == 0;
}

enum address_class address_classify(const struct address *address)
{
    for (size_t i = 0; i < ARRAY_SIZE(CLASSES); i++)
        if (address_range_contains(&CLASSES[i].range, address))
            return CLASSES[i].class;
    return ADDRESS_UNUSABLE;
}

bool address_range_parse(const char *text, struct address_range *range)
{
    const char *slash = strchr(text, '/');
    if (!slash)
        return false;
    AUTO_FREE char *first = xstrndup(text, (size_t)(slash - text));
    uint64_t prefix;
    if (!address_parse(first, &range->first) ||
        !text_to_unsigned(slash + 1, width(&range->first), &prefix))
        return false;
    range->prefix = (unsigned)prefix;
    for (unsigned i = range->prefix; i < width(&range->first); i++)
        if (bit(&range->first, i))
            return false;
    return true;
}

struct address_range address_range_of(const struct address *address)
{
    return (struct address_range){*address, width(address)};
}

bool address_range_contains(const struct address_range *range, const struct address *address)
{
    if (range->first.family != address->family)
        return false;
    for (unsigned i = 0; i < range->prefix; i++)
        if (bit(&range->first, i) != bit(address, i))
            return false;
    return true;
}
