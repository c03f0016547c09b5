#include "common/netfilter.h"

#include "common/buffer.h"

#include <errno.h>
#include <netinet/in.h>
#include <string.h>

#define REPLY_MAX 1024

struct head {
    struct nlmsghdr netlink;
    struct nfgenmsg netfilter;
};

int netfilter_open(void)
{
    return socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC, NETLINK_NETFILTER);
}

static size_t padding(size_t size)
{
    return -size % NLA_ALIGNTO;
}

static bool send_with(int fd, const struct netfilter_message *message, uint16_t flags)
{
    struct head head = {
        {.nlmsg_type = (uint16_t)(message->subsystem << 8 | message->type), .nlmsg_flags = flags},
        {AF_INET, NFNETLINK_V0, htons(message->resource)},
    };
    AUTO_BUFFER struct buffer out = {0};
    buffer_append(&out, &head, sizeof(head));
    for (size_t i = 0; i < message->count; i++) {
        const struct netfilter_attribute *attribute = &message->attributes[i];
        struct nlattr header = {(uint16_t)(sizeof(header) + attribute->size), attribute->type};
        buffer_append(&out, &header, sizeof(header));
        buffer_append(&out, attribute->data, attribute->size);
        buffer_append(&out, "\0\0\0", padding(attribute->size));
    }
    head.netlink.nlmsg_len = (uint32_t)out.length;
    memcpy(out.data, &head, sizeof(head));
    return send(fd, out.data, out.length, 0) >= 0;
}

bool netfilter_send(int fd, const struct netfilter_message *message)
{
    return send_with(fd, message, NLM_F_REQUEST);
}

bool netfilter_call(int fd, const struct netfilter_message *message)
{
    struct {
        struct nlmsghdr header;
        struct nlmsgerr body;
        uint8_t rest[REPLY_MAX];
    } reply;
    if (!send_with(fd, message, NLM_F_REQUEST | NLM_F_ACK))
        return false;
    /* The kernel has answered by now. Any result comes before the acknowledgement. */
    do {
        if (recv(fd, &reply, sizeof(reply), MSG_DONTWAIT) < 0)
            return false;
    } while (reply.header.nlmsg_type != NLMSG_ERROR);
    errno = -reply.body.error;
    return errno == 0;
}

/* Netlink's own headers are in the host's byte order. */
static bool read_struct(struct reader *reader, void *out, size_t size)
{
    const uint8_t *bytes = reader_bytes(reader, size);
    if (bytes)
        memcpy(out, bytes, size);
    return bytes != NULL;
}

struct reader netfilter_find(struct reader message, uint16_t type)
{
    struct head head;
    struct nlattr header;
    bool has_attributes =
        read_struct(&message, &head, sizeof(head)) && head.netlink.nlmsg_type >= NLMSG_MIN_TYPE;
    while (has_attributes && read_struct(&message, &header, sizeof(header)) &&
           header.nla_len >= sizeof(header)) {
        struct reader contents = reader_slice(&message, header.nla_len - sizeof(header));
        if ((header.nla_type & NLA_TYPE_MASK) == type)
            return contents;
        reader_bytes(&message, padding(header.nla_len));
    }
    return (struct reader){.failed = true};
}
