#include "server/worker/timings.h"

#include "common/limits.h"
#include "common/link.h"

#define BATCH_MS 1000
#define BATCH_MAX 1000

struct timings {
    struct worker *worker;
    json_t *calls;
    struct timer due;
};

void timings_flush(struct timings *timings)
{
    struct stream *event_stream = timings->worker->event_stream;
    timer_stop(&timings->due);
    if (json_array_size(timings->calls) && event_stream &&
        stream_queued(event_stream) < LIMIT_SOCKET_QUEUE)
        stream_send_json(event_stream, json_pack("{sO}", "calls", timings->calls));
    json_array_clear(timings->calls);
}

static void on_due(void *owner)
{
    timings_flush(owner);
}

struct timings *timings_new(struct worker *worker)
{
    struct timings *timings = NEW(struct timings);
    *timings = (struct timings){worker, json_array()};
    timer_init(&timings->due, worker->loop, on_due, timings);
    return timings;
}

void timings_note(struct timings *timings, const char *method, uint64_t started_ns,
                  const json_t *outcome)
{
    json_array_append_new(
        timings->calls, json_pack("[s s? I]", method,
                                  json_get_string(json_object_get(outcome, "error"), "code", NULL),
                                  (json_int_t)((uv_hrtime() - started_ns) / 1000)));
    if (json_array_size(timings->calls) >= BATCH_MAX)
        timings_flush(timings);
    else if (!timer_running(&timings->due))
        timer_start(&timings->due, BATCH_MS);
}
