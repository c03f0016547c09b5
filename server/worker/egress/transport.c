#include "server/worker/egress/transport.h"

#include "common/timer.h"

#include <errno.h>
#include <netinet/tcp.h>
#include <openssl/err.h>
#include <string.h>
#include <unistd.h>

#define READ_SIZE ((size_t)64 * 1024)
#define KEEPALIVE_IDLE_S 60

static void fail(struct transport *transport, const char *reason)
{
    if (!transport->failed)
        error_set(&transport->error, ERROR_INTERNAL, "%s", reason);
    transport->failed = transport->ended = transport->write_closed = true;
    buffer_free(&transport->output);
}

/* Returns how many bytes were sent or dropped. A send error closes only the writing side, because
 * the peer's last bytes may still be readable. */
static size_t send_some(struct transport *transport, const void *data, size_t size)
{
    ssize_t count = send(transport->fd, data, size, MSG_NOSIGNAL);
    if (count >= 0)
        return (size_t)count;
    transport->write_closed = errno != EAGAIN && errno != EINTR;
    return transport->write_closed ? size : 0;
}

static void transmit(struct transport *transport, const uint8_t *data, size_t size)
{
    if (transport->write_closed || transport->ending || size == 0)
        return;
    transport->sent += size;
    if (transport->stream) {
        stream_write(transport->stream, data, size);
        return;
    }
    size_t done =
        transport->output.length || transport->carrier ? 0 : send_some(transport, data, size);
    buffer_append(&transport->output, data + done, size - done);
    transport_refresh(transport);
}

static void transmit_records(struct transport *transport)
{
    BIO *records = SSL_get_wbio(transport->tls);
    uint8_t *data;
    long size = BIO_get_mem_data(records, &data);
    transmit(transport, data, (size_t)size);
    (void)BIO_reset(records);
}

static void fail_tls(struct transport *transport)
{
    long verdict = SSL_get_verify_result(transport->tls);
    const char *reason = ERR_reason_error_string(ERR_peek_last_error());
    AUTO_FREE char *message =
        verdict == X509_V_OK
            ? xasprintf("TLS failed (%s)", reason ? reason : "no reason")
            : xasprintf("its certificate is not trusted (%s); for a private CA, start Deskbox "
                        "with --upstream-ca",
                        X509_verify_cert_error_string(verdict));
    ERR_clear_error();
    fail(transport, message);
}

/* Also drives the handshake. */
static void decrypt(struct transport *transport)
{
    int count;
    ERR_clear_error();
    while ((count = SSL_read(transport->tls,
                             buffer_reserve(&transport->input, SSL3_RT_MAX_PLAIN_LENGTH),
                             SSL3_RT_MAX_PLAIN_LENGTH)) > 0)
        transport->input.length += (size_t)count;

    int status = SSL_get_error(transport->tls, count);
    transmit_records(transport);
    if (status == SSL_ERROR_ZERO_RETURN)
        transport->ended = true;
    else if (status != SSL_ERROR_WANT_READ)
        fail_tls(transport);
}

static void receive(struct transport *transport, const void *data, size_t size)
{
    if (transport->ended)
        return;
    transport->received += size;
    if (transport->tls) {
        BIO_write(SSL_get_rbio(transport->tls), data, (int)size);
        decrypt(transport);
    } else {
        buffer_append(&transport->input, data, size);
    }
}

static void notify(void *owner)
{
    struct transport *transport = owner;
    transport_refresh(transport);
    transport->on_change(transport->owner);
}

static void on_stream_data(void *owner, const uint8_t *data, size_t size, bool last)
{
    receive(owner, data, size);
    notify(owner);
}

static void on_stream_end(void *owner)
{
    struct transport *transport = owner;
    transport->ended = true;
    notify(transport);
}

static void on_stream_close(void *owner, json_t *result, const struct error *err)
{
    struct transport *transport = owner;
    transport->stream = NULL;
    transport->ended = transport->write_closed = true;
    if (!result)
        fail(transport, err->message);
    notify(transport);
}

struct transport *transport_over_stream(struct stream *stream, void (*on_change)(void *owner),
                                        void *owner)
{
    static const struct stream_ops OPS = {
        .on_data = on_stream_data,
        .on_end = on_stream_end,
        .on_drain = notify,
        .on_close = on_stream_close,
        .bulk = true,
    };
    struct transport *transport = NEW(struct transport);
    *transport =
        (struct transport){.stream = stream, .fd = -1, .on_change = on_change, .owner = owner};
    stream_accept(stream, &OPS, transport);
    return transport;
}

static void finish_connecting(struct transport *transport)
{
    int problem = 0;
    getsockopt(transport->fd, SOL_SOCKET, SO_ERROR, &problem, &(socklen_t){sizeof(problem)});
    transport->connecting = false;
    if (problem)
        fail(transport, strerror(problem));
}

static void write_socket(struct transport *transport)
{
    struct buffer *output = &transport->output;
    buffer_consume(output, send_some(transport, output->data, output->length));
    if (output->length == 0 && transport->ending)
        shutdown(transport->fd, SHUT_WR);
}

static void read_socket(struct transport *transport)
{
    SCRATCH uint8_t data[READ_SIZE];
    ssize_t count = read(transport->fd, data, sizeof(data));
    if (count > 0)
        receive(transport, data, (size_t)count);
    else if (count == 0)
        transport->ended = true;
    else if (errno != EAGAIN && errno != EINTR)
        fail(transport, strerror(errno));
}

