/* Waiting for Chromium to notice that the desktop's time zone has changed. */
#include "common/json.h"
#include "server/worker/cdp/call.h"

/* One page is enough to ask, since the browser updates all at once. A desktop starts in UTC, and
 * ICU may use an alias for the new zone, so this waits for any name but UTC. The wait is short for
 * a zone with UTC's offset, which may keep that name, and is skipped if ICU lacks the zone. */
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

static void on_answer(struct cdp_call *call, json_t *result)
{
    cdp_call_finish(call, json_object());
}

static void ask(struct cdp_call *call, json_t *result)
{
    cdp_call_evaluate(call, call->state, true, on_answer);
}

struct cdp_call *cdp_await_timezone(struct cdp *cdp, const json_t *name, uint64_t timeout_ms,
                                    cdp_done_fn *done, void *owner)
{
    static const struct cdp_call_kind KIND = {.begin = ask, .in_showing_tab = true};
    AUTO_FREE char *literal = json_dumps(name, JSON_ENCODE_ANY);
    struct cdp_call *call = cdp_call_new(cdp, &KIND, timeout_ms, done, owner);
    call->state = xasprintf("(%s)(%s)", AWAIT_ZONE, literal);
    return call;
}
