#include "server/worker/egress/dial.h"

#include "common/text.h"
#include "common/timer.h"
#include "server/worker/egress/http_message.h"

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
    bool via_gateway;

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
    struct http_message answer; /* the gateway's reply to CONNECT */
};

static void look_up(struct dial *dial, const struct host *host);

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
    drop_attempts(dial);
    transport_free(dial->result.transport);
    http_message_free(&dial->answer);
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
    finish(dial, ERROR(ERROR_INTERNAL, "Cannot reach %s%s: %s.",
                       endpoint_format(&dial->result.plan.to, 0).text,
                       dial->via_gateway ? " through the upstream proxy" : "", reason));
}

static void on_path_open(struct dial *dial)
{
    if (dial->result.plan.mode != DIAL_HTTPS)
        return finish(dial, NULL);
    SSL *tls = dialler_new_tls(dial->dialler, &dial->result.plan.to.host);
    if (!tls)
        return fail(dial, "TLS cannot be set up");
    dial->stage = DIAL_HANDSHAKING;
    transport_start_tls(dial->result.transport, tls);
}

static void on_connected(struct dial *dial, size_t index)
{
    dial->result.transport = STEAL(dial->attempts[index]);
    drop_attempts(dial);
    if (!dial->via_gateway)
        dial->result.address = dial->addresses[index];
    dial->result.speaks_to_gateway = dial->via_gateway && dial->result.plan.mode == DIAL_HTTP;
    if (!dial->via_gateway || dial->result.speaks_to_gateway)
        return on_path_open(dial);

    struct endpoint_text to = endpoint_format(&dial->result.plan.to, 0);
    AUTO_FREE char *request = xasprintf("CONNECT %s HTTP/1.1\r\nHost: %s\r\n%s\r\n", to.text,
                                        to.text, dial->dialler->gateway_header);
    transport_write(dial->result.transport, request, strlen(request));
    http_message_expect(&dial->answer, "CONNECT");
    dial->stage = DIAL_ASKING_GATEWAY;
}

static void on_change(void *owner);

/* Starts on the next address while the earlier ones go on trying. */
static void try_next(struct dial *dial)
{
    uint16_t port = dial->via_gateway ? dial->dialler->gateway.port : dial->result.plan.to.port;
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
                                   ? http_message_read_head(&dial->answer, &transport->input, &err)
                                   : PARSE_NEED_MORE;
    if (status == PARSE_DONE && dial->answer.status / 100 == 2)
        on_path_open(dial);
    else if (status == PARSE_DONE)
        fail(dial, ERROR(ERROR_INTERNAL, "it answered %u", dial->answer.status)->message);
    else if (status == PARSE_ERROR)
        fail(dial, err.message);
    else if (transport->ended)
        fail(dial, transport->failed ? transport->error.message : "it closed the connection");
}

static void go_through_gateway(struct dial *dial)
{
    dial->via_gateway = true;
    dial->count = 0;
    look_up(dial, &dial->dialler->gateway.host);
}

/* Keeps the site's addresses that the policy admits. Only public ones go through the gateway. */
static void on_site_found(struct dial *dial)
{
    struct error refusal;
    size_t found = dial->count;
    bool public = dial->dialler->has_gateway && !dial->result.plan.pin.family;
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
    go_through_gateway(dial);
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
    if (dial->count > 0)
        (dial->via_gateway ? try_next : on_site_found)(dial);
    else if (dial->dialler->has_gateway && !dial->via_gateway)
        go_through_gateway(dial); /* such networks often cannot resolve outside names */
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
    *dial = (struct dial){.dialler = dialler, .ops = ops, .owner = owner, .result.plan = *plan};
    timer_init(&dial->deadline, dialler->loop, on_deadline, dial);
    timer_init(&dial->next, dialler->loop, on_next, dial);
    timer_start(&dial->deadline, DEADLINE_MS);
    timer_start(&dial->next, 0);
    return dial;
}
