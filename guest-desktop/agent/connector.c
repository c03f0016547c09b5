#include "guest-desktop/agent/connector.h"

#include "common/json.h"
#include "common/pump.h"
#include "common/text.h"
#include "guest-desktop/agent/account.h"

#include <dirent.h>
#include <errno.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <sys/stat.h>

DEFINE_CLEANUP(DIR, closedir)
DEFINE_CLEANUP(FILE, fclose)

/* A server that is told "localhost" may listen on either. */
static const int FAMILIES[] = {AF_INET, AF_INET6};

enum {
    RETRY_MS = 100,
    RETRIES_MAX = 3000, /* five minutes, for an emulated processor */
};

struct connector {
    uv_loop_t *loop;
    struct stream *stream;
    uint16_t port;
    size_t family;
    int fd;
    uv_poll_t *poll;

    struct port_programs *programs;
    bool may_start; /* the image's program for the port */
    int retries;
    struct timer retry;
};

union socket_address {
    struct sockaddr any;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
};

/* The port that a descriptor listens on, or 0. */
static uint16_t listening_port(int fd)
{
    int listening = 0;
    union socket_address address = {0};
    if (getsockopt(fd, SOL_SOCKET, SO_ACCEPTCONN, &listening, &(socklen_t){sizeof(listening)}) ||
        !listening || getsockname(fd, &address.any, &(socklen_t){sizeof(address)}))
        return 0;
    if (address.any.sa_family == AF_INET6)
        return ntohs(address.v6.sin6_port);
    return address.any.sa_family == AF_INET ? ntohs(address.v4.sin_port) : 0;
}

/* The agent's listeners take whoever connects for a program of the guest's. This asks the kernel
 * which they are, so that a new one cannot be forgotten. */
static bool check_not_ours(uint16_t port, struct error *err)
{
    CLEANUP(closedir_cleanup) DIR *fds = opendir("/proc/self/fd");
    if (!fds)
        return error_errno(err, "listing the guest agent's sockets");
    uint64_t fd;
    for (struct dirent *entry; (entry = readdir(fds));)
        if (text_to_unsigned(entry->d_name, INT32_MAX, &fd) && listening_port((int)fd) == port)
            return error_set(err, ERROR_FORBIDDEN,
                             "port %u is Deskbox's own in the guest; serve on another", port);
    return true;
}

static bool process_has_socket(pid_t pid, ino_t inode)
{
    AUTO_FREE char *path = xasprintf("/proc/%d/fd", pid);
    CLEANUP(closedir_cleanup) DIR *fds = opendir(path);
    struct stat file;
    for (struct dirent *entry; fds && (entry = readdir(fds));)
        if (fstatat(dirfd(fds), entry->d_name, &file, 0) == 0 && S_ISSOCK(file.st_mode) &&
            file.st_ino == inode)
            return true;
    return false;
}

static bool listener_is_among(const char *table_path, uint16_t port,
                              const struct process_table *processes)
{
    CLEANUP(fclose_cleanup) FILE *table = fopen(table_path, "re");
    char line[256], wanted[8], local[8], state[4], inode[24];
    snprintf(wanted, sizeof(wanted), "%04X", port);
    while (table && fgets(line, sizeof(line), table)) {
        if (sscanf(line, "%*s %*[0-9A-F]:%7s %*s %3s %*s %*s %*s %*s %*s %23s", local, state,
                   inode) != 3 ||
            !text_equal(local, wanted) || strtoul(state, NULL, 16) != TCP_LISTEN)
            continue;
        for (size_t i = 0; i < processes->count; i++)
            if (process_has_socket(processes->entries[i].pid, strtoul(inode, NULL, 10)))
                return true;
    }
    return false;
}

/* The kernel accepts connections for a stopped server, whose client would wait without a word. */
static bool check_not_frozen(const struct freezer *freezer, uint16_t port, struct error *err)
{
    if (!freezer->frozen)
        return true;
    account_assume(&account_user); /* a container's root may not see another user's descriptors */
    bool frozen = listener_is_among("/proc/net/tcp", port, &freezer->stopped) ||
                  listener_is_among("/proc/net/tcp6", port, &freezer->stopped);
    account_assume(&account_root);
    return !frozen || error_set(err, ERROR_HUMAN_IN_CONTROL,
                                "the server on port %u is the agent's, and is stopped until the "
                                "handback; hand back, or start one of your own",
                                port);
}

