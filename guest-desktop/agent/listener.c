#include "guest-desktop/agent/listener.h"

#include "guest-desktop/agent/account.h"
#include "guest-desktop/agent/socket_table.h"

#include <arpa/inet.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <string.h>

#define RETRY_MS 100

static bool ask_owner(const struct sockaddr_in *peer, uint16_t number, uid_t *uid)
{
    struct socket_entry entry;
    if (!socket_table_find(AF_INET, (struct socket_end){&peer->sin_addr, ntohs(peer->sin_port)},
                           (struct socket_end){&(in_addr_t){htonl(INADDR_LOOPBACK)}, number},
                           &entry))
        return false;
    *uid = entry.owner;
    return true;
}

/* Finds the owner in /proc/net/tcp, which is slower, as the kernel walks its whole table. */
static bool search_owner(const struct sockaddr_in *peer, uint16_t number, uid_t *uid)
{
    /* After the two addresses come fields of fixed width, and then the owner. */
    static const char SKIPPED[] = "01 00000000:00000000 00:00000000 00000000";
    char wanted[40], line[256];
    snprintf(wanted, sizeof(wanted), ": %08X:%04X %08X:%04X ", peer->sin_addr.s_addr,
             ntohs(peer->sin_port), htonl(INADDR_LOOPBACK), number);
    FILE *table = fopen("/proc/net/tcp", "re");
    if (!table)
        return false;
    const char *found = NULL;
    while (!found && fgets(line, sizeof(line), table))
        found = strstr(line, wanted);
    fclose(table);
    if (!found || strlen(found) <= strlen(wanted) + strlen(SKIPPED))
        return false;
    *uid = (uid_t)strtoul(found + strlen(wanted) + strlen(SKIPPED), NULL, 10);
    return true;
}

bool listener_is_browser(const struct listener *listener, int fd)
{
    struct sockaddr_in peer = {0};
    uint16_t number = listener->number;
    uid_t uid;
    return getpeername(fd, (struct sockaddr *)&peer, &(socklen_t){sizeof(peer)}) == 0 &&
           (ask_owner(&peer, number, &uid) || search_owner(&peer, number, &uid)) &&
           uid == account_browser.uid;
}

static void on_readable(uv_poll_t *poll, int status, int events)
{
    struct listener *listener = poll->data;
    AUTO_CLOSE int fd = -1;
    if (listener->connections < listener->limit)
        fd = accept4(listener->fd, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
    if (fd < 0) {
        uv_poll_stop(poll);
        timer_start(&listener->retry, RETRY_MS);
        return;
    }
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    if (listener->on_connection(listener->owner, fd)) {
        fd_steal(&fd);
        listener->connections++;
    }
}

static void listener_watch(void *owner)
{
    struct listener *listener = owner;
    uv_poll_start(&listener->poll, UV_READABLE, on_readable);
}

bool listener_start(struct listener *listener, uv_loop_t *loop, struct error *err)
{
    const struct sockaddr_in address = {
        .sin_family = AF_INET,
        .sin_port = htons(listener->number),
        .sin_addr.s_addr = htonl(INADDR_LOOPBACK),
    };
    AUTO_CLOSE int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (fd < 0 || bind(fd, (const struct sockaddr *)&address, sizeof(address)) < 0)
        return error_errno(err, "cannot listen on port %d", listener->number);
    return listener_start_on(listener, loop, fd_steal(&fd), err);
}

bool listener_start_on(struct listener *listener, uv_loop_t *loop, int bound, struct error *err)
{
    AUTO_CLOSE int fd = bound;
    if (listen(fd, SOMAXCONN) < 0)
        return error_errno(err, "cannot listen on port %d", listener->number);
    listener->fd = fd_steal(&fd);
    timer_init(&listener->retry, loop, listener_watch, listener);
    uv_poll_init(loop, &listener->poll, listener->fd);
    listener->poll.data = listener;
    listener_watch(listener);
    return true;
}

void listener_release(void *listener)
{
    ((struct listener *)listener)->connections--;
}
