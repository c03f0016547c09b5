/* cdp_insert_text(), for the line breaks and tabs whose keys would do something else. */
#include "server/worker/cdp/call.h"
#include "server/worker/cdp/elements.h"

struct insertion {
    json_t *params;
};

static void on_inserted(struct cdp_call *call, json_t *unused)
{
    cdp_call_finish(call, json_object());
}

static void begin(struct cdp_call *call, json_t *unused)
{
    const struct insertion *insertion = call->state;
    cdp_call_ask(call, call->frame.session, "Input.insertText", json_incref(insertion->params),
                 on_inserted);
}

static void clean_up(struct cdp_call *call)
{
    const struct insertion *insertion = call->state;
    json_decref(insertion->params);
}

struct cdp_call *cdp_insert_text(struct cdp *cdp, const char *text, cdp_done_fn *done, void *owner)
{
    static const struct cdp_call_kind KIND = {.begin = begin,
                                              .in_showing_tab = true,
                                              .clean_up = clean_up,
                                              .state_size = sizeof(struct insertion)};
    struct cdp_call *call = cdp_call_new(cdp, &KIND, CDP_CALL_TIMEOUT_MS, done, owner);
    *(struct insertion *)call->state = (struct insertion){json_pack("{ss}", "text", text)};
    return call;
}
