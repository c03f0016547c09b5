#include "guest-desktop/agent/syn.h"

#include <netinet/ip.h>
#include <netinet/tcp.h>
#include <string.h>

static bool read_addresses(struct reader *packet, size_t size, struct syn *syn)
{
    const uint8_t *both = reader_bytes(packet, 2 * size);
    if (!both)
        return false;
    memcpy(syn->source, both, size);
    memcpy(syn->destination, both + size, size);
    return true;
}

/* These two start after the first byte, and stop at the TCP header. */
static bool read_ipv4(struct reader *packet, size_t header_size, struct syn *syn)
{
    syn->family = AF_INET;
    reader_bytes(packet, 5); /* service, length, identification */
    uint16_t fragment = reader_u16(packet);
    reader_u8(packet); /* time to live */
    uint8_t protocol = reader_u8(packet);
    reader_u16(packet); /* checksum */
    if (protocol != IPPROTO_TCP || fragment & IP_OFFMASK || header_size < sizeof(struct ip) ||
        !read_addresses(packet, sizeof(struct in_addr), syn))
        return false;
    reader_bytes(packet, header_size - sizeof(struct ip)); /* options */
    return true;
}

static bool read_ipv6(struct reader *packet, struct syn *syn)
{
    syn->family = AF_INET6;
    reader_bytes(packet, 5); /* class, flow, length */
    uint8_t protocol = reader_u8(packet);
    reader_u8(packet); /* hop limit */
    return protocol == IPPROTO_TCP && read_addresses(packet, sizeof(struct in6_addr), syn);
}

bool syn_parse(struct reader packet, struct syn *syn)
{
    *syn = (struct syn){0};
    uint8_t first = reader_u8(&packet);
    if (!(first >> 4 == 4 && read_ipv4(&packet, (size_t)(first & 0xf) * 4, syn)) &&
        !(first >> 4 == 6 && read_ipv6(&packet, syn)))
        return false;
    syn->source_port = reader_u16(&packet);
    syn->port = reader_u16(&packet);
    syn->sequence = reader_u32(&packet);
    reader_u32(&packet); /* acknowledgement */
    uint16_t flags = reader_u16(&packet);
    return !packet.failed && (flags & (TH_SYN | TH_ACK | TH_RST | TH_FIN)) == TH_SYN;
}

bool syn_same_connection(const struct syn *a, const struct syn *b)
{
    return a->family == b->family && a->sequence == b->sequence &&
           memcmp(a->source, b->source, sizeof(a->source)) == 0;
}
