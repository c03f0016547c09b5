#include "server/worker/egress/dial.h"

#include "common/text.h"
#include "common/timer.h"
#include "server/worker/egress/alpn.h"
#include "server/worker/egress/gateway.h"

#include <ifaddrs.h>

#define ADDRESSES_MAX 8
#define DEADLINE_MS 25000   /* Chromium gives up on a proxy after 30 s, with no explanation */
#define NEXT_ATTEMPT_MS 250 /* RFC 8305 */

struct dial {
    struct dialler *dialler;
    const struct dial_ops *ops;
    void *owner;
    struct upstream result;
    struct timer deadline, next;
    uv_getaddrinfo_t *lookup;
    const struct upstream_proxy *target; /* if it is a gateway that is being dialled, and no site */
    struct dial *to_gateway;

    struct address addresses[ADDRESSES_MAX];
    struct transport *attempts[ADDRESSES_MAX];
    size_t count, started;
    struct error last_failure;

    enum {
        DIAL_RESOLVING,
        DIAL_CONNECTING,
        DIAL_ASKING_GATEWAY,
        DIAL_HANDSHAKING
    } stage;
    struct gateway_request request;
};

static struct address address_of(const struct sockaddr *socket_address)
{
    struct address address = {0};
    if (socket_address && socket_address->sa_family == AF_INET)
        memcpy(address.bytes, &((const struct sockaddr_in *)socket_address)->sin_addr, 4);
    else if (socket_address && socket_address->sa_family == AF_INET6)
        memcpy(address.bytes, &((const struct sockaddr_in6 *)socket_address)->sin6_addr, 16);
    else
        return address;
    address.family = socket_address->sa_family;
    return address;
}

bool dial_is_own_address(const struct address *address)
{
    struct ifaddrs *interfaces;
    if (getifaddrs(&interfaces) < 0)
        return true;
    bool own = false;
    for (const struct ifaddrs *each = interfaces; each && !own; each = each->ifa_next) {
        struct address assigned = address_of(each->ifa_addr);
        own = address_equal(&assigned, address);
    }
    freeifaddrs(interfaces);
    return own;
}

static void drop_attempts(struct dial *dial)
{
    timer_stop(&dial->next);
    for (size_t i = 0; i < dial->started; i++)
        transport_free(STEAL(dial->attempts[i]));
}

void dial_cancel(struct dial *dial)
{
    if (!dial)
        return;
    if (dial->lookup) {
        dial->lookup->data = NULL;
        uv_cancel((uv_req_t *)dial->lookup);
    }
    dial_cancel(dial->to_gateway);
    drop_attempts(dial);
    transport_free(dial->result.transport);
    gateway_request_free(&dial->request);
    timer_free(&dial->deadline);
    timer_free(&dial->next);
    free(dial);
}

/* `err` is NULL for success. */
static void finish(struct dial *dial, const struct error *err)
{
    struct upstream result = dial->result;
    const struct dial_ops *ops = dial->ops;
    void *owner = dial->owner;
    if (!err)
        dial->result.transport = NULL;
    dial_cancel(dial);
    ops->on_done(owner, err ? NULL : &result, err);
}

static void fail(struct dial *dial, const char *reason)
{
    const struct upstream_proxy *gateway = dial->result.gateway;
    const char *way = !gateway                                    ? ""
                      : gateway == &dial->dialler->policy_gateway ? " through the policy's proxy"
                                                                  : " through the upstream proxy";
    if (dial->target)
        return finish(dial, ERROR(ERROR_INTERNAL, "it cannot be reached%s (%s)", way, reason));
    finish(dial, ERROR(ERROR_INTERNAL, "Cannot reach %s%s: %s.",
                       endpoint_format(&dial->result.plan.to, 0).text, way, reason));
}

