/* cdp_read(): reads the main frame, and then each frame that a script has reported.
 * docs/accessibility.md gives the method. */
#include "common/clock.h"
#include "common/crypto.h"
#include "common/json.h"
#include "server/worker/cdp/refs.h"
#include "server/worker/cdp/scan.h"
#include "server/worker/cdp/tab.h"

#include <inttypes.h>

/* A PDF's viewer starts after its page has loaded, and no event says when it is ready. */
#define LOADING_MS 5000
#define LOADING_RETRY_MS 200

#define RECORDED_ITEMS_MAX 5000
/* Of a name or a value, where a whole paragraph is wanted. */
#define LONG_TEXT_MAX 16384
/* The most that one UTF-16 unit takes in UTF-8. */
#define UNIT_BYTES_MAX 3

static void finish(struct cdp_call *call)
{
    struct scan *scan = call->state;
    const struct cdp_tab *tab = cdp_tab_find(call->cdp, scan->tab);
    /* Chromium's error page is empty only while its sign-in prompt is open. */
    if (tab && tab->unreachable && !tab->loading && scan->reading <= CDP_READ_PAGE &&
        json_array_size(scan->outline.items) == 0) {
        cdp_call_fail(call, ERROR(ERROR_WRONG_STATE,
                                  "the browser asks for a user name and a password; type them with "
                                  "Tab between and Enter after, or press Escape"));
        return;
    }
    scan->outline.truncated |= scan->loading;
    outline_cover(&scan->outline, rect_from_json(json_object_get(scan->options, "window")));
    outline_add(&scan->outline, scan->options);
    if (scan->reading == CDP_READ_MATCHES)
        outline_rank(&scan->outline, (size_t)json_get_integer(scan->shared, "max_items", 0));
    json_t *result = tab ? cdp_tab_describe(tab) : json_object();
    json_object_update_new(result, json_pack("{sO sb}", "items", scan->outline.items, "truncated",
                                             scan->outline.truncated));
    cdp_call_finish(call, result);
}

/* The call */

static void forget_frames(struct scan *scan)
{
    for (size_t i = 0; i < scan->count; i++) {
        json_decref(scan->frames[i].request);
        json_decref(scan->frames[i].path);
        json_decref(scan->frames[i].after);
    }
    scan->count = scan->current = 0;
    json_decref(STEAL(scan->options));
}

static bool may_start_again(const struct scan *scan)
{
    return !scan->for_record && clock_monotonic_ms() - scan->started_ms < LOADING_MS;
}

static void start_again(struct cdp_call *call)
{
    struct scan *scan = call->state;
    scan_release_objects(call);
    forget_frames(scan);
    json_array_clear(scan->unresolved);
    json_array_clear(scan->outline.items);
    scan->outline.size = 0;
    scan->outline.truncated = scan->loading = false;
    cdp_call_start(call, LOADING_RETRY_MS);
}

void scan_next_frame(struct cdp_call *call)
{
    struct scan *scan = call->state;
    scan_release_objects(call);
    if (++scan->current == scan->count) {
        (scan->loading && may_start_again(scan) ? start_again : finish)(call);
        return;
    }
    scan_child_frame(call);
}

static void on_measured(struct cdp_call *call, json_t *result)
{
    struct scan *scan = call->state;
    struct cdp_target *target = &scan->target;
    struct error err;
    if (target->ref &&
        !(cdp_target_find(call, target, &err) && cdp_target_enter(call, target, &err))) {
        cdp_call_fail(call, &err);
        return;
    }
    scan->frames[scan->count++] = (struct frame_entry){
        .request = scan_request_new(
            scan, json_pack("{sO* so*}", "window", json_object_get(result, "value"), "target",
                            target->ref ? cdp_target_for_script(target) : NULL)),
        .path = target->ref ? json_incref(json_object_get(target->document, "frames"))
                            : json_pack("[s]", call->frame.id),
    };
    scan_frame(call);
}

