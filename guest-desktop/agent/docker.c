#include "guest-desktop/agent/docker.h"

#include "common/file.h"
#include "common/limits.h"
#include "common/log.h"

#include <errno.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#define START "/usr/libexec/deskbox/docker/start"
#define SOCKET "/run/docker.sock"
#define CONTAINERS "/sys/fs/cgroup/docker/containers" /* START makes it */

enum {
    RETRY_MS = 1000,
};

static void on_client(uv_poll_t *poll, int status, int events)
{
    struct docker *docker = poll->data;
    uv_poll_stop(poll);
    if (child_start(&docker->daemon, docker->reaper, &account_root, (char *[]){START, NULL},
                    docker->fd))
        return;
    log_error("cannot start Docker: %s", strerror(errno));
    timer_start(&docker->retry, RETRY_MS);
}

static void docker_watch(void *owner)
{
    struct docker *docker = owner;
    uv_poll_start(&docker->poll, UV_READABLE, on_client);
}

static void on_daemon_exit(void *owner, int exit_code)
{
    struct docker *docker = owner;
    timer_start(&docker->retry, RETRY_MS);
}

bool docker_listen(struct docker *docker, struct reaper *reaper, struct error *err)
{
    static const struct sockaddr_un ADDRESS = {AF_UNIX, SOCKET};
    if (access(START, X_OK) < 0)
        return true;
    AUTO_CLOSE int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (fd < 0 || bind(fd, (const struct sockaddr *)&ADDRESS, sizeof(ADDRESS)) < 0 ||
        chown(SOCKET, account_user.uid, account_user.uid) < 0 || chmod(SOCKET, 0660) < 0 ||
        listen(fd, SOMAXCONN) < 0)
        return error_errno(err, "cannot listen on " SOCKET);

    *docker = (struct docker){
        .reaper = reaper,
        .fd = fd_steal(&fd),
        .poll.data = docker,
        .daemon = {.on_exit = on_daemon_exit, .owner = docker},
    };
    timer_init(&docker->retry, reaper->signal.loop, docker_watch, docker);
    uv_poll_init(reaper->signal.loop, &docker->poll, docker->fd);
    docker_watch(docker);
    return true;
}

void docker_hold(bool held)
{
    AUTO_CLOSE int fd = open(CONTAINERS "/cgroup.freeze", O_WRONLY | O_CLOEXEC);
    if (fd >= 0 && !file_write_all(fd, held ? "1" : "0", 1))
        log_error("cannot freeze or thaw Docker's containers: %s", strerror(errno));
}

static bool has_event(const char *line)
{
    struct error ignored;
    AUTO_BUFFER struct buffer events = {0};
    return file_read_text(AT_FDCWD, CONTAINERS "/cgroup.events", KIB, &events, &ignored) &&
           strstr(buffer_text(&events), line);
}

bool docker_has_processes(void)
{
    return has_event("populated 1");
}

bool docker_is_running(void)
{
    return docker_has_processes() && has_event("frozen 0");
}
