#include "guest-desktop/agent/socket_table.h"

#include "common/memory.h"

#include <linux/inet_diag.h>
#include <linux/netlink.h>
#include <linux/sock_diag.h>
#include <string.h>

bool socket_table_find(sa_family_t family, struct socket_end own, struct socket_end peer,
                       struct socket_entry *entry)
{
    struct {
        struct nlmsghdr header;
        struct inet_diag_req_v2 body;
    } request = {
        {.nlmsg_len = sizeof(request),
         .nlmsg_type = SOCK_DIAG_BY_FAMILY,
         .nlmsg_flags = NLM_F_REQUEST},
        {.sdiag_family = (uint8_t)family,
         .sdiag_protocol = IPPROTO_TCP,
         .id = {.idiag_sport = htons(own.port),
                .idiag_dport = htons(peer.port),
                .idiag_cookie = {INET_DIAG_NOCOOKIE, INET_DIAG_NOCOOKIE}}},
    };
    size_t size = family == AF_INET ? sizeof(struct in_addr) : sizeof(struct in6_addr);
    memcpy(request.body.id.idiag_src, own.address, size);
    memcpy(request.body.id.idiag_dst, peer.address, size);

    struct {
        struct nlmsghdr header;
        struct inet_diag_msg body;
    } reply;
    AUTO_CLOSE int fd = socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC, NETLINK_SOCK_DIAG);
    if (fd < 0 || send(fd, &request, sizeof(request), 0) < 0 ||
        recv(fd, &reply, sizeof(reply), MSG_DONTWAIT) != sizeof(reply) ||
        reply.header.nlmsg_type != SOCK_DIAG_BY_FAMILY)
        return false;
    *entry = (struct socket_entry){reply.body.idiag_uid, reply.body.idiag_state};
    return true;
}
