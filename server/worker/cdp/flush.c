/* cdp_flush(): runs a script in the page that is showing, queued behind the input sent to it. */
#include "common/json.h"
#include "common/text.h"
#include "server/worker/cdp/script.h"
#include "server/worker/cdp/tab.h"

#include <inttypes.h>

#define WAIT_MAX_MS 2000

struct flush {
    int64_t action_age_ms;
    int pause_ms;
};

static bool finish_if_blocked(struct cdp_call *call)
{
    const struct cdp_tab *tab = cdp_tab_find(call->cdp, call->frame.id);
    if (tab && !cdp_tab_is_blocked(tab))
        return false;
    bool buttons_only = tab && tab->dialog && !text_equal(tab->dialog_kind, "prompt");
    cdp_call_finish(call, json_pack("{sb}", "buttons_only", buttons_only));
    return true;
}

static void on_tabs_changed(struct cdp_call *call, json_t *unused)
{
    finish_if_blocked(call);
}

static json_int_t wait_of(const json_t *value, const char *name)
{
    return MIN(MAX(json_get_integer(value, name, 0), 0), WAIT_MAX_MS);
}

static void on_answer(struct cdp_call *call, json_t *result)
{
    const json_t *value = json_object_get(result, "value");
    cdp_call_finish(call,
                    json_pack("{sb sI sI}", "focused", json_get_boolean(value, "focused", false),
                              "wait_ms", wait_of(value, "wait_ms"), "after_action_ms",
                              wait_of(value, "after_action_ms")));
}

static void on_showing(struct cdp_call *call, json_t *unused)
{
    const struct flush *flush = call->state;
    if (finish_if_blocked(call))
        return;
    json_auto_t *function = script_source(SCRIPT_FLUSH);
    AUTO_FREE char *script = xasprintf("(%s)(%" PRId64 ", %d)", json_string_value(function),
                                       flush->action_age_ms, flush->pause_ms);
    call->on_tabs_changed = on_tabs_changed;
    cdp_call_evaluate(call, script, true, on_answer);
}

struct cdp_call *cdp_flush(struct cdp *cdp, int64_t action_age_ms, int pause_ms, cdp_done_fn *done,
                           void *owner)
{
    static const struct cdp_call_kind KIND = {
        .begin = on_showing, .in_showing_tab = true, .state_size = sizeof(struct flush)};
    struct cdp_call *call = cdp_call_new(cdp, &KIND, CDP_CALL_TIMEOUT_MS, done, owner);
    *(struct flush *)call->state = (struct flush){action_age_ms, pause_ms};
    return call;
}
