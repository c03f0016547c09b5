/* run_machine SOCKET [LEVEL [IMAGE]]: a guest without a server, for trying the guest's side.
 *
 * Builds the image from this checkout, then listens on the Unix socket SOCKET. Each connection gets
 * a new machine and is its link, one at a time; the machine stops when the connection closes. A
 * line of JSON on stdout tells of each: {"listening", "ca_pem"}, {"started", "folder"} and
 * {"stopped"}. A VM restarts Chromium unless its `hello` repeats that `ca_pem`. */
#include "common/file.h"
#include "common/log.h"
#include "common/text.h"
#include "server/egress/authority.h"
#include "server/machine/cache.h"
#include "server/machine/machine.h"
#include "server/machine/service_user.h"

#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

static void report(json_t *news)
{
    json_dumpf(news, stdout, JSON_COMPACT);
    json_decref(news);
    putchar('\n');
    fflush(stdout);
}

static int listen_at(const char *path, struct error *err)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    AUTO_CLOSE int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    text_copy(address.sun_path, sizeof address.sun_path, path);
    unlink(path);
    if (bind(fd, (struct sockaddr *)&address, sizeof address) < 0 || listen(fd, 1) < 0) {
        error_errno(err, "cannot listen on %s", path);
        return -1;
    }
    return fd_steal(&fd);
}

/* One direction of the relay. It never blocks, so neither side can stall the other's replies. */
struct flow {
    int from, to;
    uint8_t data[65536];
    size_t start, end;
};

static struct pollfd flow_wants(const struct flow *flow)
{
    return flow->start < flow->end ? (struct pollfd){.fd = flow->to, .events = POLLOUT}
                                   : (struct pollfd){.fd = flow->from, .events = POLLIN};
}

static bool flow_move(struct flow *flow)
{
    ssize_t moved;
    if (flow->start < flow->end) {
        moved = send(flow->to, flow->data + flow->start, flow->end - flow->start,
                     MSG_DONTWAIT | MSG_NOSIGNAL);
        flow->start += (size_t)MAX(moved, 0);
    } else {
        moved = read(flow->from, flow->data, sizeof flow->data);
        flow->start = 0;
        flow->end = (size_t)MAX(moved, 0);
    }
    return moved > 0;
}

static void relay(int client, int link, int signals)
{
    struct flow in = {.from = client, .to = link}, out = {.from = link, .to = client};
    for (;;) {
        struct pollfd ready[] = {flow_wants(&in), flow_wants(&out), {signals, POLLIN, 0}};
        if (poll(ready, ARRAY_SIZE(ready), -1) < 0 || ready[2].revents ||
            (ready[0].revents && !flow_move(&in)) || (ready[1].revents && !flow_move(&out)))
            return;
    }
}

static bool serve(int listener, const json_t *description, struct error *err)
{
    sigset_t endings;
    sigemptyset(&endings);
    sigaddset(&endings, SIGINT);
    sigaddset(&endings, SIGTERM);
    sigprocmask(SIG_BLOCK, &endings, NULL);
    AUTO_CLOSE int signals = signalfd(-1, &endings, SFD_CLOEXEC);

    for (;;) {
        struct pollfd ready[] = {{listener, POLLIN, 0}, {signals, POLLIN, 0}};
        if (poll(ready, ARRAY_SIZE(ready), -1) < 0 || ready[1].revents)
            return true;
        AUTO_CLOSE int client = accept4(listener, NULL, NULL, SOCK_CLOEXEC);
        char folder[] = "/tmp/deskbox-machine-XXXXXX";
        if (client < 0 || !mkdtemp(folder))
            return error_errno(err, "cannot take a connection");
        struct machine *machine = machine_start(description, folder, err);
        if (!machine)
            return false;

        report(json_pack("{si ss}", "started", machine_pid(machine), "folder", folder));
        AUTO_CLOSE int link = machine_take_link(machine);
        relay(client, link, signals);
        AUTO_FREE char *words = machine_last_words(machine);
        machine_stop(machine);
        report(json_pack("{ss}", "stopped", words));
    }
}

static bool run(const char *path, const char *level, const char *name, struct error *err)
{
    struct machine_order order = {.image = name};
    if (!isolation_parse(level, &order.level, err))
        return false;
    AUTO_CLOSE int listener = listen_at(path, err);
    if (listener < 0 || !service_user_enter(NULL, NULL, err) || !isolation_check(order.level, err))
        return false;
    AUTO_FREE char *folder = cache_authority_folder(err);
    struct authority *authority = folder ? authority_open(folder, err) : NULL;
    if (!authority)
        return false;

    order.ca_pem = authority_certificate(authority);
    struct machine_image *image = machine_image_prepare(&order, err);
    if (image)
        report(json_pack("{ss ss}", "listening", path, "ca_pem", order.ca_pem));
    bool served = image && serve(listener, machine_image_description(image), err);
    machine_image_free(image);
    authority_free(authority);
    return served;
}

int main(int argc, char **argv)
{
    if (argc < 2 || argc > 4) {
        fputs("usage: run_machine SOCKET [container|emulated|kvm [IMAGE]]\n", stderr);
        return 2;
    }
    log_init("run_machine");
    struct error err;
    if (run(argv[1], argc > 2 ? argv[2] : "container", argc > 3 ? argv[3] : NULL, &err))
        return EXIT_SUCCESS;
    log_error("%s", err.message);
    return EXIT_FAILURE;
}
