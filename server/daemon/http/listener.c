/* The listening port: libwebsockets on the daemon's loop, feeding requests and sockets. */
#include "common/limits.h"
#include "common/log.h"
#include "common/text.h"
#include "common/timer.h"
#include "server/daemon/http/certificate.h"
#include "server/daemon/http/connections.h"
#include "server/daemon/http/request.h"
#include "server/daemon/http/router.h"
#include "server/daemon/http/socket.h"
#include "server/protocol/jobs.h"

#define READ_SIZE (64 * KIB)
#define HEADERS_SIZE (16 * KIB)
#define REVIEW_MS 1000
#define HEADERS_S 10
#define TCP_PROBES 4

struct listener {
    struct http *http;
    struct lws_context *context;
    struct certificate *certificate; /* NULL without TLS */
    int port;
    lws_retry_bo_t pings;
    struct connections *connections;
    struct timer review;
};

static struct listener *listener_of(struct lws *wsi)
{
    return lws_context_user(lws_get_context(wsi));
}

static struct request *begin_request(struct lws *wsi)
{
    struct request *request = request_new(listener_of(wsi)->http, wsi);
    http_connection_set_request(wsi, request);
    return request;
}

static int on_request(struct lws *wsi)
{
    struct request *request = begin_request(wsi);
    router_on_headers(request);
    if (!request->intake.unreadable)
        return 0;
    /* The refusal goes now, since 4.3 hangs up at a body that it does not expect. */
    response_on_writable(request);
    return -1;
}

/* libwebsockets wants its answer now: 0 to upgrade, or -1 to hang up. */
static int on_upgrade(struct lws *wsi, const char *protocol)
{
    struct request *request = begin_request(wsi);
    request->upgrading = true;
    if (strcasecmp(protocol, "websocket") == 0)
        router_on_headers(request);
    else
        respond_error(request, ERROR(ERROR_BAD_REQUEST, "Deskbox speaks HTTP/1.1 and WebSocket; "
                                                        "turn off the client's upgrade to HTTP/2"));
    if (request->socket)
        return 0;
    response_on_writable(request);
    return -1;
}

static int on_gone(struct request *request)
{
    if (request->socket)
        socket_on_event(STEAL(request->socket), LWS_CALLBACK_CLOSED, NULL, 0);
    request_detach(request);
    return 0;
}

static int on_event(struct lws *wsi, enum lws_callback_reasons reason, void *user, void *data,
                    size_t size)
{
    /* This one comes with a stand-in for a connection. */
    if (reason == LWS_CALLBACK_OPENSSL_LOAD_EXTRA_SERVER_VERIFY_CERTS) {
        certificate_serve(listener_of(wsi)->certificate, user);
        return 0;
    }
    struct request *request = wsi ? http_connection_request(wsi) : NULL;
    switch (reason) {
    case LWS_CALLBACK_SERVER_NEW_CLIENT_INSTANTIATED:
        http_connection_open(listener_of(wsi)->connections, wsi);
        return 0;
    case LWS_CALLBACK_HTTP:
        return request ? -1 : on_request(wsi);
    case LWS_CALLBACK_HTTP_CONFIRM_UPGRADE:
        return request ? -1 : on_upgrade(wsi, data);
    case LWS_CALLBACK_HTTP_BODY:
        if (request)
            intake_feed(request, data, size);
        return 0;
    /* The library has counted out a body that nobody reads. It would spin on any more bytes. */
    case LWS_CALLBACK_HTTP_BODY_COMPLETION:
        return request && request->intake.framing.has_length ? 0 : -1;
    case LWS_CALLBACK_HTTP_WRITEABLE:
        return request && !request->socket ? response_on_writable(request) : 0;
    case LWS_CALLBACK_ESTABLISHED:
    case LWS_CALLBACK_RECEIVE:
    case LWS_CALLBACK_SERVER_WRITEABLE:
        return request && request->socket ? socket_on_event(request->socket, reason, data, size)
                                          : -1;
    case LWS_CALLBACK_CLOSED:
    case LWS_CALLBACK_CLOSED_HTTP:
        return request ? on_gone(request) : 0;
    case LWS_CALLBACK_WSI_DESTROY:
        if (request)
            on_gone(request);
        http_connection_close(wsi);
        return 0;
    case LWS_CALLBACK_TIMER:     /* a WebSocket that is closing */
    case LWS_CALLBACK_RAW_ADOPT: /* CONNECT, which would otherwise become a raw socket */
        return -1;
    default:
        return 0;
    }
}

static void on_review(void *owner)
{
    struct listener *listener = owner;
    http_check_tokens(listener->http);
    connections_review(listener->connections);
    if (listener->certificate)
        certificate_review(listener->certificate);
    timer_start(&listener->review, REVIEW_MS);
}

