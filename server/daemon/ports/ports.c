#include "server/daemon/ports/ports.h"

#include "common/log.h"
#include "server/daemon/config/config.h"
#include "server/daemon/http/certificate.h"
#include "server/daemon/ports/client.h"
#include "server/daemon/ports/local_tls.h"
#include "server/daemon/store/tokens.h"

#include <errno.h>
#include <netinet/tcp.h>

#define PORT_OFFSET 1000
#define REVIEW_MS 1000

bool ports_find_token(const struct ports *ports, const char *id, struct token *token,
                      struct error *err)
{
    json_auto_t *document = ports->http->ops->check_token(ports->http->owner, id, err)
                                ? tokens_document(ports->sessions->database, id, err)
                                : NULL;
    return (document && tokens_read(document, token, err) &&
            token_choose_role(token, ROLES_DRIVE, "a port", err)) ||
           error_prefix(err, "the token that opened this port");
}

static void set_option(int fd, int level, int name, int64_t value)
{
    setsockopt(fd, level, name, &(int){(int)value}, sizeof(int));
}

static void on_connection(uv_poll_t *poll, int status, int events)
{
    struct ports *ports = poll->data;
    int fd = accept4(ports->fd, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
    if (fd >= 0)
        client_accept(ports, fd);
    else if (errno != EAGAIN && errno != ECONNABORTED)
        uv_poll_stop(poll); /* until the next review, rather than spin without descriptors */
}

static void on_review(void *owner)
{
    struct ports *ports = owner;
    clients_thin_out(ports);
    if (ports->certificate)
        certificate_review(ports->certificate);
    uv_poll_start(ports->poll, UV_READABLE, on_connection);
    timer_start(&ports->review, REVIEW_MS);
}

static void on_token_check(void *owner)
{
    clients_check_tokens(owner);
}

/* Leaves the port that it got in `at`. Connections inherit the options. */
static int listen_at(struct endpoint *at, const struct limits *limits)
{
    union {
        struct sockaddr any;
        struct sockaddr_in v4;
        struct sockaddr_in6 v6;
    } address = {0};
    if (uv_ip4_addr(at->host.name, at->port, &address.v4) != 0)
        uv_ip6_addr(at->host.name, at->port, &address.v6);
    AUTO_CLOSE int fd =
        socket(address.any.sa_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (fd < 0)
        return -1;
    set_option(fd, SOL_SOCKET, SO_REUSEADDR, 1);
    set_option(fd, IPPROTO_TCP, TCP_NODELAY, 1);
    set_option(fd, SOL_SOCKET, SO_KEEPALIVE, 1);
    set_option(fd, IPPROTO_TCP, TCP_KEEPIDLE, limits->socket_ping_s);
    set_option(fd, IPPROTO_TCP, TCP_KEEPINTVL, limits->socket_ping_s);
    set_option(fd, IPPROTO_TCP, TCP_USER_TIMEOUT, limits->socket_dead_s * 1000);
    if (bind(fd, &address.any, sizeof(address)) != 0 || listen(fd, SOMAXCONN) != 0 ||
        getsockname(fd, &address.any, &(socklen_t){sizeof(address)}) != 0)
        return -1;
    at->port = ntohs(address.any.sa_family == AF_INET ? address.v4.sin_port : address.v6.sin6_port);
    return fd_steal(&fd);
}

static bool ports_listen(struct ports *ports, struct error *err)
{
    struct port_settings *settings = &ports->settings;
    struct endpoint *at = &settings->listen;
    const struct limits *limits = &ports->sessions->config->limits;
    int usual = http_port(ports->http) + PORT_OFFSET;
    if (!settings->listen_given && usual <= UINT16_MAX)
        at->port = (uint16_t)usual;
    ports->fd = listen_at(at, limits);
    /* If nobody was told which port it would be, one that is taken must not stop the server. */
    if (ports->fd < 0 && !settings->listen_given && !settings->domain.port) {
        at->port = 0;
        ports->fd = listen_at(at, limits);
        log_info("port %d is taken, so guests' ports are served on %u", usual, at->port);
    }
    if (!settings->domain.port)
        settings->domain.port = at->port;
    return ports->fd >= 0 ||
           error_errno(err, "cannot serve guests' ports at %s; choose another --ports-listen",
                       endpoint_format(at, 0).text);
}

struct ports *ports_open(struct http *http, struct sessions *sessions, const struct assets *assets,
                         struct error *err)
{
    struct ports *ports = NEW(struct ports);
    const struct port_settings *settings = &sessions->config->ports;
    *ports = (struct ports){http, sessions, assets, *settings, .fd = -1};
    TAILQ_INIT(&ports->busy);
    TAILQ_INIT(&ports->idle);
    if ((settings->tls_cert &&
         !(ports->certificate = certificate_open(settings->tls_cert, settings->tls_key, err))) ||
        !ports_listen(ports, err)) {
        ports_close(ports);
        return NULL;
    }
    if (ports->certificate) {
        ports->tls = SSL_CTX_new(TLS_server_method());
        certificate_serve(ports->certificate, ports->tls);
    } else if (port_settings_are_local(settings) && !settings->secure &&
               !(ports->tls = local_tls_open(sessions->config->data_dir, err))) {
        log_warning("sandboxes' host names have no HTTPS: %s", err->message);
    }
    sessions->port_settings = &ports->settings;
    ports->poll = NEW(uv_poll_t);
    uv_poll_init(sessions->loop, ports->poll, ports->fd);
    ports->poll->data = ports;
    timer_init(&ports->review, sessions->loop, on_review, ports);
    http->token_watcher = (struct token_watcher){on_token_check, ports};
    on_review(ports);
    return ports;
}

void ports_close(struct ports *ports)
{
    if (!ports)
        return;
    ports->http->token_watcher = (struct token_watcher){0};
    clients_close(ports);
    timer_free(&ports->review);
    if (ports->poll)
        handle_free(ports->poll);
    fd_close(&ports->fd);
    SSL_CTX_free(ports->tls);
    certificate_free(ports->certificate);
    free(ports);
}