static void on_path_open(struct dial *dial)
{
    if (dial->result.plan.mode != DIAL_HTTPS)
        return finish(dial, NULL);
    SSL *tls = dialler_new_tls(dial->dialler, &dial->result.plan.to.host);
    if (!tls || (dial->result.plan.http2 && !alpn_offer_both(tls))) {
        SSL_free(tls);
        return fail(dial, "TLS cannot be set up");
    }
    dial->stage = DIAL_HANDSHAKING;
    transport_start_tls(dial->result.transport, tls);
}

static void on_connected(struct dial *dial, size_t index)
{
    dial->result.transport = STEAL(dial->attempts[index]);
    drop_attempts(dial);
    dial->result.address = dial->addresses[index];
    on_path_open(dial);
}

static void on_change(void *owner);

/* Starts on the next address while the earlier ones go on trying. */
static void try_next(struct dial *dial)
{
    uint16_t port = dial->result.plan.to.port;
    dial->stage = DIAL_CONNECTING;
    while (dial->started < dial->count) {
        size_t index = dial->started++;
        dial->attempts[index] = transport_connect(dial->dialler->loop, &dial->addresses[index],
                                                  port, on_change, dial, &dial->last_failure);
        if (dial->attempts[index])
            return timer_start(&dial->next, NEXT_ATTEMPT_MS);
    }
    for (size_t i = 0; i < dial->started; i++)
        if (dial->attempts[i])
            return;
    fail(dial, dial->last_failure.message);
}

static void check_attempts(struct dial *dial)
{
    for (size_t i = 0; i < dial->started; i++) {
        struct transport *attempt = dial->attempts[i];
        if (attempt && transport_ready(attempt))
            return on_connected(dial, i);
        if (attempt && attempt->failed) {
            dial->last_failure = attempt->error;
            transport_free(STEAL(dial->attempts[i]));
            return try_next(dial);
        }
    }
}

static void on_change(void *owner)
{
    struct dial *dial = owner;
    struct transport *transport = dial->result.transport;
    struct error err;
    if (dial->stage == DIAL_CONNECTING)
        return check_attempts(dial);
    if (dial->stage == DIAL_HANDSHAKING && transport_ready(transport))
        return finish(dial, NULL);

    enum parse_status status = dial->stage == DIAL_ASKING_GATEWAY
                                   ? gateway_request_advance(&dial->request, transport, &err)
                                   : PARSE_NEED_MORE;
    if (status == PARSE_DONE)
        on_path_open(dial);
    else if (status == PARSE_ERROR)
        fail(dial, err.message);
    else if (transport->ended)
        fail(dial, transport->failed ? transport->error.message : "it closed the connection");
}

/* An admin has named the gateway, so it may have any address that is not Deskbox's own. */
static bool admits_gateway(void *owner, const struct address *address, struct error *err)
{
    const struct dial *dial = owner;
    enum address_class class = address_classify(address);
    if (class == ADDRESS_UNUSABLE)
        return error_set(err, ERROR_INTERNAL, "its address is reserved or translated");
    if (dial->result.gateway->endpoint.port == dial->dialler->own_port &&
        (class == ADDRESS_LOOPBACK || dial_is_own_address(address)))
        return error_set(err, ERROR_INTERNAL, "that is Deskbox's own port");
    return true;
}

static void on_gateway_reached(void *owner, const struct upstream *reached, const struct error *err)
{
    struct dial *dial = owner;
    struct upstream *result = &dial->result;
    dial->to_gateway = NULL;
    if (!reached)
        return fail(dial, err->message);
    result->transport = reached->transport;
    result->transport->on_change = on_change;
    result->transport->owner = dial;
    result->speaks_to_gateway = result->gateway->protocol == UPSTREAM_HTTP &&
                                result->plan.mode == DIAL_HTTP && !result->plan.http2;
    if (result->speaks_to_gateway)
        return on_path_open(dial);
    dial->stage = DIAL_ASKING_GATEWAY;
    gateway_request_send(&dial->request, result->transport, result->gateway, &result->plan.to);
}

