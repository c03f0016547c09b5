#include "server/session/errand.h"

#include "common/descriptor.h"

#include <sys/socket.h>

/* Both ends are the same program. */
struct answer {
    bool failed;
    struct error why;
};

struct errands {
    int socket;
    uv_poll_t poll;
    void (*done)(void *owner, int fd, const struct error *err);
    void *owner;
};

bool errand_take(int socket, enum errand *errand)
{
    uint8_t byte = 0;
    bool taken = TEMP_FAILURE_RETRY(recv(socket, &byte, 1, 0)) == 1;
    *errand = byte;
    return taken;
}

void errand_answer(int socket, int fd, const struct error *failure)
{
    struct answer answer = {failure};
    if (failure)
        error_set(&answer.why, failure->code, "%s", failure->message);
    /* A worker that reads no answers must not hold up its keeper. */
    descriptor_send(socket, &answer, sizeof(answer), fd, MSG_DONTWAIT);
}

static void on_answer(uv_poll_t *poll, int status, int events)
{
    struct errands *errands = poll->data;
    struct answer answer;
    int fd;
    if (descriptor_receive(errands->socket, &answer, sizeof(answer), &fd) != sizeof(answer))
        answer = (struct answer){true, {ERROR_GUEST_FAILED, "its keeper process died"}};
    uv_poll_stop(poll);
    errands->done(errands->owner, fd, answer.failed ? &answer.why : NULL);
}

struct errands *errands_new(uv_loop_t *loop, int socket)
{
    struct errands *errands = NEW(struct errands);
    *errands = (struct errands){socket, .poll.data = errands};
    uv_poll_init(loop, &errands->poll, socket);
    return errands;
}

void errand_send(struct errands *errands, enum errand errand,
                 void (*done)(void *owner, int fd, const struct error *err), void *owner)
{
    errands->done = done;
    errands->owner = owner;
    /* If this fails, so does reading the answer. */
    send(errands->socket, &(uint8_t){errand}, 1, MSG_NOSIGNAL);
    uv_poll_start(&errands->poll, UV_READABLE, on_answer);
}
