#include "server/worker/main.h"

#include "common/log.h"
#include "common/text.h"
#include "server/worker/approvals.h"
#include "server/worker/browser.h"
#include "server/worker/clients.h"
#include "server/worker/confine.h"
#include "server/worker/egress.h"
#include "server/worker/lifecycle.h"
#include "server/worker/quarantine.h"
#include "server/worker/requests.h"
#include "server/worker/start.h"
#include "server/worker/terminal.h"
#include "server/worker/viewers.h"

#include <signal.h>
#include <sys/socket.h>

struct op {
    const char *name;
    void (*accept)(struct worker *worker, struct stream *stream, json_t *head);
    enum worker_phase until, from;
};

static void on_news_close(void *owner, json_t *result, const struct error *err)
{
    struct worker *worker = owner;
    worker->news = NULL;
}

static void accept_news(struct worker *worker, struct stream *stream, json_t *head)
{
    static const struct stream_ops OPS = {.on_close = on_news_close};
    stream_accept(stream, &OPS, worker);
    worker->news = stream;
    worker_report(worker);
}

static void accept_end(struct worker *worker, struct stream *stream, json_t *head)
{
    stream_close(stream, NULL);
    worker_end(worker, json_get_string(head, "reason", ""), json_object_get(head, "actor"));
}

static void accept_go_ahead(struct worker *worker, struct stream *stream, json_t *head)
{
    stream_close(stream, NULL);
    lifecycle_go_ahead(worker->lifecycle);
}

static void accept_cdp(struct worker *worker, struct stream *stream, json_t *head)
{
    struct error err;
    if (!worker->cdp)
        stream_fail(stream, ERROR(ERROR_WRONG_STATE, "its fork is still under way"));
    else if (lifecycle_check_running(worker->lifecycle, &err))
        browser_accept(worker, stream, head);
    else
        stream_fail(stream, &err);
}

static const struct op SERVER_OPS[] = {
    {"warm", start_accept_warm, WORKER_STARTING},
    {"start", start_accept, WORKER_STARTING},
    {"restore", start_accept_restore, WORKER_STARTING},
    {"news", accept_news, WORKER_RUNNING},
    {"end", accept_end, WORKER_RUNNING},
    {"go_ahead", accept_go_ahead, WORKER_RUNNING},
    {"call", requests_accept_call, WORKER_RUNNING, WORKER_RUNNING},
    {"ask", requests_accept_ask, WORKER_RUNNING, WORKER_RUNNING},
    {"control", clients_accept, WORKER_RUNNING, WORKER_RUNNING},
    {"vnc", viewers_accept, WORKER_RUNNING, WORKER_RUNNING},
    {"cdp", accept_cdp, WORKER_RUNNING, WORKER_RUNNING},
    {"pty", terminal_accept, WORKER_RUNNING, WORKER_RUNNING},
    {0},
};

static const struct op GUEST_OPS[] = {
    {"proxy", egress_accept, WORKER_RUNNING},
    {"download", quarantine_accept, WORKER_RUNNING},
    {0},
};

static void dispatch(struct worker *worker, const struct op *op, struct stream *stream,
                     json_t *head)
{
    while (op->name && !text_equal(op->name, json_get_string(head, "op", NULL)))
        op++;
    if (!op->name)
        stream_fail(stream, ERROR(ERROR_UNSUPPORTED, "this session's worker has no such op"));
    else if (worker->phase < op->from || worker->phase > op->until)
        stream_fail(stream, ERROR(ERROR_WRONG_STATE, "the session is not running"));
    else
        op->accept(worker, stream, head);
}

static void on_server_open(void *owner, struct stream *stream, json_t *head)
{
    dispatch(owner, SERVER_OPS, stream, head);
}

static void on_server_down(void *owner, const struct error *err)
{
    struct worker *worker = owner;
    link_free(STEAL(worker->server));
    approvals_cancel_all(worker->approvals, "the server stopped");
    if (worker->phase == WORKER_STARTING || lifecycle_standing_by(worker->lifecycle))
        worker_end(worker, "the server stopped while it was starting", NULL);
}

static void on_connection(uv_poll_t *poll, int status, int events)
{
    static const struct link_ops OPS = {on_server_open, on_server_down};
    struct worker *worker = poll->data;
    int socket = accept4(worker->files.listener, NULL, NULL, SOCK_CLOEXEC);
    if (socket < 0)
        return;
    if (worker->server)
        on_server_down(worker, NULL);
    worker->server = link_new(worker->loop, socket, LINK_ANSWERER, &OPS, worker);
}

static void on_guest_open(void *owner, struct stream *stream, json_t *head)
{
    struct worker *worker = owner;
    if (worker->proxy)
        dispatch(worker, GUEST_OPS, stream, head);
}

static void on_guest_down(void *owner, const struct error *err)
{
    struct worker *worker = owner;
    if (!lifecycle_guest_leaving(worker->lifecycle))
        worker_fail(worker, "the guest stopped", err);
}

void worker_connect_guest(struct worker *worker, int link)
{
    static const struct link_ops OPS = {on_guest_open, on_guest_down};
    if (worker->guest)
        link_free(worker->guest);
    worker->guest = link_new(worker->loop, link, LINK_DIALLER, &OPS, worker);
}

int worker_main(void *files)
{
    log_init("worker");
    confine_forget_environment();
    log_debug("confined, and waiting for its order");
    signal(SIGPIPE, SIG_IGN);
    struct worker worker = {.loop = uv_default_loop(), .files = *(struct worker_files *)files};
    worker_connect_guest(&worker, worker.files.guest);
    worker_init(&worker);

    uv_poll_t listener = {.data = &worker};
    uv_poll_init(worker.loop, &listener, worker.files.listener);
    uv_poll_start(&listener, UV_READABLE, on_connection);
    uv_run(worker.loop, UV_RUN_DEFAULT);
    return worker.end.code == ERROR_GUEST_FAILED ? EXIT_FAILURE : EXIT_SUCCESS;
}
