#include "common/descriptor.h"

#include <string.h>
#include <sys/socket.h>

#define CONTROL_SIZE CMSG_LEN(sizeof(int))

union control {
    struct cmsghdr header;
    char bytes[CONTROL_SIZE];
};

static struct msghdr message_of(struct iovec *bytes, union control *control)
{
    return (struct msghdr){
        .msg_iov = bytes, .msg_iovlen = 1, .msg_control = control, .msg_controllen = CONTROL_SIZE};
}

ssize_t descriptor_send(int socket, const void *data, size_t size, int fd, int flags)
{
    union control control = {
        {.cmsg_len = CONTROL_SIZE, .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS}};
    memcpy(CMSG_DATA(&control.header), &fd, sizeof(fd));
    struct iovec bytes = {(void *)data, size};
    struct msghdr message = message_of(&bytes, &control);
    if (fd < 0)
        message.msg_controllen = 0;
    return sendmsg(socket, &message, flags | MSG_NOSIGNAL);
}

ssize_t descriptor_receive(int socket, void *data, size_t size, int *fd)
{
    union control control;
    struct iovec bytes = {data, size};
    struct msghdr message = message_of(&bytes, &control);
    ssize_t got = recvmsg(socket, &message, MSG_CMSG_CLOEXEC);
    *fd = -1;
    if (got >= 0 && message.msg_controllen >= CONTROL_SIZE &&
        control.header.cmsg_type == SCM_RIGHTS)
        memcpy(fd, CMSG_DATA(&control.header), sizeof(*fd));
    return got;
}
