#include "guest-desktop/agent/service.h"

#include "common/clock.h"
#include "common/log.h"

#include <errno.h>
#include <string.h>
#include <sys/socket.h>

enum {
    EARLY_EXIT_MS = 10000,
    RESTART_MS = 50, /* doubled after each early exit */
    FAILURES_MAX = 6,
};

static void on_exit_of_child(void *owner, int exit_code)
{
    struct service *service = owner;
    if (!service->released) {
        log_warning("%s exited with %d", service->argv[0], exit_code);
        bool early = clock_monotonic_ms() - service->started_ms < EARLY_EXIT_MS;
        service->failures = early ? MIN(service->failures + 1, FAILURES_MAX) : 0;
        timer_start(&service->restart, (uint64_t)RESTART_MS << service->failures);
    }
    if (service->ops)
        service->ops->on_exit(service->owner);
}

static void service_run(void *owner)
{
    struct service *service = owner;
    int pair[2] = {-1, -1};
    service->started_ms = clock_monotonic_ms();
    if ((service->ops && socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair) < 0) ||
        !child_start(&service->child, service->reaper, service->account, service->argv, pair[1])) {
        log_error("cannot start %s: %s", service->argv[0], strerror(errno));
        timer_start(&service->restart, (uint64_t)RESTART_MS << FAILURES_MAX);
    } else if (service->ops) {
        service->ops->on_start(service->owner, fd_steal(&pair[0]));
    }
    fd_close(&pair[0]);
    fd_close(&pair[1]);
}

void service_start(struct service *service)
{
    if (!service->restart.handle) {
        service->child = (struct child){.on_exit = on_exit_of_child, .owner = service};
        timer_init(&service->restart, service->reaper->signal.loop, service_run, service);
    }
    service->released = false;
    if (service->child.pid == 0 && !timer_running(&service->restart))
        service_run(service);
}

void service_release(struct service *service)
{
    service->released = true;
    if (service->restart.handle)
        timer_stop(&service->restart);
}

bool service_failing(const struct service *service)
{
    return service->failures == FAILURES_MAX;
}
