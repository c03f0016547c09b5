/* Passing a descriptor along with bytes over a Unix socket. Both return what send() and recv() do.
 */
#pragma once

#include <sys/types.h>

/* `fd` is borrowed, and may be -1 for none. It never raises SIGPIPE. */
ssize_t descriptor_send(int socket, const void *data, size_t size, int fd, int flags);
/* `fd` gets the descriptor that arrived, or -1. If several were sent, the kernel closes the rest.
 */
ssize_t descriptor_receive(int socket, void *data, size_t size, int *fd);
