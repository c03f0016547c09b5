/* Waiting for Chromium to notice that the desktop's time zone has changed. */
#include "common/json.h"
#include "server/worker/cdp/call.h"

/* It asks the page, since the browser tells all pages at once. A desktop starts in UTC, and ICU may
 * call the new zone by another name than ours, so this waits for any other. A zone that keeps the
 * same time may be called UTC too, and one that ICU lacks never comes. */
static const char AWAIT_ZONE[] =
    "async zone => {\n"
    "  const time = (timeZone, month) =>\n"
    "    new Date(Date.UTC(new Date().getFullYear(), month)).toLocaleString('en', {timeZone});\n"
    "  let differs;\n"
    "  try { differs = [0, 6].some(month => time(zone, month) !== time('UTC', month)); }\n"
    "  catch { return; }\n"
    "  for (let tries = differs ? Infinity : 50;\n"
    "       tries > 0 && Intl.DateTimeFormat().resolvedOptions().timeZone === 'UTC'; tries--)\n"
    "    await new Promise(resolve => setTimeout(resolve, 5));\n"
    "}";

struct zone {
    char *expression;
};

static void on_answer(struct cdp_call *call, json_t *result)
{
    cdp_call_finish(call, json_object());
}

static void ask(struct cdp_call *call, json_t *result)
{
    const struct zone *zone = call->state;
    cdp_call_evaluate(call, zone->expression, true, on_answer);
}

static void begin(struct cdp_call *call, json_t *result)
{
    cdp_call_find_showing(call, ask);
}

static void clean_up(struct cdp_call *call)
{
    struct zone *zone = call->state;
    free(zone->expression);
}

struct cdp_call *cdp_await_timezone(struct cdp *cdp, const json_t *name, uint64_t timeout_ms,
                                    cdp_done_fn *done, void *owner)
{
    static const struct cdp_call_kind KIND = {
        .begin = begin, .clean_up = clean_up, .state_size = sizeof(struct zone)};
    AUTO_FREE char *literal = json_dumps(name, JSON_ENCODE_ANY);
    struct cdp_call *call = cdp_call_new(cdp, &KIND, timeout_ms, done, owner);
    struct zone *zone = call->state;
    zone->expression = xasprintf("(%s)(%s)", AWAIT_ZONE, literal);
    return call;
}