static bool wants_input(const struct transport *transport)
{
    /* TLS answers some input by itself, so a peer that never reads must not be read forever. */
    size_t unsent = transport->stream ? stream_queued(transport->stream) : transport->output.length;
    return transport->input.length < TRANSPORT_BACKLOG && unsent < 16 * TRANSPORT_BACKLOG;
}

static void on_poll(uv_poll_t *poll, int status, int events)
{
    struct transport *transport = poll->data;
    if (status < 0) { /* libuv has stopped polling, and the calls below find the cause */
        events = transport->events;
        transport->events = 0;
    }
    if (transport->connecting)
        finish_connecting(transport);
    else if (events & UV_WRITABLE)
        write_socket(transport);
    if (events & UV_READABLE)
        read_socket(transport);
    notify(transport);
}

static bool start_connecting(int fd, const struct address *address, uint16_t port)
{
    union {
        struct sockaddr any;
        struct sockaddr_in v4;
        struct sockaddr_in6 v6;
    } peer = {.v6 = {.sin6_family = address->family, .sin6_port = htons(port)}};
    if (address->family == AF_INET)
        memcpy(&peer.v4.sin_addr, address->bytes, sizeof(peer.v4.sin_addr));
    else
        memcpy(&peer.v6.sin6_addr, address->bytes, sizeof(peer.v6.sin6_addr));

    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    setsockopt(fd, SOL_SOCKET, SO_KEEPALIVE, &(int){1}, sizeof(int));
    setsockopt(fd, IPPROTO_TCP, TCP_KEEPIDLE, &(int){KEEPALIVE_IDLE_S}, sizeof(int));
    return connect(fd, &peer.any, sizeof(peer)) == 0 || errno == EINPROGRESS;
}

struct transport *transport_connect(uv_loop_t *loop, const struct address *address, uint16_t port,
                                    void (*on_change)(void *owner), void *owner, struct error *err)
{
    AUTO_CLOSE int fd = socket(address->family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    AUTO_FREE uv_poll_t *poll = NEW(uv_poll_t);
    if (fd < 0 || !start_connecting(fd, address, port) || uv_poll_init(loop, poll, fd) < 0) {
        error_set(err, ERROR_INTERNAL, "%s", strerror(errno));
        return NULL;
    }
    struct transport *transport = NEW(struct transport);
    *transport = (struct transport){.fd = fd_steal(&fd),
                                    .poll = STEAL(poll),
                                    .connecting = true,
                                    .on_change = on_change,
                                    .owner = owner};
    transport->poll->data = transport;
    transport_refresh(transport);
    return transport;
}

void transport_free(struct transport *transport)
{
    if (!transport)
        return;
    if (transport->carrier)
        return transport->carrier->on_free(transport);
    stream_close(transport->stream, NULL);
    handle_free(transport->poll);
    fd_close(&transport->fd);
    SSL_free(transport->tls);
    buffer_free(&transport->input);
    buffer_free(&transport->output);
    free(transport);
}

void transport_start_tls(struct transport *transport, SSL *tls)
{
    transport->tls = tls;
    SSL_set_bio(tls, BIO_new(BIO_s_mem()), BIO_new(BIO_s_mem()));
    BIO_write(SSL_get_rbio(tls), transport->input.data, (int)transport->input.length);
    buffer_clear(&transport->input);
    decrypt(transport);
}

bool transport_ready(const struct transport *transport)
{
    return !transport->connecting && !transport->failed &&
           (!transport->tls || SSL_is_init_finished(transport->tls));
}

void transport_write(struct transport *transport, const void *data, size_t size)
{
    if (!transport->tls) {
        transmit(transport, data, size);
    } else if (size > 0 && !transport->write_closed && !transport->ending) {
        if (SSL_write(transport->tls, data, (int)size) <= 0)
            fail_tls(transport);
        transmit_records(transport);
    }
}

void transport_drain(struct transport *transport, struct buffer *data)
{
    transport_write(transport, data->data, data->length);
    buffer_clear(data);
}

void transport_end(struct transport *transport)
{
    if (transport->ending || transport->write_closed)
        return;
    if (transport->tls && SSL_is_init_finished(transport->tls)) {
        SSL_shutdown(transport->tls);
        transmit_records(transport);
    }
    transport->ending = true;
    if (transport->stream)
        stream_end(transport->stream);
    else if (transport->carrier)
        transport->carrier->on_use(transport);
    else if (transport->output.length == 0)
        shutdown(transport->fd, SHUT_WR);
}

bool transport_congested(const struct transport *transport)
{
    return transport->stream ? stream_congested(transport->stream)
                             : transport->output.length >= TRANSPORT_BACKLOG;
}

bool transport_flushed(const struct transport *transport)
{
    return transport->output.length == 0;
}

void transport_refresh(struct transport *transport)
{
    if (transport && transport->carrier)
        transport->carrier->on_use(transport);
    if (transport && transport->stream)
        (wants_input(transport) ? stream_resume : stream_pause)(transport->stream);
    if (!transport || !transport->poll)
        return;

    int events = transport->connecting || transport->output.length ? UV_WRITABLE : 0;
    if (!transport->connecting && !transport->ended && wants_input(transport))
        events |= UV_READABLE;
    if (events != transport->events)
        uv_poll_start(transport->poll, events, on_poll);
    transport->events = events;
}
