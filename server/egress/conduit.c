#include "server/egress/conduit.h"

#include "common/timer.h"

#include <errno.h>
#include <netinet/tcp.h>
#include <openssl/err.h>
#include <string.h>
#include <unistd.h>

#define READ_SIZE ((size_t)64 * 1024)
#define KEEPALIVE_IDLE_S 60

static void fail(struct conduit *conduit, const char *reason)
{
    if (!conduit->failed)
        error_set(&conduit->error, ERROR_INTERNAL, "%s", reason);
    conduit->failed = conduit->ended = conduit->deaf = true;
    buffer_free(&conduit->output);
}

/* Returns how much is dealt with. After an error the peer's last words may still be readable. */
static size_t send_some(struct conduit *conduit, const void *data, size_t size)
{
    ssize_t count = send(conduit->fd, data, size, MSG_NOSIGNAL);
    if (count >= 0)
        return (size_t)count;
    conduit->deaf = errno != EAGAIN && errno != EINTR;
    return conduit->deaf ? size : 0;
}

static void transmit(struct conduit *conduit, const uint8_t *data, size_t size)
{
    if (conduit->deaf || conduit->ending || size == 0)
        return;
    conduit->sent += size;
    if (conduit->stream) {
        stream_write(conduit->stream, data, size);
        return;
    }
    size_t done = conduit->output.length ? 0 : send_some(conduit, data, size);
    buffer_append(&conduit->output, data + done, size - done);
    conduit_refresh(conduit);
}

static void transmit_records(struct conduit *conduit)
{
    BIO *records = SSL_get_wbio(conduit->tls);
    uint8_t *data;
    long size = BIO_get_mem_data(records, &data);
    transmit(conduit, data, (size_t)size);
    (void)BIO_reset(records);
}

static void fail_tls(struct conduit *conduit)
{
    long verdict = SSL_get_verify_result(conduit->tls);
    const char *reason = ERR_reason_error_string(ERR_peek_last_error());
    AUTO_FREE char *message =
        verdict == X509_V_OK
            ? xasprintf("TLS failed (%s)", reason ? reason : "no reason")
            : xasprintf("its certificate is not trusted (%s); for a private CA, start Deskbox "
                        "with --upstream-ca",
                        X509_verify_cert_error_string(verdict));
    ERR_clear_error();
    fail(conduit, message);
}

/* Also drives the handshake. */
static void decrypt(struct conduit *conduit)
{
    int count;
    ERR_clear_error();
    while (
        (count = SSL_read(conduit->tls, buffer_reserve(&conduit->input, SSL3_RT_MAX_PLAIN_LENGTH),
                          SSL3_RT_MAX_PLAIN_LENGTH)) > 0)
        conduit->input.length += (size_t)count;

    int status = SSL_get_error(conduit->tls, count);
    transmit_records(conduit);
    if (status == SSL_ERROR_ZERO_RETURN)
        conduit->ended = true;
    else if (status != SSL_ERROR_WANT_READ)
        fail_tls(conduit);
}

static void receive(struct conduit *conduit, const void *data, size_t size)
{
    if (conduit->ended)
        return;
    conduit->received += size;
    if (conduit->tls) {
        BIO_write(SSL_get_rbio(conduit->tls), data, (int)size);
        decrypt(conduit);
    } else {
        buffer_append(&conduit->input, data, size);
    }
}

static void notify(void *owner)
{
    struct conduit *conduit = owner;
    conduit_refresh(conduit);
    conduit->on_change(conduit->owner);
}

static void on_stream_data(void *owner, const uint8_t *data, size_t size, bool last)
{
    receive(owner, data, size);
    notify(owner);
}

static void on_stream_end(void *owner)
{
    struct conduit *conduit = owner;
    conduit->ended = true;
    notify(conduit);
}

static void on_stream_close(void *owner, json_t *result, const struct error *err)
{
    struct conduit *conduit = owner;
    conduit->stream = NULL;
    conduit->ended = conduit->deaf = true;
    if (!result)
        fail(conduit, err->message);
    notify(conduit);
}

struct conduit *conduit_over_stream(struct stream *stream, void (*on_change)(void *owner),
                                    void *owner)
{
    static const struct stream_ops OPS = {
        .on_data = on_stream_data,
        .on_end = on_stream_end,
        .on_drain = notify,
        .on_close = on_stream_close,
        .bulk = true,
    };
    struct conduit *conduit = NEW(struct conduit);
    *conduit = (struct conduit){.stream = stream, .fd = -1, .on_change = on_change, .owner = owner};
    stream_accept(stream, &OPS, conduit);
    return conduit;
}

static void finish_connecting(struct conduit *conduit)
{
    int problem = 0;
    getsockopt(conduit->fd, SOL_SOCKET, SO_ERROR, &problem, &(socklen_t){sizeof(problem)});
    conduit->connecting = false;
    if (problem)
        fail(conduit, strerror(problem));
}

