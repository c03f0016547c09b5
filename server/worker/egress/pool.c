/* The upstreams of one guest connection, which its HTTP/2 streams share. An HTTP/2 upstream stays
 * here and lends streams. An HTTP/1.1 upstream belongs to the request that uses it, and is kept
 * here between requests. A request that finds neither dials for itself, or waits for one.
 *
 * The first socket is part of the guest's connection. Each other counts as one more. */
#include "server/worker/egress/connection.h"

#include "common/clock.h"
#include "server/worker/egress/alpn.h"

/* An HTTP/1.1 site gets as many connections as a browser would open. Replies may take for ever, so
 * while requests wait it gets one more every GROWTH_MS. */
#define USUAL_SOCKETS 6
#define GROWTH_MS 100
#define WAIT_MS 30000
#define HTTP1_SITES_MAX 256

struct kept {
    TAILQ_ENTRY(kept) link;
    struct pool *pool;
    struct upstream upstream;
    struct http2 *http2; /* NULL for HTTP/1.1 */
    bool was_ready;      /* for a stream, at least once */
};

struct pool {
    struct proxy *proxy;
    enum egress_source from;
    unsigned references;
    TAILQ_HEAD(, kept) kept;
    TAILQ_HEAD(, connection) waiting;
    size_t sockets; /* kept, in use or being dialled */
    size_t dials, allowance;
    bool site_speaks_http1;
    struct error failure;     /* why the site could not be reached just now; no code otherwise */
    struct endpoint approved; /* as in `struct connection`, for all of the streams */
    struct timer wake, growth;
};

static void wake(struct pool *pool)
{
    if (!TAILQ_EMPTY(&pool->waiting))
        timer_start(&pool->wake, 0);
}

static void add_socket(struct pool *pool)
{
    pool->proxy->connection_count += pool->sockets++ > 0;
}

static void remove_socket(struct pool *pool)
{
    pool->proxy->connection_count -= --pool->sockets > 0;
    wake(pool);
}

static void drop(struct kept *kept)
{
    struct pool *pool = kept->pool;
    TAILQ_REMOVE(&pool->kept, kept, link);
    http2_close(kept->http2);
    upstream_close(pool->proxy, pool->from, &kept->upstream);
    remove_socket(pool);
    free(kept);
}

static bool is_idle(const struct kept *kept)
{
    return !kept->http2 || (kept->was_ready && http2_is_idle(kept->http2));
}

static void drop_idle(struct pool *pool)
{
    struct kept *kept;
    TAILQ_FOREACH_SAFE(kept, &pool->kept, link)
        if (is_idle(kept))
            drop(kept);
}

static void release(struct pool *pool)
{
    if (--pool->references > 0)
        return;
    struct kept *kept;
    TAILQ_FOREACH_SAFE(kept, &pool->kept, link)
        drop(kept);
    timer_free(&pool->wake);
    timer_free(&pool->growth);
    free(pool);
}

static void on_idle_change(void *owner)
{
    struct kept *kept = owner;
    if (kept->upstream.transport->ended || kept->upstream.transport->input.length > 0)
        drop(kept);
}

/* Takes the connection's upstream, together with its place among the sockets. */
static struct kept *keep(struct connection *connection)
{
    struct kept *kept = NEW(struct kept);
    *kept = (struct kept){.pool = connection->pool, .upstream = connection->upstream};
    connection->upstream = (struct upstream){0};
    connection->borrowing.has_socket = false;
    kept->upstream.transport->on_change = on_idle_change;
    kept->upstream.transport->owner = kept;
    TAILQ_INSERT_HEAD(&kept->pool->kept, kept, link);
    wake(kept->pool);
    return kept;
}

static void start_waiting(struct connection *connection)
{
    connection->borrowing.waiting = true;
    TAILQ_INSERT_TAIL(&connection->pool->waiting, connection, borrowing.link);
    wake(connection->pool);
}

static void stop_waiting(struct connection *connection)
{
    if (connection->borrowing.waiting)
        TAILQ_REMOVE(&connection->pool->waiting, connection, borrowing.link);
    connection->borrowing.waiting = false;
}

/* Whether it goes the way that this request's own verdict would dial. */
static bool fits(const struct kept *kept, struct connection *connection)
{
    const struct upstream *upstream = &kept->upstream;
    const struct dial_plan *plan = &connection->borrowing.plan;
    return upstream->route == connection->proxy->dialler.route &&
           upstream->plan.mode == plan->mode && endpoint_equal(&upstream->plan.to, &plan->to) &&
           address_equal(&upstream->plan.pin, &plan->pin) && (plan->http2 || !kept->http2) &&
           (!upstream->address.family ||
            connection->borrowing.ops->admits(connection, &upstream->address, &(struct error){0}));
}

