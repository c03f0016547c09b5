#include "server/worker/transcript.h"

#include "server/worker/control.h"
#include "server/worker/events.h"

#define RUN_MS 200
#define RUN_SIZE (32 * KIB)

static bool record(struct call *call, const char *type, const void *data, size_t size,
                   struct error *err)
{
    return events_record(
        call->worker->events, type, call->actor,
        json_pack("{sI so}", "call", (json_int_t)call->seq, "text", json_lossy(data, size)), err);
}

static void record_run(void *owner)
{
    struct transcript *transcript = owner;
    struct call *call = transcript->call;
    bool hidden = call->private || (call->by_person && control_private(call->worker->control));
    struct error err;
    if (transcript->run.length && !hidden)
        record(call, "pty.output", transcript->run.data, transcript->run.length, &err);
    buffer_clear(&transcript->run);
}

void transcript_init(struct transcript *transcript, struct call *call)
{
    *transcript = (struct transcript){.call = call};
    timer_init(&transcript->timer, call->worker->loop, record_run, transcript);
}

void transcript_add(struct transcript *transcript, const uint8_t *data, size_t size)
{
    if (transcript->run.length == 0)
        timer_start(&transcript->timer, RUN_MS);
    buffer_append(&transcript->run, data, size);
    if (transcript->run.length >= RUN_SIZE)
        record_run(transcript);
}

void transcript_close(struct transcript *transcript)
{
    if (!transcript->call)
        return;
    record_run(transcript);
    timer_free(&transcript->timer);
    buffer_free(&transcript->run);
}

bool transcript_add_keys(struct transcript *transcript, const uint8_t *data, size_t size,
                         struct error *err)
{
    return record(transcript->call, "pty.input", data, size, err);
}
