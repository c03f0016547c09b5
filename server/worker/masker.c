#include "server/worker/masker.h"

#include "server/worker/egress/proxy.h"

#include <string.h>

#define HOLD_MS 1000
#define TERMINAL_HOLD_MS 30
/* What is held back is a multiple of this, so that it does not tell a value's length. */
#define HOLD_UNIT 256

static void masker_release(struct masker *masker, size_t size)
{
    if (size == 0)
        return;
    timer_stop(&masker->timer);
    masker->on_output(masker->owner, masker->held.data, size);
    buffer_consume(&masker->held, size);
}

void masker_flush(struct masker *masker)
{
    masker_release(masker, masker->held.length);
}

/* While a slow reader keeps the guest waiting, the rest of the line cannot come. */
static void on_timer(void *owner)
{
    struct masker *masker = owner;
    if (call_client_congested(masker->call))
        timer_start(&masker->timer, masker->hold_ms);
    else
        masker_flush(masker);
}

void masker_init(struct masker *masker, struct call *call, masker_output *on_output, void *owner)
{
    *masker = (struct masker){call, on_output, owner, HOLD_MS};
    timer_init(&masker->timer, call->worker->loop, on_timer, masker);
}

void masker_set_terminal(struct masker *masker)
{
    masker->hold_ms = TERMINAL_HOLD_MS;
}

void masker_free(struct masker *masker)
{
    if (masker->call)
        timer_free(&masker->timer);
    buffer_free(&masker->recent);
    buffer_free(&masker->held);
}

static void masker_mask_held(struct masker *masker)
{
    struct buffer *recent = &masker->recent, *held = &masker->held;
    AUTO_BUFFER struct buffer masked = {0};
    if (!proxy_scrub(masker->call->worker->proxy, &masked, recent->data, recent->length))
        return;
    masker->call->masked = true;
    size_t start = recent->length - held->length;
    for (size_t i = start; i < recent->length; i++)
        if (masked.data[i] != recent->data[i])
            held->data[i - start] = masked.data[i];
}

void masker_write(struct masker *masker, const uint8_t *data, size_t size)
{
    struct buffer *recent = &masker->recent, *held = &masker->held;
    bool spans_lines;
    size_t longest = proxy_longest_secret(masker->call->worker->proxy, &spans_lines);
    if (longest == 0) {
        masker_flush(masker);
        buffer_clear(recent);
        masker->on_output(masker->owner, data, size);
        return;
    }
    buffer_append(recent, data, size);
    buffer_append(held, data, size);
    masker_mask_held(masker);

    size_t reach = (longest / HOLD_UNIT + 1) * HOLD_UNIT;
    size_t kept = MIN(held->length, reach);
    const uint8_t *end = held->data + held->length;
    const uint8_t *line_break = spans_lines ? NULL : memrchr(end - kept, '\n', kept);
    masker_release(masker, held->length - (line_break ? (size_t)(end - line_break - 1) : kept));
    buffer_consume(recent, recent->length - MIN(recent->length, reach));
    if (held->length > 0 && !timer_running(&masker->timer))
        timer_start(&masker->timer, masker->hold_ms);
}
