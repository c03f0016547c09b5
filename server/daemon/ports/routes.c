/* Opening, listing and revoking a session's ports. The worker does each, and its answer gains the
 * URLs here. */
#include "common/clock.h"
#include "common/text.h"
#include "server/daemon/ports/forward.h"
#include "server/daemon/ports/ports.h"
#include "server/daemon/ports/visit.h"
#include "server/daemon/sessions/relay.h"
#include "server/protocol/methods.h"

struct question {
    struct ports *ports;
    struct request *request;
    struct session *session; /* it outlives the stream */
    struct stream *stream;
    int status;
};

static void add_urls(const struct question *question, json_t *port, bool is_callers)
{
    const struct port_settings *settings = &question->ports->settings;
    struct port_key key = {(uint16_t)json_get_integer(port, "port", 0)};
    text_copy(key.id, sizeof(key.id), json_get_string(port, "id", ""));
    text_copy(key.session, sizeof(key.session), request_part(question->request, "id"));
    text_copy(key.token_id, sizeof(key.token_id), request_token(question->request)->id);
    port_key_sign(&key, question->ports->sessions->vault);
    /* A guest may have subverted the worker, which must not choose where a link leads. */
    is_callers &= *key.id && !key.id[strspn(key.id, "abcdefghijklmnopqrstuvwxyz234567")];

    is_callers &= !text_equal(json_get_string(port, "protocol", NULL), "view");
    bool is_tcp = text_equal(json_get_string(port, "protocol", NULL), "tcp");
    AUTO_FREE char *origin = is_tcp ? NULL : visit_origin(settings, &key);
    AUTO_FREE char *url = is_tcp ? xasprintf("ws%s/v1/sessions/%s/ports/%s/tcp",
                                             request_base_url(question->request) + strlen("http"),
                                             key.session, key.id)
                                 : visit_url(settings, &key);
    json_object_update_new(port, json_pack("{ss? ss?}", "url", is_callers ? url : NULL, "origin",
                                           is_callers ? origin : NULL));
}

/* A worker does not hear of tokens, and would go on counting the port against its limit. */
static void report_lapse(const struct question *question, const json_t *port)
{
    static const struct stream_ops NO_CALLBACKS = {0};
    json_t *head = json_pack("{ss ss sb}", "op", "port", "id", json_get_string(port, "id", ""),
                             "lapsed", true);
    session_open_stream(question->session, request_token(question->request), NULL, head,
                        &NO_CALLBACKS, NULL);
}

/* False if the port has ended with the token that opened it. */
static bool complete(const struct question *question, json_t *port)
{
    struct token maker;
    struct error err;
    int64_t expires_ms = 0;
    bool is_open =
        ports_find_token(question->ports, json_get_string(port, "token_id", ""), &maker, &err);
    if (!is_open && err.code == ERROR_UNAUTHORIZED)
        report_lapse(question, port);
    clock_parse(json_get_string(port, "expires_at", ""), &expires_ms);
    if (is_open && maker.expires_ms && maker.expires_ms < expires_ms)
        json_object_set_new(port, "expires_at", json_time(maker.expires_ms));
    add_urls(question, port, is_open && text_equal(maker.id, request_token(question->request)->id));
    return is_open;
}

static void on_answer(void *owner, json_t *result, const struct error *err)
{
    AUTO_FREE struct question *question = owner;
    if (err) {
        respond_error(question->request, err);
        return;
    }
    json_t *items = json_object_get(result, "items");
    for (size_t i = json_array_size(items); i-- > 0;)
        if (!complete(question, json_array_get(items, i)))
            json_array_remove(items, i);
    if (items)
        json_object_set_new(result, "next", json_null());
    else
        complete(question, result);
    respond_json(question->request, question->status, json_incref(result));
}

static void on_leave(void *owner)
{
    struct question *question = owner;
    const struct error *why = ERROR(ERROR_CANCELLED, "the client left");
    stream_fail(question->stream, why);
    on_answer(question, NULL, why);
}

/* Steals `params`. */
static void ask(struct ports *ports, struct request *request, const char *method, json_t *params,
                int status)
{
    static const struct stream_ops WORKER = {.on_close = on_answer};
    static const struct request_ops CLIENT = {.on_leave = on_leave};
    json_auto_t *head = json_pack("{ss ss so ss*}", "op", "ask", "method", method, "params", params,
                                  "key", request_key(request));
    struct session *session = relay_session(ports->sessions, request);
    if (!session)
        return;
    struct question *question = NEW(struct question);
    *question = (struct question){ports, request, session, .status = status};
    question->stream = session_open_stream(
        session, request_token(request), request_base_url(request), STEAL(head), &WORKER, question);
    request_watch(request, &CLIENT, question);
}

static void open_port(void *owner, struct request *request)
{
    struct ports *ports = owner;
    const char *protocol = json_get_string(request_body(request), "protocol", "http");
    if (text_equal(protocol, "http") &&
        !port_settings_reach(&ports->settings, request_base_url(request)))
        respond_error(request, ERROR(ERROR_UNSUPPORTED,
                                     "a port's URL would work on the server's own machine alone; "
                                     "start it with --ports-url, or use deskbox session forward"));
    else
        ask(ports, request, "port_open", json_incref(request_body(request)), 201);
}

static void list_ports(void *owner, struct request *request)
{
    ask(owner, request, "port_list", json_object(), 200);
}

static void revoke_port(void *owner, struct request *request)
{
    ask(owner, request, "port_revoke", json_pack("{ss}", "id", request_part(request, "port")), 200);
}

static void open_forward(void *owner, struct request *request)
{
    struct session *session = relay_session(((struct ports *)owner)->sessions, request);
    if (session)
        forward_accept(session, request, request_part(request, "port"));
}

#define PORTS "/v1/sessions/{id}/ports"

const struct route port_routes[] = {
    {"POST", PORTS, ROLES_DRIVE, open_port, BODY_JSON,
     "Opens a port of the guest, and gives a `url` that expires", PORT_FIELDS},
    {"GET", PORTS, ROLES_DRIVE, list_ports, BODY_NONE,
     "Lists its open ports, newest first, with the `url` of those that this token opened"},
    {"DELETE", PORTS "/{port}", ROLES_DRIVE, revoke_port, BODY_NONE,
     "Revokes one by its id, and closes its connections"},
    {"GET", PORTS "/{port}/tcp", ROLES_DRIVE, open_forward, BODY_SOCKET,
     "One connection to a port that was opened for `tcp`"},
    {0},
};