static void write_socket(struct conduit *conduit)
{
    struct buffer *output = &conduit->output;
    buffer_consume(output, send_some(conduit, output->data, output->length));
    if (output->length == 0 && conduit->ending)
        shutdown(conduit->fd, SHUT_WR);
}

static void read_socket(struct conduit *conduit)
{
    SCRATCH uint8_t data[READ_SIZE];
    ssize_t count = read(conduit->fd, data, sizeof(data));
    if (count > 0)
        receive(conduit, data, (size_t)count);
    else if (count == 0)
        conduit->ended = true;
    else if (errno != EAGAIN && errno != EINTR)
        fail(conduit, strerror(errno));
}

static bool wants_input(const struct conduit *conduit)
{
    /* TLS answers some input by itself, so a peer that never reads must not be read forever. */
    size_t unsent = conduit->stream ? stream_queued(conduit->stream) : conduit->output.length;
    return conduit->input.length < CONDUIT_BACKLOG && unsent < 16 * CONDUIT_BACKLOG;
}

static void on_poll(uv_poll_t *poll, int status, int events)
{
    struct conduit *conduit = poll->data;
    if (status < 0) { /* libuv has stopped polling, and the calls below find the cause */
        events = conduit->events;
        conduit->events = 0;
    }
    if (conduit->connecting)
        finish_connecting(conduit);
    else if (events & UV_WRITABLE)
        write_socket(conduit);
    if (events & UV_READABLE)
        read_socket(conduit);
    notify(conduit);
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

struct conduit *conduit_connect(uv_loop_t *loop, const struct address *address, uint16_t port,
                                void (*on_change)(void *owner), void *owner, struct error *err)
{
    AUTO_CLOSE int fd = socket(address->family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    AUTO_FREE uv_poll_t *poll = NEW(uv_poll_t);
    if (fd < 0 || !start_connecting(fd, address, port) || uv_poll_init(loop, poll, fd) < 0) {
        error_set(err, ERROR_INTERNAL, "%s", strerror(errno));
        return NULL;
    }
    struct conduit *conduit = NEW(struct conduit);
    *conduit = (struct conduit){.fd = fd_steal(&fd),
                                .poll = STEAL(poll),
                                .connecting = true,
                                .on_change = on_change,
                                .owner = owner};
    conduit->poll->data = conduit;
    conduit_refresh(conduit);
    return conduit;
}

void conduit_free(struct conduit *conduit)
{
    if (!conduit)
        return;
    stream_close(conduit->stream, NULL);
    handle_free(conduit->poll);
    fd_close(&conduit->fd);
    SSL_free(conduit->tls);
    buffer_free(&conduit->input);
    buffer_free(&conduit->output);
    free(conduit);
}

void conduit_start_tls(struct conduit *conduit, SSL *tls)
{
    conduit->tls = tls;
    SSL_set_bio(tls, BIO_new(BIO_s_mem()), BIO_new(BIO_s_mem()));
    BIO_write(SSL_get_rbio(tls), conduit->input.data, (int)conduit->input.length);
    buffer_clear(&conduit->input);
    decrypt(conduit);
}

bool conduit_ready(const struct conduit *conduit)
{
    return !conduit->connecting && !conduit->failed &&
           (!conduit->tls || SSL_is_init_finished(conduit->tls));
}

void conduit_write(struct conduit *conduit, const void *data, size_t size)
{
    if (!conduit->tls) {
        transmit(conduit, data, size);
    } else if (size > 0 && !conduit->deaf && !conduit->ending) {
        if (SSL_write(conduit->tls, data, (int)size) <= 0)
            fail_tls(conduit);
        transmit_records(conduit);
    }
}

void conduit_drain(struct conduit *conduit, struct buffer *data)
{
    conduit_write(conduit, data->data, data->length);
    buffer_clear(data);
}

void conduit_end(struct conduit *conduit)
{
    if (conduit->ending || conduit->deaf)
        return;
    if (conduit->tls && SSL_is_init_finished(conduit->tls)) {
        SSL_shutdown(conduit->tls);
        transmit_records(conduit);
    }
    conduit->ending = true;
    if (conduit->stream)
        stream_end(conduit->stream);
    else if (conduit->output.length == 0)
        shutdown(conduit->fd, SHUT_WR);
}

bool conduit_congested(const struct conduit *conduit)
{
    return conduit->stream ? stream_congested(conduit->stream)
                           : conduit->output.length >= CONDUIT_BACKLOG;
}

bool conduit_flushed(const struct conduit *conduit)
{
    return conduit->output.length == 0;
}

void conduit_refresh(struct conduit *conduit)
{
    if (conduit && conduit->stream)
        (wants_input(conduit) ? stream_resume : stream_pause)(conduit->stream);
    if (!conduit || !conduit->poll)
        return;

    int events = conduit->connecting || conduit->output.length ? UV_WRITABLE : 0;
    if (!conduit->connecting && !conduit->ended && wants_input(conduit))
        events |= UV_READABLE;
    if (events != conduit->events)
        uv_poll_start(conduit->poll, events, on_poll);
    conduit->events = events;
}
