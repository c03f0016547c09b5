#include "guest-desktop/agent/waiters.h"

struct waiter {
    struct waiters *waiters;
    struct stream *stream;
    TAILQ_ENTRY(waiter) in_waiters;
};

static struct stream *waiter_leave(struct waiter *waiter)
{
    struct stream *stream = waiter->stream;
    TAILQ_REMOVE(waiter->waiters, waiter, in_waiters);
    free(waiter);
    return stream;
}

static void on_close(void *owner, json_t *result, const struct error *err)
{
    waiter_leave(owner);
}

void waiters_add(struct waiters *waiters, struct stream *stream)
{
    static const struct stream_ops OPS = {.on_close = on_close};
    struct waiter *waiter = NEW(struct waiter);
    *waiter = (struct waiter){.waiters = waiters, .stream = stream};
    TAILQ_INSERT_TAIL(waiters, waiter, in_waiters);
    stream_accept(stream, &OPS, waiter);
}

void waiters_close(struct waiters *waiters, json_t *result)
{
    struct waiter *waiter;
    TAILQ_FOREACH_SAFE(waiter, waiters, in_waiters)
        stream_close(waiter_leave(waiter), json_incref(result));
    json_decref(result);
}

void waiters_fail(struct waiters *waiters, const struct error *err)
{
    struct waiter *waiter;
    TAILQ_FOREACH_SAFE(waiter, waiters, in_waiters)
        stream_fail(waiter_leave(waiter), err);
}
