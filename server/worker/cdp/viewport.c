/* cdp_viewport(): finds where on the screen the page that is showing is drawn. Chromium gives the
 * window's bounds, and only the page knows its own size. A page that cannot answer is taken to
 * have the margins that its tab last had. */
#include "common/json.h"
#include "server/worker/cdp/frame.h"
#include "server/worker/cdp/tab.h"

/* For a busy page whose margins are known. */
#define PAGE_WAIT_MS 3000
#define PIXELS_MAX 65536

struct measuring {
    int x, y, width, height; /* of the window */
};

static int pixels(const json_t *object, const char *key, int least)
{
    return (int)MIN(MAX(json_get_integer(object, key, 0), least), PIXELS_MAX);
}

static void finish(struct cdp_call *call)
{
    const struct measuring *window = call->state;
    const struct cdp_tab *tab = cdp_tab_find(call->cdp, call->frame.id);
    struct cdp_margins margins = tab ? tab->margins : (struct cdp_margins){0};
    cdp_call_finish(call, json_pack("[iiii]", window->x + margins.left, window->y + margins.top,
                                    window->width - margins.left - margins.right,
                                    window->height - margins.top - margins.bottom));
}

static void on_measured(struct cdp_call *call, json_t *result)
{
    const struct measuring *window = call->state;
    const json_t *value = json_object_get(json_object_get(result, "value"), "margins");
    struct cdp_tab *tab = cdp_tab_find(call->cdp, call->frame.id);
    struct cdp_margins margins = {pixels(value, "left", 0), pixels(value, "top", 0),
                                  pixels(value, "right", 0), pixels(value, "bottom", 0)};
    if (tab && margins.left + margins.right < window->width &&
        margins.top + margins.bottom < window->height)
        tab->margins = margins;
    finish(call);
}

static void on_tabs_changed(struct cdp_call *call, json_t *unused)
{
    const struct cdp_tab *tab = cdp_tab_find(call->cdp, call->frame.id);
    if (!tab || cdp_tab_is_blocked(tab))
        finish(call);
}

static void on_window(struct cdp_call *call, json_t *result)
{
    const json_t *bounds = json_object_get(result, "bounds");
    *(struct measuring *)call->state =
        (struct measuring){pixels(bounds, "left", -PIXELS_MAX), pixels(bounds, "top", -PIXELS_MAX),
                           pixels(bounds, "width", 1), pixels(bounds, "height", 1)};
    const struct cdp_tab *tab = cdp_tab_find(call->cdp, call->frame.id);
    if (!tab || cdp_tab_is_blocked(tab)) {
        finish(call);
        return;
    }
    if (tab->margins.top > 0)
        timer_start(&call->deadline, PAGE_WAIT_MS);
    call->on_tabs_changed = on_tabs_changed;
    cdp_frame_measure(call, on_measured);
}

static void begin(struct cdp_call *call, json_t *unused)
{
    cdp_call_ask(call, "", "Browser.getWindowForTarget",
                 json_pack("{ss}", "targetId", call->frame.id), on_window);
}

static void on_error(struct cdp_call *call, const struct error *err)
{
    if (((struct measuring *)call->state)->width > 0)
        finish(call);
    else
        cdp_call_fail(call, err);
}

static void on_timeout(struct cdp_call *call)
{
    on_error(call, ERROR(ERROR_TIMEOUT, "the browser did not respond"));
}

struct cdp_call *cdp_viewport(struct cdp *cdp, cdp_done_fn *done, void *owner)
{
    static const struct cdp_call_kind KIND = {.begin = begin,
                                              .in_showing_tab = true,
                                              .on_timeout = on_timeout,
                                              .state_size = sizeof(struct measuring),
                                              .on_error = on_error};
    return cdp_call_new(cdp, &KIND, CDP_CALL_TIMEOUT_MS, done, owner);
}
