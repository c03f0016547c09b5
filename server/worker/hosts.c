#include "server/worker/hosts.h"

#include "common/text.h"
#include "server/worker/calls.h"
#include "server/worker/events.h"
#include "server/worker/gate.h"
#include "server/worker/saved_state.h"
#include "server/worker/shared_view.h"

#define ACTORS_MAX 16
/* Visitors must not fill the list of approvals, or the daemon's link. */
#define OPENINGS_MAX 8
#define VISITORS_MAX 128
/* Nor the replay, with calls that fail. */
#define RETRY_MS 1000

static const char *const USE_NAMES[] = {"unused", "guest", "view", "revoked", "reserved"};

/* A call of `port_open`. It outlasts its visitors, as an approval can take longer than they wait.
 */
struct opening {
    struct hosts *hosts;
    uint16_t number;
    struct waiter waiter;
    TAILQ_ENTRY(opening) in_hosts;
};

struct visitor {
    struct hosts *hosts;
    struct stream *stream;
    struct waiter waiter;
};

struct hosts {
    struct worker *worker;
    json_t *actors; /* who made or connected to the sandbox, the earliest first */
    json_t *uses;   /* {NUMBER: one of USE_NAMES} */
    TAILQ_HEAD(, opening) openings;
    size_t opening_count, visitor_count;
    struct error failure; /* of a call that a visitor could repeat */
    uint64_t retry_ms;
};

struct hosts *hosts_new(struct worker *worker)
{
    struct hosts *hosts = NEW(struct hosts);
    *hosts = (struct hosts){worker, json_array(), json_object()};
    TAILQ_INIT(&hosts->openings);
    return hosts;
}

enum host_use hosts_use(const struct hosts *hosts, uint16_t number)
{
    AUTO_FREE char *key = xasprintf("%u", number);
    const char *name = json_get_string(hosts->uses, key, USE_NAMES[HOST_UNUSED]);
    for (size_t use = 0; use < ARRAY_SIZE(USE_NAMES); use++)
        if (text_equal(name, USE_NAMES[use]))
            return (enum host_use)use;
    return HOST_REVOKED;
}

void hosts_set_use(struct hosts *hosts, uint16_t number, enum host_use use)
{
    AUTO_FREE char *key = xasprintf("%u", number);
    json_object_set_new(hosts->uses, key, json_string(USE_NAMES[use]));
    saved_state_update(hosts->worker);
}

static const char *token_of(const json_t *actor)
{
    return json_get_string(actor, "token_id", "");
}

void hosts_accept_enable(struct worker *worker, struct stream *stream, json_t *head)
{
    json_t *actors = worker->ports->hosts->actors, *actor = json_object_get(head, "actor");
    stream_close(stream, NULL);
    for (size_t i = 0; i < json_array_size(actors); i++)
        if (text_equal(token_of(json_array_get(actors, i)), token_of(actor)))
            return;
    if (json_array_size(actors) == ACTORS_MAX)
        json_array_remove(actors, 1);
    json_array_append(actors, actor);
    saved_state_update(worker);
}

bool hosts_allow_visitor(struct worker *worker, struct error *err)
{
    struct token visitor = {.role = ROLE_AGENT};
    return gate_allows(worker, &PORT_CONNECTION, PORT_CONNECTION.flags, &visitor, err);
}

static bool check_use(enum host_use use, uint16_t number, struct error *err)
{
    if (use == HOST_REVOKED)
        return error_set(err, ERROR_FORBIDDEN,
                         "port %u was revoked or denied, and stays closed at this host name; "
                         "deskbox port open gives it another",
                         number);
    if (use == HOST_RESERVED)
        return error_set(err, ERROR_FORBIDDEN,
                         "port %u belongs to Deskbox or to the image, and may give a shell, so it "
                         "has no host name; serve on another, or use deskbox port open",
                         number);
    return use != HOST_VIEW ||
           error_set(err, ERROR_CONFLICT, "port %u is for the desktop's stream", number);
}