static void lend(struct kept *kept, struct connection *connection)
{
    stop_waiting(connection);
    connection->upstream = kept->upstream;
    kept->upstream.used = true;
    if (kept->http2) {
        connection->upstream.transport = http2_open(kept->http2, connection_advance, connection);
    } else {
        connection->upstream.transport->on_change = connection_advance;
        connection->upstream.transport->owner = connection;
        connection->borrowing.has_socket = true;
        TAILQ_REMOVE(&kept->pool->kept, kept, link);
        free(kept);
    }
    outbound_send_head(connection);
    connection_advance(connection);
}

static bool admits(void *owner, const struct address *address, struct error *err)
{
    const struct connection *connection = owner;
    return connection->borrowing.ops->admits(owner, address, err);
}

static void on_dialled(void *owner, const struct upstream *upstream, const struct error *err)
{
    struct connection *connection = owner;
    struct pool *pool = connection->pool;
    pool->dials--;
    /* Otherwise the requests that wait would each take their turn to fail. */
    if (!upstream && err->code != ERROR_POLICY_DENIED && pool->sockets == 1 &&
        !TAILQ_EMPTY(&pool->waiting))
        pool->failure = *err;
    wake(pool);
    connection->borrowing.ops->on_done(owner, upstream, err);
}

static bool may_dial(struct pool *pool, const struct connection *connection)
{
    if (pool->site_speaks_http1 ? pool->sockets >= pool->allowance
                                : pool->dials > 0 && connection->borrowing.plan.http2)
        return false;
    const struct proxy *proxy = pool->proxy;
    if (!connection->guest->http2 || proxy->connection_count >= proxy->connection_limit)
        drop_idle(pool);
    return pool->sockets == 0 || proxy->connection_count < proxy->connection_limit;
}

static void give_up(struct connection *connection, enum refusal_kind kind, const char *message)
{
    stop_waiting(connection);
    connection_refuse(connection, kind, "%s", message);
    connection_advance(connection);
}

/* Lends, dials, refuses, or leaves the request waiting. The connection may be gone afterwards. */
static void serve(struct pool *pool, struct connection *connection)
{
    static const struct dial_ops OPS = {.admits = admits, .on_done = on_dialled};
    struct dial_plan *plan = &connection->borrowing.plan;
    bool coming = false;
    struct kept *kept;
    TAILQ_FOREACH(kept, &pool->kept, link) {
        if (!fits(kept, connection))
            continue;
        if (kept->http2 && !kept->was_ready)
            coming = true;
        else if (kept->http2 && connection->exchange.request.is_websocket &&
                 !http2_carries_websockets(kept->http2))
            plan->http2 = false;
        else if (!kept->http2 || http2_has_room(kept->http2))
            break;
    }

    if (kept) {
        lend(kept, connection);
    } else if (pool->failure.code) {
        give_up(connection, REFUSAL_UNREACHABLE, pool->failure.message);
    } else if (clock_monotonic_ms() - connection->borrowing.since_ms > WAIT_MS) {
        give_up(connection, coming ? REFUSAL_UNREACHABLE : REFUSAL_BUSY,
                coming ? "The site took no HTTP/2 stream within 30 s."
                       : "No connection to the site had room within 30 s, and no other could be "
                         "opened (limit egress_connections).");
    } else if (!coming && may_dial(pool, connection)) {
        stop_waiting(connection);
        add_socket(pool);
        pool->dials++;
        connection->borrowing.has_socket = true;
        connection->dial = dial_start(&pool->proxy->dialler, plan, &OPS, connection);
    }
}

static void on_wake(void *owner)
{
    struct pool *pool = owner;
    pool->references++;
    struct connection *connection;
    TAILQ_FOREACH_SAFE(connection, &pool->waiting, borrowing.link)
        serve(pool, connection);
    pool->failure = (struct error){0};
    if (TAILQ_EMPTY(&pool->waiting)) {
        pool->allowance = USUAL_SOCKETS;
        timer_stop(&pool->growth);
    } else if (!timer_running(&pool->growth)) {
        timer_start(&pool->growth, GROWTH_MS);
    }
    release(pool);
}

static void on_growth(void *owner)
{
    struct pool *pool = owner;
    pool->allowance = MAX(USUAL_SOCKETS, pool->sockets + (pool->dials < USUAL_SOCKETS));
    on_wake(pool);
}