static void attempt_stop(struct connector *connector)
{
    if (connector->poll)
        handle_free(STEAL(connector->poll));
    fd_close(&connector->fd);
}

static void connector_free(struct connector *connector)
{
    attempt_stop(connector);
    timer_free(&connector->retry);
    free(connector);
}

static void refuse(struct connector *connector)
{
    stream_fail(
        connector->stream,
        connector->retries
            ? ERROR(ERROR_GUEST_FAILED,
                    "the image's program " PORT_PROGRAMS_FOLDER "/%u did not come to listen",
                    connector->port)
            : ERROR(ERROR_GUEST_FAILED, "nothing in the guest listens on port %u of localhost",
                    connector->port));
    connector_free(connector);
}

static void attempt_start(struct connector *connector);

static void on_retry(void *owner)
{
    struct connector *connector = owner;
    connector->family = 0;
    attempt_start(connector);
}

/* Whether a program of the image is on its way to listen. Each connection starts it at most once.
 */
static bool await_program(struct connector *connector)
{
    if (!port_programs_running(connector->programs, connector->port)) {
        if (!connector->may_start || !port_programs_start(connector->programs, connector->port))
            return false;
        connector->may_start = false;
    }
    timer_start(&connector->retry, RETRY_MS);
    return ++connector->retries <= RETRIES_MAX;
}

static void on_connected(uv_poll_t *poll, int status, int events)
{
    struct connector *connector = poll->data;
    if (status < 0) {
        attempt_stop(connector);
        connector->family++;
        attempt_start(connector);
        return;
    }
    handle_free(STEAL(connector->poll));
    stream_send(connector->stream, NULL, 0);
    pump_start(connector->loop, connector->stream, fd_steal(&connector->fd), NULL, NULL);
    connector_free(connector);
}

/* Returns a socket that is connecting, or -1. */
static int dial(int family, uint16_t port)
{
    union socket_address address = {.v6 = {AF_INET6, htons(port), 0, IN6ADDR_LOOPBACK_INIT}};
    if (family == AF_INET)
        address.v4 = (struct sockaddr_in){AF_INET, htons(port), {htonl(INADDR_LOOPBACK)}};
    AUTO_CLOSE int fd = socket(family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (fd < 0 || (connect(fd, &address.any, sizeof(address)) < 0 && errno != EINPROGRESS))
        return -1;
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    return fd_steal(&fd);
}

static void attempt_start(struct connector *connector)
{
    while (connector->family < ARRAY_SIZE(FAMILIES) &&
           (connector->fd = dial(FAMILIES[connector->family], connector->port)) < 0)
        connector->family++;
    if (connector->fd < 0) {
        if (!await_program(connector))
            refuse(connector);
        return;
    }
    connector->poll = NEW(uv_poll_t);
    uv_poll_init(connector->loop, connector->poll, connector->fd);
    connector->poll->data = connector;
    uv_poll_start(connector->poll, UV_WRITABLE, on_connected);
}

static void on_cancelled(void *owner, json_t *result, const struct error *err)
{
    connector_free(owner);
}

void connector_start(uv_loop_t *loop, const struct freezer *freezer, struct port_programs *programs,
                     struct stream *stream, const json_t *head)
{
    static const struct stream_ops OPS = {.on_close = on_cancelled};
    uint16_t port = (uint16_t)json_get_integer(head, "port", 0);
    bool only_check = json_get_boolean(head, "check", false);
    struct error err;
    if (!check_not_ours(port, &err) || (!only_check && !check_not_frozen(freezer, port, &err))) {
        stream_fail(stream, &err);
    } else if (only_check) {
        stream_close(stream, json_pack("{sb}", "program", port_programs_has(port)));
    } else {
        struct connector *connector = NEW(struct connector);
        *connector = (struct connector){loop,
                                        stream,
                                        port,
                                        .fd = -1,
                                        .programs = programs,
                                        .may_start = json_get_boolean(head, "start", false)};
        timer_init(&connector->retry, loop, on_retry, connector);
        stream_accept(stream, &OPS, connector);
        attempt_start(connector);
    }
}