void hosts_accept_find(struct worker *worker, struct stream *stream, json_t *head)
{
    struct hosts *hosts = worker->ports->hosts;
    uint16_t number = (uint16_t)json_get_integer(head, "port", 0);
    enum host_use use = hosts_use(hosts, number);
    const struct port *port = ports_find_by_host(worker->ports, number);
    struct error err;
    if (json_array_size(hosts->actors) == 0) {
        stream_fail(stream, ERROR(ERROR_NOT_FOUND,
                                  "this session has no host names until E2B's SDK connects to it"));
        return;
    }
    if (use != HOST_VIEW && !check_use(use, number, &err)) {
        stream_fail(stream, &err);
        return;
    }
    json_t *tokens = json_array();
    for (size_t i = 0; i < json_array_size(hosts->actors); i++)
        json_array_append_new(tokens, json_string(token_of(json_array_get(hosts->actors, i))));
    stream_close(stream, json_pack("{so ss* ss* sb sb}", "tokens", tokens, "id",
                                   port ? port->id : NULL, "token_id",
                                   port ? token_of(port->maker) : NULL, "view", use == HOST_VIEW,
                                   "admitted", shared_view_admits(worker->ports->view, head)));
}

/* Opening */

static struct opening *opening_of(struct call *call)
{
    struct opening *opening;
    TAILQ_FOREACH(opening, &call->worker->ports->hosts->openings, in_hosts)
        if (opening->waiter.job == call->job)
            break;
    return opening;
}

bool hosts_made_call(struct call *call)
{
    return opening_of(call);
}

bool hosts_check_call(const struct call *call, const json_t *answer, struct error *err)
{
    uint16_t number = (uint16_t)json_get_integer(call->params, "port", 0);
    const json_t *program = json_object_get(answer, "program");
    if (!json_is_boolean(program))
        return error_set(err, ERROR_UNSUPPORTED,
                         "this guest is from a snapshot that is older than host names; use deskbox "
                         "port open");
    return check_use(json_is_true(program) ? HOST_RESERVED
                                           : hosts_use(call->worker->ports->hosts, number),
                     number, err) &&
           hosts_allow_visitor(call->worker, err);
}

/* Or the page's next request would ask again. */
static void on_denied(struct call *call)
{
    struct opening *opening = opening_of(call);
    if (hosts_use(opening->hosts, opening->number) != HOST_VIEW)
        hosts_set_use(opening->hosts, opening->number, HOST_REVOKED);
}

static void on_opened(void *owner, json_t *outcome)
{
    AUTO_FREE struct opening *opening = owner;
    struct hosts *hosts = opening->hosts;
    struct error err;
    TAILQ_REMOVE(&hosts->openings, opening, in_hosts);
    hosts->opening_count--;
    bool failed = outcome_failed(outcome, &err);
    if (failed && err.code == ERROR_FORBIDDEN && hosts_use(hosts, opening->number) == HOST_UNUSED)
        hosts_set_use(hosts, opening->number, HOST_RESERVED);
    if (failed && (err.code == ERROR_UNSUPPORTED || err.code == ERROR_RATE_LIMITED)) {
        hosts->failure = err;
        hosts->retry_ms = uv_now(hosts->worker->loop) + RETRY_MS;
    }
    /* They are for the agent, which is not the one who waits. */
    json_t *body = json_object_get(outcome, failed ? "error" : "result");
    json_array_extend(hosts->worker->notices, json_object_get(body, "notices"));
    json_object_del(body, "notices");
}

static void visitor_free(struct visitor *visitor)
{
    visitor->hosts->visitor_count--;
    free(visitor);
}

static void on_outcome(void *owner, json_t *outcome)
{
    struct visitor *visitor = owner;
    struct error err;
    if (outcome_failed(outcome, &err))
        stream_fail(visitor->stream, &err);
    else
        stream_close(visitor->stream, json_incref(json_object_get(outcome, "result")));
    visitor_free(visitor);
}