/* The gateway is reached by a dial of its own, which may go through another gateway. */
static void go_through(struct dial *dial, const struct upstream_proxy *gateway)
{
    static const struct dial_ops OPS = {.admits = admits_gateway, .on_done = on_gateway_reached};
    struct dial_plan plan = {.to = gateway->endpoint, .mode = DIAL_TUNNEL};
    dial->result.gateway = gateway;
    dial->to_gateway = dial_start(dial->dialler, &plan, &OPS, dial);
    dial->to_gateway->target = gateway;
}

/* Keeps the site's addresses that the policy admits. Only public ones go through the gateway. */
static void on_site_found(struct dial *dial)
{
    struct error refusal;
    size_t found = dial->count;
    const struct upstream_proxy *gateway = dialler_gateway_to(dial->dialler, dial->target);
    bool public = gateway && !dial->result.plan.pin.family;
    dial->count = 0;
    for (size_t i = 0; i < found; i++) {
        struct address address = dial->addresses[i];
        if (!dial->ops->admits(dial->owner, &address, &refusal))
            continue;
        dial->addresses[dial->count++] = address;
        public = public && address_classify(&address) == ADDRESS_PUBLIC;
    }
    /* The gateway looks the name up again, and might pick the address that was refused. */
    if (dial->count == 0 || (public && dial->count < found))
        return finish(dial, &refusal);
    if (!public)
        return try_next(dial);
    dial->result.address = dial->addresses[0];
    go_through(dial, gateway);
}

static void on_lookup(uv_getaddrinfo_t *lookup, int status, struct addrinfo *list)
{
    struct dial *dial = lookup->data;
    free(lookup);
    for (const struct addrinfo *each = list; dial && each; each = each->ai_next)
        if (dial->count < ADDRESSES_MAX)
            dial->addresses[dial->count++] = address_of(each->ai_addr);
    uv_freeaddrinfo(list);
    if (!dial)
        return;

    dial->lookup = NULL;
    const struct upstream_proxy *gateway = dialler_gateway_to(dial->dialler, dial->target);
    if (dial->count > 0)
        on_site_found(dial);
    else if (gateway)
        go_through(dial, gateway); /* such networks often cannot resolve outside names */
    else
        fail(dial, status == UV_EAI_NONAME || status == UV_EAI_NODATA ? "the name does not exist"
                                                                      : "the name lookup failed");
}

static void look_up(struct dial *dial, const struct host *host)
{
    static const struct addrinfo HINTS = {.ai_socktype = SOCK_STREAM};
    dial->lookup = NEW(uv_getaddrinfo_t);
    dial->lookup->data = dial;
    int status =
        uv_getaddrinfo(dial->dialler->loop, dial->lookup, on_lookup, host->name, NULL, &HINTS);
    if (status < 0)
        on_lookup(dial->lookup, status, NULL);
}

static void on_next(void *owner)
{
    struct dial *dial = owner;
    const struct dial_plan *plan = &dial->result.plan;
    const struct address *known = plan->pin.family ? &plan->pin : &plan->to.host.address;
    if (dial->stage != DIAL_RESOLVING)
        return try_next(dial);
    if (!known->family)
        return look_up(dial, &plan->to.host);
    dial->addresses[dial->count++] = *known;
    on_site_found(dial);
}

static void on_deadline(void *owner)
{
    fail(owner, "no answer within 25 s");
}

struct dial *dial_start(struct dialler *dialler, const struct dial_plan *plan,
                        const struct dial_ops *ops, void *owner)
{
    struct dial *dial = NEW(struct dial);
    *dial = (struct dial){.dialler = dialler,
                          .ops = ops,
                          .owner = owner,
                          .result = {.plan = *plan, .route = dialler->route}};
    timer_init(&dial->deadline, dialler->loop, on_deadline, dial);
    timer_init(&dial->next, dialler->loop, on_next, dial);
    timer_start(&dial->deadline, DEADLINE_MS);
    timer_start(&dial->next, 0);
    return dial;
}
