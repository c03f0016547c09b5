#include "guest-desktop/agent/resolver.h"

#include "guest-desktop/agent/pipe.h"

#include <arpa/inet.h>

#define DNS_PORT 53
#define CONNECTIONS_MAX 64
#define IDLE_MS 10000
#define DATAGRAMS_AT_ONCE 32

struct client {
    struct resolver *resolver;
    struct pipe *pipe;
    struct buffer input;
    struct timer idle;
};

static void on_datagrams(uv_poll_t *poll, int status, int events)
{
    const struct resolver *resolver = poll->data;
    for (int i = 0; i < DATAGRAMS_AT_ONCE; i++) {
        SCRATCH uint8_t query[DNS_QUERY_MAX];
        struct sockaddr_in peer;
        ssize_t size = recvfrom(resolver->datagrams, query, sizeof(query), 0,
                                (struct sockaddr *)&peer, &(socklen_t){sizeof(peer)});
        if (size < 0)
            return;
        AUTO_BUFFER struct buffer answer = {0};
        if (dns_answer(&resolver->zone, reader_of(query, (size_t)size), &answer))
            sendto(resolver->datagrams, answer.data, answer.length, 0, (struct sockaddr *)&peer,
                   sizeof(peer));
    }
}

static void client_free(void *owner)
{
    struct client *client = owner;
    listener_release(&client->resolver->listener);
    pipe_free(client->pipe);
    buffer_free(&client->input);
    timer_free(&client->idle);
    free(client);
}

/* Over TCP, each message follows its length. */
static void on_client_data(void *owner, const uint8_t *data, size_t size)
{
    struct client *client = owner;
    AUTO_BUFFER struct buffer answers = {0};
    buffer_append(&client->input, data, size);
    for (;;) {
        struct reader input = reader_of(client->input.data, client->input.length);
        size_t length = reader_u16(&input);
        struct reader query = reader_slice(&input, length);
        if (input.failed && length <= DNS_QUERY_MAX)
            break;
        AUTO_BUFFER struct buffer answer = {0};
        if (length > DNS_QUERY_MAX || !dns_answer(&client->resolver->zone, query, &answer))
            return client_free(client);
        buffer_put_u16(&answers, (uint16_t)answer.length);
        buffer_append(&answers, answer.data, answer.length);
        buffer_consume(&client->input, client->input.length - input.remaining);
        timer_start(&client->idle, IDLE_MS);
    }
    if (answers.length > 0 && !pipe_write(client->pipe, answers.data, answers.length))
        pipe_set_paused(client->pipe, true);
}

static void on_client_drain(void *owner)
{
    pipe_set_paused(((struct client *)owner)->pipe, false);
}

static bool on_connection(void *owner, int fd)
{
    static const struct pipe_ops OPS = {on_client_data, client_free, on_client_drain};
    struct client *client = NEW(struct client);
    client->resolver = owner;
    uv_loop_t *loop = client->resolver->poll.loop;
    client->pipe = pipe_new(loop, fd, &OPS, client);
    timer_init(&client->idle, loop, client_free, client);
    timer_start(&client->idle, IDLE_MS);
    return true;
}

static int bind_port(const char *address, int type, struct error *err)
{
    const struct sockaddr_in own = {
        .sin_family = AF_INET, .sin_port = htons(DNS_PORT), .sin_addr = {inet_addr(address)}};
    AUTO_CLOSE int fd = socket(AF_INET, type | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (fd >= 0 && bind(fd, (const struct sockaddr *)&own, sizeof(own)) == 0)
        return fd_steal(&fd);
    error_errno(err, "cannot serve DNS on %s", address);
    return -1;
}

bool resolver_start(struct resolver *resolver, uv_loop_t *loop, const char *address,
                    struct dns_zone zone, struct error *err)
{
    *resolver = (struct resolver){
        .zone = zone,
        .datagrams = bind_port(address, SOCK_DGRAM, err),
        .poll.data = resolver,
        .listener = {DNS_PORT, CONNECTIONS_MAX, on_connection, resolver},
    };
    if (resolver->datagrams < 0)
        return false;
    uv_poll_init(loop, &resolver->poll, resolver->datagrams);
    uv_poll_start(&resolver->poll, UV_READABLE, on_datagrams);
    int stream = bind_port(address, SOCK_STREAM, err);
    return stream >= 0 && listener_start_on(&resolver->listener, loop, stream, err);
}
