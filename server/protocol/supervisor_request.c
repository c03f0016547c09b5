#include "server/protocol/supervisor_request.h"

#include "common/descriptor.h"

#include <poll.h>
#include <sys/socket.h>

/* The supervisor and its worker are always of one build, so this can be sent as it is. */
struct answer {
    bool failed;
    struct error why;
};

struct supervisor_link {
    int socket;
    uv_poll_t poll;
    void (*done)(void *owner, int fd, const struct error *err);
    void *owner;
};

bool supervisor_request_take(int socket, enum supervisor_request *request)
{
    uint8_t byte = 0;
    bool taken = TEMP_FAILURE_RETRY(recv(socket, &byte, 1, 0)) == 1;
    *request = byte;
    return taken;
}

void supervisor_request_answer(int socket, int fd, const struct error *failure)
{
    struct answer answer = {failure};
    if (failure)
        error_set(&answer.why, failure->code, "%s", failure->message);
    /* A worker that reads no answers must not hold up its supervisor. */
    descriptor_send(socket, &answer, sizeof(answer), fd, MSG_DONTWAIT);
}

static void on_answer(uv_poll_t *poll, int status, int events)
{
    struct supervisor_link *supervisor = poll->data;
    struct answer answer;
    int fd;
    if (descriptor_receive(supervisor->socket, &answer, sizeof(answer), &fd) != sizeof(answer))
        answer = (struct answer){true, {ERROR_GUEST_FAILED, SUPERVISOR_DIED}};
    uv_poll_stop(poll);
    supervisor->done(supervisor->owner, fd, answer.failed ? &answer.why : NULL);
}

struct supervisor_link *supervisor_link_new(uv_loop_t *loop, int socket)
{
    struct supervisor_link *supervisor = NEW(struct supervisor_link);
    *supervisor = (struct supervisor_link){socket, .poll.data = supervisor};
    uv_poll_init(loop, &supervisor->poll, socket);
    return supervisor;
}

bool supervisor_link_is_closed(const struct supervisor_link *supervisor)
{
    struct pollfd socket = {.fd = supervisor->socket};
    return poll(&socket, 1, 0) == 1 && (socket.revents & POLLHUP);
}

void supervisor_request_send(struct supervisor_link *supervisor, enum supervisor_request request,
                             void (*done)(void *owner, int fd, const struct error *err),
                             void *owner)
{
    supervisor->done = done;
    supervisor->owner = owner;
    /* If this fails, so does reading the answer. */
    send(supervisor->socket, &(uint8_t){request}, 1, MSG_NOSIGNAL);
    uv_poll_start(&supervisor->poll, UV_READABLE, on_answer);
}