static void on_visitor_left(void *owner, json_t *result, const struct error *err)
{
    struct visitor *visitor = owner;
    waiter_leave(&visitor->waiter);
    visitor_free(visitor);
}

static bool check_room(const struct hosts *hosts, bool for_opening, struct error *err)
{
    return (hosts->visitor_count < VISITORS_MAX &&
            (!for_opening || hosts->opening_count < OPENINGS_MAX)) ||
           error_set(err, ERROR_RATE_LIMITED,
                     "too many requests are waiting for ports to open; try again");
}

/* What is sure to be refused makes no call, or visitors would use up the agent's share of the
 * replay. */
static struct job *open_port(struct hosts *hosts, uint16_t number, json_t *actor, struct error *err)
{
    struct worker *worker = hosts->worker;
    struct opening *opening;
    TAILQ_FOREACH(opening, &hosts->openings, in_hosts)
        if (opening->number == number)
            return check_room(hosts, false, err) ? opening->waiter.job : NULL;
    if (uv_now(worker->loop) < hosts->retry_ms) {
        *err = hosts->failure;
        return NULL;
    }
    if (!check_room(hosts, true, err) || !check_use(hosts_use(hosts, number), number, err) ||
        !hosts_allow_visitor(worker, err) ||
        !gate_pass(worker, &PORT_CONNECTION, actor, NULL, NULL, err) ||
        !ports_make_room_by_host(worker->ports, err))
        return NULL;

    opening = NEW(struct opening);
    *opening = (struct opening){hosts, number, {on_opened, opening}};
    TAILQ_INSERT_TAIL(&hosts->openings, opening, in_hosts);
    size_t count = ++hosts->opening_count;
    json_auto_t *params = json_pack("{si si}", "port", number, "ttl_s", PORT_TTL_MAX_S);
    calls_submit(worker, method_find("port_open"), params, &(struct call_source){actor},
                 &opening->waiter);
    if (hosts->opening_count < count) {
        error_set(err, ERROR_RATE_LIMITED, "the session takes no more calls now; try again");
        return NULL;
    }
    struct call *call = calls_awaited(worker->calls, &opening->waiter);
    call->intent = xstrdup("Someone has asked for this port at the sandbox's host name");
    call->on_denied = on_denied;
    return call->job;
}

void hosts_accept_open(struct worker *worker, struct stream *stream, json_t *head)
{
    static const struct stream_ops OPS = {.on_close = on_visitor_left};
    struct hosts *hosts = worker->ports->hosts;
    uint16_t number = (uint16_t)json_get_integer(head, "port", 0);
    json_t *actor = json_object_get(head, "actor");
    struct port *port = ports_find_by_host(worker->ports, number);
    if (port && text_equal(port->id, json_get_string(head, "lapsed", NULL))) {
        port_close(port, NULL, "token_ended");
    } else if (port) {
        stream_close(stream, port_describe(port));
        return;
    }
    struct error err;
    struct job *job = open_port(hosts, number, actor, &err);
    if (!job) {
        events_note(worker->events, "port.denied", actor,
                    json_pack("{ss si so}", "id", "", "port", number, "message",
                              json_lossy_text(err.message)));
        stream_fail(stream, &err);
        return;
    }
    struct visitor *visitor = NEW(struct visitor);
    *visitor = (struct visitor){hosts, stream, {on_outcome, visitor}};
    hosts->visitor_count++;
    job_add_waiter(job, &visitor->waiter);
    stream_accept(stream, &OPS, visitor);
}

json_t *hosts_save(const struct hosts *hosts)
{
    return json_pack("{sO sO}", "actors", hosts->actors, "uses", hosts->uses);
}

void hosts_restore(struct hosts *hosts, const json_t *saved)
{
    json_array_extend(hosts->actors, json_object_get(saved, "actors"));
    json_object_update(hosts->uses, json_object_get(saved, "uses"));
}
