/* Hands a descriptor across a link that is a Unix socket. */
#include "common/link_private.h"

#include "common/descriptor.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

void link_offer_fd(struct link *link, int fd)
{
    fd_close(&link->offered_fd);
    link->offered_fd = fcntl(fd, F_DUPFD_CLOEXEC, 0);
}

int stream_take_fd(struct stream *stream)
{
    return fd_steal(&stream->link->received_fd);
}

ssize_t link_write_bytes(struct link *link, const void *data, size_t size)
{
    if (link->offered_fd >= 0) {
        ssize_t written = descriptor_send(link->fd, data, size, link->offered_fd, 0);
        if (written < 0 && (errno == EAGAIN || errno == EINTR))
            return written;
        /* If the descriptor cannot be sent, drop it and send the bytes without it. */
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
    int fd;
    ssize_t got = descriptor_receive(link->fd, data, size, &fd);
    if (fd >= 0) {
        fd_close(&link->received_fd);
        link->received_fd = fd;
    }
    return got;
}
