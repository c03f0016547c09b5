#include "server/worker/links.h"

#include "common/text.h"
#include "server/protocol/methods.h"
#include "server/protocol/worker_files.h"
#include "server/worker/approvals.h"
#include "server/worker/browser.h"
#include "server/worker/clients.h"
#include "server/worker/egress.h"
#include "server/worker/extensions.h"
#include "server/worker/gate.h"
#include "server/worker/hosts.h"
#include "server/worker/lifecycle.h"
#include "server/worker/ports.h"
#include "server/worker/quarantine.h"
#include "server/worker/requests.h"
#include "server/worker/shared_view.h"
#include "server/worker/start.h"
#include "server/worker/terminal.h"
#include "server/worker/viewers.h"

#include <signal.h>
#include <sys/socket.h>

typedef void accept_fn(struct worker *worker, struct stream *stream, json_t *head);

struct op {
    const char *name;
    accept_fn *accept;
    enum worker_phase until, from;
    /* For a client's socket: what the gate checks before it opens, and the event that it writes. */
    const struct method *socket;
    const char *event;
};

static void on_event_stream_close(void *owner, json_t *result, const struct error *err)
{
    struct worker *worker = owner;
    worker->event_stream = NULL;
}

static void accept_event_stream(struct worker *worker, struct stream *stream, json_t *head)
{
    static const struct stream_ops OPS = {.on_close = on_event_stream_close};
    stream_accept(stream, &OPS, worker);
    worker->event_stream = stream;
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

#define FOR_CLIENTS WORKER_RUNNING, WORKER_RUNNING

static const struct op SERVER_OPS[] = {
    {"warm", start_accept_warm, WORKER_STARTING},
    {"start", start_accept, WORKER_STARTING},
    {"restore", start_accept_restore, WORKER_STARTING},
    {"news", accept_event_stream, WORKER_RUNNING},
    {"end", accept_end, WORKER_RUNNING},
    {"go_ahead", accept_go_ahead, WORKER_RUNNING},
    /* Each of these three becomes a call, which passes the gate in its turn. */
    {"call", requests_accept_call, FOR_CLIENTS},
    {"ask", requests_accept_ask, FOR_CLIENTS},
    {"pty", terminal_accept, FOR_CLIENTS},
    {"control", clients_accept, FOR_CLIENTS, &CONTROL_SOCKET},
    {"vnc", viewers_accept, FOR_CLIENTS, &VNC_SOCKET},
    {"cdp", browser_accept, FOR_CLIENTS, &CDP_SOCKET, "cdp.attached"},
    /* It passes the gate as the token that opened the port. */
    {"port", ports_accept, FOR_CLIENTS},
    /* The first two act on nothing. The third becomes a call, and the last passes as a viewer. */
    {"host_enable", hosts_accept_enable, FOR_CLIENTS},
    {"host_find", hosts_accept_find, FOR_CLIENTS},
    {"host_open", hosts_accept_open, FOR_CLIENTS},
    {"host_view", shared_view_accept, FOR_CLIENTS},
    {0},
};

static const struct op GUEST_OPS[] = {
    {"proxy", egress_accept, WORKER_RUNNING},
    {"download", quarantine_accept, WORKER_RUNNING},
    /* It passes the gate once its key has said who the caller is. */
    {"extension_cdp", extensions_accept, FOR_CLIENTS},
    {0},
};

static void dispatch(struct worker *worker, const struct op *op, struct stream *stream,
                     json_t *head)
{
    struct error err;
    while (op->name && !text_equal(op->name, json_get_string(head, "op", NULL)))
        op++;
    if (!op->name)
        stream_fail(stream, ERROR(ERROR_UNSUPPORTED, "this session's worker has no such op"));
    else if (worker->phase < op->from || worker->phase > op->until)
        stream_fail(stream, ERROR(ERROR_WRONG_STATE, "the session is not running"));
    else if (op->socket == &CDP_SOCKET && !worker->cdp)
        stream_fail(stream, ERROR(ERROR_WRONG_STATE, "its fork is still under way"));
    else if (op->socket && !gate_pass(worker, op->socket, json_object_get(head, "actor"), op->event,
                                      json_object(), &err))
        stream_fail(stream, &err);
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
    int socket = accept4(WORKER_LISTENER, NULL, NULL, SOCK_CLOEXEC);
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

void links_connect_guest(struct worker *worker, int link)
{
    static const struct link_ops OPS = {on_guest_open, on_guest_down};
    if (worker->guest)
        link_free(worker->guest);
    worker->guest = link_new(worker->loop, link, LINK_DIALLER, &OPS, worker);
}

void links_serve(struct worker *worker)
{
    uv_poll_t listener = {.data = worker};
    uv_poll_init(worker->loop, &listener, WORKER_LISTENER);
    uv_poll_start(&listener, UV_READABLE, on_connection);
    uv_run(worker->loop, UV_RUN_DEFAULT);
}