static void on_library_log(int level, const char *line)
{
    log_debug("libwebsockets: %.*s", (int)strcspn(line, "\n"), line);
}

bool http_open(struct http *http, uv_loop_t *loop, struct error *err)
{
    /* VNC clients other than noVNC ask for the subprotocol "binary". */
    static const struct lws_protocols PROTOCOLS[] = {
        {"deskbox", on_event, .rx_buffer_size = READ_SIZE, .tx_packet_size = 2 * MIB},
        {"binary", on_event, .rx_buffer_size = READ_SIZE, .tx_packet_size = 2 * MIB},
        {0},
    };
    const struct http_config *config = &http->config;
    struct listener *listener = http->listener = NEW(struct listener);
    *listener = (struct listener){http, .connections = connections_new(config->limits)};
    timer_init(&listener->review, loop, on_review, listener);
    http->loop = loop;
    http->creations = jobs_new(LIMIT_CALLS_IN_FLIGHT);
    TAILQ_INIT(&http->sockets);

    int ping_s = (int)config->limits->socket_ping_s, dead_s = (int)config->limits->socket_dead_s;
    listener->pings = (lws_retry_bo_t){
        .secs_since_valid_ping = (uint16_t)ping_s,
        .secs_since_valid_hangup = (uint16_t)dead_s,
    };
    if (config->tls_cert &&
        !(listener->certificate = certificate_open(config->tls_cert, config->tls_key, err)))
        return false;
    bool ipv6 = strchr(config->listen_host, ':');
    bool anywhere =
        text_equal(config->listen_host, "0.0.0.0") || text_equal(config->listen_host, "::");
    struct lws_context_creation_info info = {
        .options = LWS_SERVER_OPTION_LIBUV | LWS_SERVER_OPTION_EXPLICIT_VHOSTS |
                   LWS_SERVER_OPTION_VALIDATE_UTF8 | LWS_SERVER_OPTION_FAIL_UPON_UNABLE_TO_BIND |
                   (ipv6 ? 0 : LWS_SERVER_OPTION_DISABLE_IPV6) |
                   (config->tls_cert ? LWS_SERVER_OPTION_DO_SSL_GLOBAL_INIT : 0),
        .foreign_loops = (void *[]){loop},
        .pcontext = &listener->context,
        .user = listener,
        .iface = anywhere ? NULL : config->listen_host,
        .port = config->listen_port,
        .protocols = PROTOCOLS,
        .ssl_cert_filepath = config->tls_cert,
        .ssl_private_key_filepath = config->tls_key,
        .alpn = "http/1.1",
        .max_http_header_data = HEADERS_SIZE,
        .pt_serv_buf_size = READ_SIZE,
        .timeout_secs = (unsigned)dead_s,
        .timeout_secs_ah_idle = (unsigned)MIN(HEADERS_S, dead_s),
        .keepalive_timeout = dead_s,
        /* A client that waits for an HTTP answer gets no pings, so TCP keepalives check on it. */
        .ka_time = ping_s,
        .ka_probes = TCP_PROBES,
        .ka_interval = MAX(1, (dead_s - ping_s) / TCP_PROBES),
        .retry_and_idle_policy = &listener->pings,
        .gid = -1,
        .uid = -1,
    };
    lws_set_log_level(LLL_ERR | LLL_WARN, on_library_log);
    listener->context = lws_create_context(&info);
    if (!listener->context)
        return error_set(err, ERROR_INTERNAL,
                         "libwebsockets did not start; is libwebsockets-evlib-uv installed?");
    struct lws_vhost *vhost = lws_create_vhost(listener->context, &info);
    listener->port = vhost ? lws_get_vhost_listen_port(vhost) : 0;
    if (listener->port <= 0)
        return error_set(err, ERROR_INTERNAL,
                         "cannot listen on %s port %d: the port is in use or below 1024, or the "
                         "address is not this host's; choose another with --listen",
                         config->listen_host, config->listen_port);
    timer_start(&listener->review, REVIEW_MS);
    return true;
}

void http_close(struct http *http)
{
    struct listener *listener = http->listener;
    timer_free(&listener->review);
    if (listener->context)
        lws_context_destroy(listener->context);
}

void http_free(struct http *http)
{
    AUTO_FREE struct listener *listener = http->listener;
    /* On a loop that is not its own, the library finishes in a second call. */
    if (listener->context)
        lws_context_destroy(listener->context);
    connections_free(listener->connections);
    certificate_free(listener->certificate);
    jobs_free(http->creations);
}

int http_port(const struct http *http)
{
    return http->listener->port;
}

int64_t http_certificate_expiry_s(const struct http *http)
{
    return http->listener->certificate ? certificate_expiry_s(http->listener->certificate) : 0;
}