static void measure(struct cdp_call *call, json_t *unused)
{
    struct scan *scan = call->state;
    const struct cdp_tab *tab = cdp_tab_find(call->cdp, call->frame.id);
    cdp_id_copy(scan->tab, call->frame.id);
    if (scan->for_record && (!tab || cdp_tab_is_blocked(tab)))
        cdp_call_fail(call, ERROR(ERROR_WRONG_STATE, "the page cannot answer now"));
    else if (cdp_tabs_printing(call->cdp))
        cdp_call_fail(call, ERROR(ERROR_WRONG_STATE, "the print dialog is open; answer it from a "
                                                     "screenshot, or press Escape"));
    else
        cdp_frame_measure(call, on_measured);
}

static void on_timeout(struct cdp_call *call)
{
    struct scan *scan = call->state;
    scan->outline.truncated = true;
    if (scan->current > 0)
        finish(call);
    else
        cdp_call_fail(call, ERROR(ERROR_TIMEOUT, "the page is too busy to answer"));
}

/* An error most likely means that the tab navigated, so start again on the new page. */
static void on_error(struct cdp_call *call, const struct error *err)
{
    const struct scan *scan = call->state;
    struct error stale;
    if (scan->target.document && !refs_stale(&stale, scan->target.ref, "page"))
        cdp_call_fail(call, &stale);
    else if (may_start_again(scan))
        start_again(call);
    else
        cdp_call_fail(call, err);
}

static void clean_up(struct cdp_call *call)
{
    struct scan *scan = call->state;
    cdp_cancel(scan->dropdown);
    scan_release_objects(call);
    forget_frames(scan);
    json_decref(scan->outline.items);
    json_decref(scan->unresolved);
    json_decref(scan->shared);
    cdp_target_free(&scan->target);
}

static void set_limits(struct scan *scan, size_t most)
{
    bool text = scan->reading == CDP_READ_TEXT, matches = scan->reading == CDP_READ_MATCHES;
    size_t max_text = text                                                 ? most
                      : scan->reading == CDP_READ_PAGE || scan->for_record ? LONG_TEXT_MAX
                                                                           : OUTLINE_TEXT_MAX;
    scan->outline.max_text = text ? UNIT_BYTES_MAX * max_text : max_text;
    scan->outline.max_items = text      ? SCAN_FRAMES_MAX * SCAN_FRAMES_MAX
                              : matches ? SCAN_FRAMES_MAX * most
                                        : most;
    json_object_update_new(scan->shared,
                           json_pack("{sI sI si sb}", "max_text", (json_int_t)max_text, "max_items",
                                     (json_int_t)most, "max_frames", SCAN_FRAMES_MAX, "for_record",
                                     scan->for_record));
}

struct cdp_call *cdp_read(struct cdp *cdp, enum cdp_reading reading, json_t *options, size_t most,
                          cdp_done_fn *done, void *owner)
{
    static const struct cdp_call_kind KIND = {.begin = measure,
                                              .in_showing_tab = true,
                                              .on_timeout = on_timeout,
                                              .clean_up = clean_up,
                                              .state_size = sizeof(struct scan),
                                              .on_error = on_error};
    struct cdp_call *call = cdp_call_new(cdp, &KIND, CDP_CALL_TIMEOUT_MS, done, owner);
    struct scan *scan = call->state;
    scan->reading = reading;
    scan->shared = options ? json_copy(options) : json_object();
    scan->target.ref = json_copy_string(options, "ref");
    scan->outline = (struct outline){.items = json_array(), .unplaced = reading != CDP_READ_VIEW};
    set_limits(scan, most);
    scan->unresolved = json_array();
    scan->started_ms = clock_monotonic_ms();
    uint64_t unique;
    crypto_random(&unique, sizeof(unique));
    snprintf(scan->group, sizeof(scan->group), "deskbox-%" PRIx64, unique);
    return call;
}

struct cdp_call *cdp_text_in_view(struct cdp *cdp, cdp_done_fn *done, void *owner)
{
    struct cdp_call *call = cdp_read(cdp, CDP_READ_VIEW, NULL, RECORDED_ITEMS_MAX, done, owner);
    struct scan *scan = call->state;
    scan->for_record = true;
    set_limits(scan, RECORDED_ITEMS_MAX);
    return call;
}
