/* What Chromium's own HTTP endpoints would say, and which page is showing. */
#include "common/json.h"
#include "common/text.h"
#include "server/worker/cdp/tab.h"

static void on_version(struct cdp_call *call, json_t *result)
{
    static const char *const NAMES[][2] = {
        {"Browser", "product"},         {"Protocol-Version", "protocolVersion"},
        {"User-Agent", "userAgent"},    {"V8-Version", "jsVersion"},
        {"WebKit-Version", "revision"},
    };
    json_t *version = json_object();
    for (size_t i = 0; i < ARRAY_SIZE(NAMES); i++)
        json_object_set_new(version, NAMES[i][0], cdp_clipped(result, NAMES[i][1], CDP_TITLE_MAX));
    cdp_call_finish(call, version);
}

static void ask_version(struct cdp_call *call, json_t *unused)
{
    cdp_call_ask(call, "", "Browser.getVersion", NULL, on_version);
}

struct cdp_call *cdp_version(struct cdp *cdp, cdp_done_fn *done, void *owner)
{
    static const struct cdp_call_kind KIND = {.begin = ask_version};
    return cdp_call_new(cdp, &KIND, CDP_CALL_TIMEOUT_MS, done, owner);
}

/* The tab that is showing comes first, because single-page clients take the first entry. */
static void on_targets(struct cdp_call *call, json_t *result)
{
    const json_t *infos = json_object_get(result, "targetInfos");
    json_t *items = json_array();
    for (size_t i = 0; i < json_array_size(infos); i++) {
        const json_t *info = json_array_get(infos, i);
        char id[CDP_ID_SIZE];
        if (!cdp_id_copy(id, json_get_string(info, "targetId", NULL)) ||
            text_equal(json_get_string(info, "type", NULL), "browser_ui"))
            continue;
        json_t *item = json_pack("{ss so so so ss}", "id", id, "type",
                                 cdp_clipped(info, "type", CDP_TITLE_MAX), "title",
                                 cdp_clipped(info, "title", CDP_TITLE_MAX), "url",
                                 cdp_clipped(info, "url", CDP_URL_MAX), "description", "");
        json_array_insert_new(items, text_equal(id, call->frame.id) ? 0 : json_array_size(items),
                              item);
    }
    cdp_call_finish(call, json_pack("{so}", "items", items));
}

static void ask_targets(struct cdp_call *call, json_t *unused)
{
    cdp_call_ask(call, "", "Target.getTargets", NULL, on_targets);
}

struct cdp_call *cdp_list(struct cdp *cdp, cdp_done_fn *done, void *owner)
{
    static const struct cdp_call_kind KIND = {.begin = ask_targets, .in_showing_tab = true};
    return cdp_call_new(cdp, &KIND, CDP_CALL_TIMEOUT_MS, done, owner);
}

static void on_showing(struct cdp_call *call, json_t *unused)
{
    cdp_call_finish(call, cdp_tab_describe(cdp_tab_find(call->cdp, call->frame.id)));
}

struct cdp_call *cdp_page(struct cdp *cdp, cdp_done_fn *done, void *owner)
{
    static const struct cdp_call_kind KIND = {.begin = on_showing, .in_showing_tab = true};
    return cdp_call_new(cdp, &KIND, CDP_CALL_TIMEOUT_MS, done, owner);
}