static struct pool *pool_of(struct connection *connection)
{
    if (connection->pool)
        return connection->pool;
    struct pool *pool = connection->pool = NEW(struct pool);
    *pool = (struct pool){.proxy = connection->proxy,
                          .from = connection->from,
                          .references = 1,
                          .allowance = USUAL_SOCKETS,
                          .approved = connection->approved};
    TAILQ_INIT(&pool->kept);
    TAILQ_INIT(&pool->waiting);
    timer_init(&pool->wake, pool->proxy->loop, on_wake, pool);
    timer_init(&pool->growth, pool->proxy->loop, on_growth, pool);
    return pool;
}

void pool_share(struct connection *parent, struct connection *stream)
{
    stream->pool = pool_of(parent);
    stream->pool->references++;
    stream->approved = stream->pool->approved;
}

void pool_connect(struct connection *connection, const struct dial_plan *plan,
                  const struct dial_ops *ops)
{
    struct proxy *proxy = connection->proxy;
    if (plan->mode == DIAL_TUNNEL) {
        connection->dial = dial_start(&proxy->dialler, plan, ops, connection);
        return;
    }
    struct pool *pool = pool_of(connection);
    if (connection->approved.port)
        pool->approved = connection->approved;
    /* The site could close an idle upstream just as the approved request is sent. */
    if (connection->exchange.approved && connection->exchange.verdict.per_request)
        drop_idle(pool);

    connection->borrowing.plan = *plan;
    /* Without TLS there is no ALPN, so the site is taken to speak what the guest does. */
    connection->borrowing.plan.http2 =
        plan->mode == DIAL_HTTPS
            ? !json_object_get(proxy->http1_sites, endpoint_format(&plan->to, 0).text)
            : connection->guest->http2 != NULL;
    connection->borrowing.ops = ops;
    connection->borrowing.since_ms = clock_monotonic_ms();
    start_waiting(connection);
}

static void on_room(void *owner)
{
    struct kept *kept = owner;
    kept->was_ready |= http2_has_room(kept->http2);
    wake(kept->pool);
}

static void on_end(void *owner, const char *problem)
{
    struct kept *kept = owner;
    struct pool *pool = kept->pool;
    if (!kept->was_ready && !TAILQ_EMPTY(&pool->waiting))
        error_set(&pool->failure, ERROR_INTERNAL, "Cannot reach %s: %s.",
                  endpoint_format(&kept->upstream.plan.to, 0).text,
                  problem ? problem : "it closed the HTTP/2 connection");
    drop(kept);
}

bool pool_adopt(struct connection *connection)
{
    static const struct http2_ops OPS = {.on_room = on_room, .on_end = on_end};
    const struct upstream *upstream = &connection->upstream;
    struct pool *pool = connection->pool;
    if (!pool || upstream->transport->http2)
        return false;
    const SSL *tls = upstream->transport->tls;
    pool->site_speaks_http1 = !upstream->plan.http2 || (tls && !alpn_chose_http2(tls));
    if (pool->site_speaks_http1)
        return false;

    struct kept *kept = keep(connection);
    kept->http2 = http2_start(pool->proxy->loop, kept->upstream.transport,
                              &pool->proxy->http2_usage, &OPS, kept);
    start_waiting(connection);
    return true;
}

void pool_keep(struct connection *connection)
{
    size_t idle = 0;
    const struct kept *kept;
    TAILQ_FOREACH(kept, &connection->pool->kept, link)
        idle += !kept->http2;
    if (connection->upstream.transport && idle < USUAL_SOCKETS)
        on_idle_change(keep(connection));
}

void pool_require_http1(struct connection *connection)
{
    struct proxy *proxy = connection->proxy;
    if (json_object_size(proxy->http1_sites) >= HTTP1_SITES_MAX)
        json_object_clear(proxy->http1_sites);
    json_object_set_new(proxy->http1_sites, endpoint_format(&connection->upstream.plan.to, 0).text,
                        json_true());
}

void pool_leave(struct connection *connection)
{
    if (!connection->borrowing.has_socket)
        return stop_waiting(connection);
    connection->borrowing.has_socket = false;
    connection->pool->dials -= connection->dial != NULL;
    remove_socket(connection->pool);
}

void pool_review(struct connection *connection)
{
    struct pool *pool = connection->pool;
    if (!pool || connection->guest->http2)
        return;
    pool->approved = (struct endpoint){0};
    struct kept *kept;
    TAILQ_FOREACH_SAFE(kept, &pool->kept, link) {
        if (!kept->http2 || http2_is_idle(kept->http2))
            drop(kept);
        else
            http2_drain(kept->http2);
    }
}

void pool_release(struct connection *connection)
{
    if (connection->pool)
        release(STEAL(connection->pool));
}
