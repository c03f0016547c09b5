#include "server/worker/shared_view.h"

#include "common/crypto.h"
#include "common/text.h"
#include "server/worker/gate.h"
#include "server/worker/hosts.h"
#include "server/worker/runs.h"
#include "server/worker/saved_state.h"
#include "server/worker/viewers.h"

#include <openssl/crypto.h>

struct shared_view {
    bool running;
    struct sha256_hex next, password; /* of the next start and of this one; empty for none */
};

struct shared_view *shared_view_new(void)
{
    return NEW(struct shared_view);
}

static struct sha256_hex hash_of_password(const json_t *object)
{
    const char *password = json_get_string(object, "password", "");
    return crypto_sha256(password, strlen(password));
}

bool shared_view_admits(const struct shared_view *view, const json_t *head)
{
    return view->running &&
           (!*view->password.text || CRYPTO_memcmp(hash_of_password(head).text, view->password.text,
                                                   sizeof(view->password.text)) == 0);
}

void shared_view_accept(struct worker *worker, struct stream *stream, json_t *head)
{
    const struct port *port = ports_find_view(worker->ports);
    if (!port || !text_equal(port->id, json_get_string(head, "id", NULL)) ||
        !shared_view_admits(worker->ports->view, head)) {
        stream_fail(stream, ERROR(ERROR_NOT_FOUND, "the stream has stopped"));
        return;
    }
    /* With no token, they cannot be the one who holds control. */
    struct token watcher = {.role = ROLE_VIEWER};
    AUTO_FREE char *name = xasprintf("guest of %s", token_from_actor(port->maker).subject);
    text_copy(watcher.subject, text_fitting(name, SUBJECT_SIZE - 1) + 1, name);
    json_auto_t *as_watcher = json_pack("{so}", "actor", token_actor(&watcher));
    struct error err;
    if (gate_pass(worker, &VNC_SOCKET, json_object_get(as_watcher, "actor"), "port.request",
                  json_pack("{ss si ss ss sb}", "id", port->id, "port", port->number, "method",
                            "GET", "path", "/websockify", "websocket", true),
                  &err))
        viewers_accept(worker, stream, as_watcher);
    else
        stream_fail(stream, &err);
}

void shared_view_stop(struct worker *worker, const struct error *why)
{
    worker->ports->view->running = false;
    viewers_close_tokenless(worker->viewers, why);
}

static bool start(struct shared_view *view, bool locked, struct error *err)
{
    if (view->running)
        return error_set(err, ERROR_CONFLICT, "the stream is running already");
    if (locked && !*view->next.text)
        return error_set(err, ERROR_BAD_REQUEST, "no password has been stored for the stream");
    struct sha256_hex password = view->next;
    *view = (struct shared_view){.running = true};
    if (locked)
        view->password = password;
    return true;
}

static bool show(struct call *call, uint16_t number, struct error *err)
{
    struct ports *ports = call->worker->ports;
    enum host_use use = hosts_use(ports->hosts, number);
    if (!ports->view->running)
        return error_set(err, ERROR_WRONG_STATE, "the stream has not been started");
    if (ports_find_view(ports))
        return error_set(err, ERROR_CONFLICT, "the stream has a port already");
    if (use != HOST_UNUSED && use != HOST_VIEW) {
        ports->view->running = false;
        return error_set(err, ERROR_CONFLICT,
                         "the host name of port %u has been used for the guest's own server; "
                         "start the stream with another `port`",
                         number);
    }
    struct port *unanswered = ports_find_by_host(ports, number);
    if (unanswered)
        port_close(unanswered, call->actor, "revoked");
    hosts_set_use(ports->hosts, number, HOST_VIEW);
    struct port draft = {
        .number = number, .protocol = PORT_FOR_VIEW, .by_host = true, .maker = call->actor};
    return ports_open(ports, &draft, PORT_TTL_MAX_S, err);
}

void run_view_share(struct call *call)
{
    struct ports *ports = call->worker->ports;
    const json_t *params = call->params, *running = json_object_get(params, "running");
    uint16_t number = (uint16_t)json_get_integer(params, "port", 0);
    struct port *port = ports_find_view(ports);
    if (json_object_get(params, "password"))
        ports->view->next = hash_of_password(params);
    if (json_is_false(running) && port)
        port_close(port, call->actor, "revoked");
    ports->view->running &= !json_is_false(running);

    struct error err;
    bool done = (!json_is_true(running) ||
                 start(ports->view, json_get_boolean(params, "locked", false), &err)) &&
                (!number || show(call, number, &err));
    if (json_object_size(params) > 0)
        saved_state_update(call->worker);
    port = ports_find_view(ports);
    if (done)
        call_finish(call, json_pack("{sb so?}", "running", ports->view->running, "port",
                                    port ? json_integer(port->number) : NULL));
    else
        call_fail(call, &err);
}

json_t *shared_view_save(const struct shared_view *view)
{
    return json_pack("{sb ss ss}", "running", view->running, "next", view->next.text, "password",
                     view->password.text);
}

void shared_view_restore(struct shared_view *view, const json_t *saved)
{
    view->running = json_get_boolean(saved, "running", false);
    text_copy(view->next.text, sizeof(view->next.text), json_get_string(saved, "next", ""));
    text_copy(view->password.text, sizeof(view->password.text),
              json_get_string(saved, "password", ""));
}
