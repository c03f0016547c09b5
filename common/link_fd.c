/* Hands a descriptor across a link that is a Unix socket. */
#include "common/link_private.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

/* Room for exactly one. The kernel closes any more. */
#define CONTROL_SIZE CMSG_LEN(sizeof(int))

union control {
    struct cmsghdr header;
    char bytes[CONTROL_SIZE];
};

void link_offer_fd(struct link *link, int fd)
{
    fd_close(&link->offered_fd);
    link->offered_fd = fcntl(fd, F_DUPFD_CLOEXEC, 0);
}

int stream_take_fd(struct stream *stream)
{
    return fd_steal(&stream->link->received_fd);
}

static struct msghdr message_of(struct iovec *bytes, union control *control)
{
    return (struct msghdr){
        .msg_iov = bytes, .msg_iovlen = 1, .msg_control = control, .msg_controllen = CONTROL_SIZE};
}

ssize_t link_write_bytes(struct link *link, const void *data, size_t size)
{
    if (link->offered_fd >= 0) {
        union control control = {
            {.cmsg_len = CONTROL_SIZE, .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS}};
        memcpy(CMSG_DATA(&control.header), &link->offered_fd, sizeof(int));
        struct iovec bytes = {(void *)data, size};
        struct msghdr message = message_of(&bytes, &control);
        ssize_t written = sendmsg(link->fd, &message, 0);
        if (written < 0 && (errno == EAGAIN || errno == EINTR))
            return written;
        /* If the descriptor cannot go, the bytes still must. */
        fd_close(&link->offered_fd);
        if (written >= 0)
            return written;
    }
    return write(link->fd, data, size);
}

ssize_t link_read_bytes(struct link *link, void *data, size_t size)
{
    if (!link->takes_fds)
        return read(link->fd, data, size);
    union control control;
    struct iovec bytes = {data, size};
    struct msghdr message = message_of(&bytes, &control);
    ssize_t got = recvmsg(link->fd, &message, MSG_CMSG_CLOEXEC);
    if (got > 0 && message.msg_controllen >= CONTROL_SIZE &&
        control.header.cmsg_type == SCM_RIGHTS) {
        fd_close(&link->received_fd);
        memcpy(&link->received_fd, CMSG_DATA(&control.header), sizeof(int));
    }
    return got;
}
