#include "server/daemon/ports/channel.h"

#include "common/timer.h"

#include <errno.h>
#include <openssl/err.h>
#include <sys/socket.h>

/* More than a TLS record, so that OpenSSL keeps back nothing that poll() cannot see. */
#define READ_SIZE ((size_t)64 * 1024)
/* Reading stops while this much input waits, and the channel is congested with as much unsent. */
#define BACKLOG (2 * READ_SIZE)

/* Gives the result of an SSL_read() or SSL_write() the meaning of recv()'s. */
static ssize_t tls_result(struct channel *channel, int result)
{
    int problem = SSL_get_error(channel->tls, result);
    if (result > 0 || problem == SSL_ERROR_ZERO_RETURN)
        return MAX(result, 0);
    ERR_clear_error();
    errno = problem == SSL_ERROR_WANT_READ || problem == SSL_ERROR_WANT_WRITE ? EAGAIN : EPROTO;
    return -1;
}

static void note_error(struct channel *channel)
{
    if (errno != EAGAIN && errno != EINTR)
        channel->failed = channel->ended = true;
}

static bool wants_input(const struct channel *channel)
{
    return !channel->ended && channel->input.length < BACKLOG;
}

static void start_tls(struct channel *channel, SSL_CTX *tls)
{
    channel->tls = SSL_new(tls);
    SSL_set_mode(channel->tls, SSL_MODE_ENABLE_PARTIAL_WRITE | SSL_MODE_ACCEPT_MOVING_WRITE_BUFFER);
    SSL_set_options(channel->tls, SSL_OP_NO_RENEGOTIATION | SSL_OP_IGNORE_UNEXPECTED_EOF);
    SSL_set_fd(channel->tls, channel->fd);
    SSL_set_accept_state(channel->tls);
}

static void channel_read(struct channel *channel)
{
    SCRATCH uint8_t data[READ_SIZE];
    if (channel->offered) {
        ssize_t peeked = recv(channel->fd, data, 1, MSG_PEEK);
        if (peeked < 0) {
            note_error(channel);
            return;
        }
        if (peeked == 1 && *data == SSL3_RT_HANDSHAKE)
            start_tls(channel, channel->offered);
        channel->offered = NULL;
    }
    ERR_clear_error();
    ssize_t got = channel->tls ? tls_result(channel, SSL_read(channel->tls, data, sizeof(data)))
                               : recv(channel->fd, data, sizeof(data), 0);
    if (got > 0)
        buffer_append(&channel->input, data, (size_t)got);
    else if (got == 0)
        channel->ended = true;
    else
        note_error(channel);
    channel->read_needs_write = got < 0 && channel->tls && SSL_want_write(channel->tls);
}

static void channel_write(struct channel *channel)
{
    struct buffer *output = &channel->output;
    while (output->length > 0 && !channel->failed) {
        ERR_clear_error();
        ssize_t sent =
            channel->tls
                ? tls_result(channel, SSL_write(channel->tls, output->data, (int)output->length))
                : send(channel->fd, output->data, output->length, MSG_NOSIGNAL);
        if (sent <= 0) {
            errno = sent ? errno : EPIPE;
            note_error(channel);
            return;
        }
        buffer_consume(output, (size_t)sent);
    }
    if (!channel->ending || channel->shut || channel->failed)
        return;
    if (channel->tls && SSL_shutdown(channel->tls) < 0)
        ERR_clear_error();
    shutdown(channel->fd, SHUT_WR);
    channel->shut = true;
}

static void on_poll(uv_poll_t *poll, int status, int events)
{
    struct channel *channel = poll->data;
    if (status < 0)
        channel->failed = channel->ended = true;
    if (wants_input(channel) && (events & UV_READABLE || channel->read_needs_write))
        channel_read(channel);
    channel_write(channel);
    channel->on_change(channel->owner);
}

void channel_flush(struct channel *channel)
{
    channel_write(channel);
    int events = (wants_input(channel) ? UV_READABLE : 0) |
                 (channel->output.length || channel->read_needs_write ? UV_WRITABLE : 0);
    if (events != channel->events)
        uv_poll_start(channel->poll, events, on_poll);
    channel->events = events;
}

void channel_end(struct channel *channel)
{
    channel->ending = true;
}

bool channel_is_secure(const struct channel *channel)
{
    return channel->tls;
}

bool channel_congested(const struct channel *channel)
{
    return channel->output.length >= BACKLOG;
}

void channel_open(struct channel *channel, uv_loop_t *loop, int fd, SSL_CTX *tls, bool optional,
                  void (*on_change)(void *owner), void *owner)
{
    *channel =
        (struct channel){.fd = fd, .poll = NEW(uv_poll_t), .on_change = on_change, .owner = owner};
    uv_poll_init(loop, channel->poll, fd);
    channel->poll->data = channel;
    if (optional)
        channel->offered = tls;
    else if (tls)
        start_tls(channel, tls);
    channel_flush(channel);
}

void channel_close(struct channel *channel, bool reset)
{
    if (reset)
        setsockopt(channel->fd, SOL_SOCKET, SO_LINGER, &(struct linger){1, 0},
                   sizeof(struct linger));
    SSL_free(channel->tls);
    handle_free(channel->poll);
    fd_close(&channel->fd);
    buffer_free(&channel->input);
    buffer_free(&channel->output);
}
