#include "server/worker/flush.h"

#include "common/clock.h"
#include "server/worker/cdp/call.h"
#include "server/worker/cdp/cdp.h"
#include "server/worker/screen/mirror.h"

#define RETRY_MS 10
/* GTK shows a button that a key has pressed for 250 ms, and only then acts on it. A file dialog
 * then presses it once more. */
#define DESKTOP_REACTION_MS 320
#define DIALOG_REACTION_MS 640
/* A page that does not answer while the whole guest is at rest is not busy, but held up by
 * something on the screen, such as the print dialog. */
#define PROBE_MS 150
#define RESTS 4

struct flush {
    struct worker *worker;
    int64_t action_began_ms;
    int pause_ms;
    void (*done)(void *owner, struct flush_result result);
    void *owner;
    struct stream *window;
    struct cdp_call *page;
    struct timer retry, next_probe;
    struct mirror_sync *probe;
    int rests; /* in a row */
};

void flush_cancel(struct flush *flush)
{
    if (!flush)
        return;
    stream_close(flush->window, NULL);
    cdp_cancel(flush->page);
    mirror_sync_cancel(flush->probe);
    timer_free(&flush->retry);
    timer_free(&flush->next_probe);
    free(flush);
}

static void flush_finish(struct flush *flush, struct flush_result result)
{
    struct flush ended = *flush;
    flush_cancel(flush);
    ended.done(ended.owner, result);
}

static void on_page(void *owner, json_t *result, const struct error *err)
{
    struct flush *flush = owner;
    flush->page = NULL;
    if (err && err->code == ERROR_TIMEOUT)
        timer_start(&flush->retry, RETRY_MS);
    else
        flush_finish(flush, (struct flush_result){json_get_boolean(result, "focused", false),
                                                  json_get_integer(result, "wait_ms", 0),
                                                  json_get_integer(result, "after_action_ms", 0),
                                                  json_get_boolean(result, "buttons_only", false)});
}

static void on_probed(void *owner, const struct error *err)
{
    struct flush *flush = owner;
    flush->probe = NULL;
    flush->rests = mirror_guest_working(flush->worker->mirror) ? 0 : flush->rests + 1;
    if (err || flush->rests == RESTS)
        flush_finish(flush, (struct flush_result){0});
    else
        timer_start(&flush->next_probe, PROBE_MS);
}

static void probe(void *owner)
{
    struct flush *flush = owner;
    if (!flush->probe)
        flush->probe = mirror_probe(flush->worker->mirror, on_probed, flush);
}

static void ask_page(struct flush *flush)
{
    flush->page = cdp_flush(flush->worker->cdp, clock_monotonic_ms() - flush->action_began_ms,
                            flush->pause_ms, on_page, flush);
    timer_start(&flush->next_probe, PROBE_MS);
}

/* The agent of an older snapshot has no such op. Its browser can still be asked. */
static void on_window(void *owner, json_t *result, const struct error *err)
{
    struct flush *flush = owner;
    flush->window = NULL;
    bool browser =
        err ? err->code == ERROR_UNSUPPORTED : json_get_boolean(result, "browser", false);
    if (err ? err->code == ERROR_CANCELLED : !json_get_boolean(result, "read", true))
        timer_start(&flush->retry, RETRY_MS);
    else if (browser && flush->worker->cdp)
        ask_page(flush);
    else if (json_get_boolean(result, "dialog", false))
        flush_finish(flush, (struct flush_result){.after_action_ms = DIALOG_REACTION_MS});
    else
        flush_finish(flush, (struct flush_result){.after_action_ms = DESKTOP_REACTION_MS});
}

static void ask_window(void *owner)
{
    static const struct stream_ops OPS = {.on_close = on_window};
    struct flush *flush = owner;
    flush->window =
        stream_open(flush->worker->guest, json_pack("{ss}", "op", "flush"), &OPS, flush);
}

struct flush *flush_start(struct worker *worker, int64_t action_age_ms, int pause_ms,
                          void (*done)(void *owner, struct flush_result result), void *owner)
{
    struct flush *flush = NEW(struct flush);
    *flush = (struct flush){worker, clock_monotonic_ms() - action_age_ms, pause_ms, done, owner};
    timer_init(&flush->retry, worker->loop, ask_window, flush);
    timer_init(&flush->next_probe, worker->loop, probe, flush);
    ask_window(flush);
    return flush;
}
