#include "server/worker/cdp/address_bar.h"

#include "common/json.h"
#include "common/text.h"

/* Goes to HTTPS if the page is the proxy's error page for a closed port or a policy rule. It does
 * not if a person denied the request. replace() keeps the failure out of the history. */
#define UPGRADE                                                                           \
    "{const load = performance.getEntriesByType('navigation')[0];"                        \
    "const said = document.querySelector('p')?.textContent ?? '';"                        \
    "if (load?.type == 'navigate' && location.protocol == 'http:' && !location.port &&"   \
    "    (load.responseStatus == 502 && /^Cannot reach .*: (Connection refused|No route|" \
    "no answer within|it answered 50)/.test(said) ||"                                     \
    "     load.responseStatus == 403 && /:80 from the browser is denied by/.test(said)))" \
    "    location.replace('https' + location.href.slice(4))}"

static void finish(struct cdp_call *call, json_t *unused)
{
    cdp_call_finish(call, NULL);
}

static void on_history(struct cdp_call *call, json_t *result)
{
    size_t index = (size_t)json_get_integer(result, "currentIndex", 0);
    const json_t *entry = json_array_get(json_object_get(result, "entries"), index);
    if (text_equal(json_get_string(entry, "transitionType", NULL), "typed"))
        cdp_call_evaluate(call, UPGRADE, true, finish);
    else
        finish(call, NULL);
}

static void begin(struct cdp_call *call, json_t *unused)
{
    cdp_call_ask(call, call->frame.session, "Page.getNavigationHistory", NULL, on_history);
}

static void on_done(void *owner, json_t *result, const struct error *err)
{
}

void cdp_address_bar_on_load(const struct cdp_tab *tab)
{
    static const struct cdp_call_kind KIND = {.begin = begin};
    /* Chromium also marks navigations by CDP clients and by `navigate` as "typed", so skip
     * those. */
    if (!text_after(tab->url, "http://") || !TAILQ_EMPTY(&tab->cdp->clients) ||
        cdp_navigating(tab->cdp))
        return;
    const struct cdp_call *call;
    TAILQ_FOREACH(call, &tab->cdp->calls, in_cdp)
        if (call->kind == &KIND && text_equal(call->frame.id, tab->page.id))
            return;
    cdp_call_new(tab->cdp, &KIND, CDP_CALL_TIMEOUT_MS, on_done, NULL)->frame = tab->page;
}
