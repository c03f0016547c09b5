/* cdp_accessibility(): runs scripts/outline.js in the main frame and then in each frame in view,
 * and does for it what no script can: finds closed shadow trees, measures frames, and reads an open
 * list or a PDF. docs/accessibility.md gives the method. */
#include "common/clock.h"
#include "common/crypto.h"
#include "common/json.h"
#include "common/text.h"
#include "server/worker/cdp/dropdown.h"
#include "server/worker/cdp/outline.h"
#include "server/worker/cdp/script.h"
#include "server/worker/cdp/tab.h"

#include <inttypes.h>

#define FRAMES_MAX 32
/* Closed shadow trees in one frame, and how deeply they may be nested. */
#define ROOTS_MAX 1024
#define ROOT_DEPTH_MAX 8
/* A PDF's viewer starts after its page has loaded, and no event says when it is ready. */
#define LOADING_MS 5000
#define LOADING_RETRY_MS 200
/* How much of a script's exception is quoted in the error. */
#define REASON_MAX 100

/* The members of the script's answer. */
enum {
    ANSWER_REPORT,
    ANSWER_NEW_NODE,
    ANSWER_FRAMES,
    ANSWER_HOSTS
};

#define RECORDED_ITEMS_MAX 5000
#define RECORDED_TEXT_MAX 16384

struct frame_entry {
    struct cdp_frame parent;
    char id[CDP_ID_SIZE];
    json_int_t element;
    bool pdf;
    json_t *request; /* the script's first argument */
};

struct scan {
    bool for_record; /* for the replay: read the page as it is, without waiting */
    struct outline outline;
    char group[32]; /* names the objects that Chromium holds for this call */
    struct frame_entry frames[FRAMES_MAX];
    size_t count, current;
    int64_t started_ms;
    bool loading;

    /* Of the current frame. */
    json_int_t world, newest_node;
    json_t *arguments;  /* the request, and then each closed shadow root */
    json_t *unresolved; /* node ids of the roots not yet in `arguments` */
    unsigned root_depth;

    struct cdp_call *dropdown;
    json_t *options; /* its result, which covers every frame */
};

/* No API gives a page's position on the screen. It can be worked out because Chromium's bars are
 * all above the page, and the window's border is as wide below as at the sides. */
static const char WINDOW_SCRIPT[] =
    "(() => {"
    "  const zoom = devicePixelRatio, width = innerWidth * zoom, height = innerHeight * zoom;"
    "  const border = Math.max(0, Math.min(16, Math.floor((outerWidth - width) / 2)));"
    "  return {width, height, x: screenX + border, y: screenY + outerHeight - height - border};"
    "})()";

static void next_frame(struct cdp_call *call);
static void run_script(struct cdp_call *call);

/* An error in a child frame is ignored: it may vanish at any moment, and the rest is useful. */
static void ask(struct cdp_call *call, const char *method, json_t *params, cdp_step_fn *next)
{
    const struct scan *scan = call->state;
    (scan->current ? cdp_call_try : cdp_call_ask)(call, call->frame.session, method, params, next);
}

static void release_objects(struct cdp_call *call)
{
    struct scan *scan = call->state;
    if (!scan->arguments)
        return;
    json_decref(STEAL(scan->arguments));
    cdp_pipe_tell(call->cdp->pipe, call->frame.session, "Runtime.releaseObjectGroup",
                  json_pack("{ss}", "objectGroup", scan->group));
}

static void finish(struct cdp_call *call)
{
    struct scan *scan = call->state;
    const struct cdp_tab *tab = cdp_tab_find(call->cdp, call->frame.id);
    /* Chromium's error page is empty only while its sign-in prompt is open. */
    if (tab && tab->unreachable && !tab->loading && json_array_size(scan->outline.items) == 0) {
        cdp_call_fail(call, ERROR(ERROR_WRONG_STATE,
                                  "the browser asks for a user name and a password; type them with "
                                  "Tab between and Enter after, or press Escape"));
        return;
    }
    scan->outline.truncated |= scan->loading;
    outline_cover(&scan->outline, rect_from_json(json_object_get(scan->options, "window")));
    outline_add(&scan->outline, scan->options);
    cdp_call_finish(call, json_pack("{sO sb ss*}", "items", scan->outline.items, "truncated",
                                    scan->outline.truncated, "url",
                                    tab && scan->for_record ? tab->url : NULL));
}

/* The value of a member of an array that Chromium has serialised deeply. */
static json_t *member(const json_t *array, size_t index)
{
    return json_object_get(json_array_get(array, index), "value");
}

/* An open list */

static void on_dropdown(void *owner, json_t *result, const struct error *err)
{
    struct cdp_call *call = owner;
    struct scan *scan = call->state;
    scan->dropdown = NULL;
    if (err) {
        cdp_call_fail(call, err);
        return;
    }
    scan->options = json_incref(result);
    next_frame(call);
}

/* Closed shadow trees */

static void resolve_roots(struct cdp_call *call);

static void on_root(struct cdp_call *call, json_t *result)
{
    struct scan *scan = call->state;
    const char *object = json_get_string(json_object_get(result, "object"), "objectId", NULL);
    if (object)
        json_array_append_new(scan->arguments, json_pack("{ss}", "objectId", object));
    resolve_roots(call);
}

static void resolve_roots(struct cdp_call *call)
{
    struct scan *scan = call->state;
    size_t count = json_array_size(scan->unresolved);
    if (count == 0) {
        run_script(call);
        return;
    }
    json_t *params =
        json_pack("{sO sI ss}", "backendNodeId", json_array_get(scan->unresolved, count - 1),
                  "executionContextId", scan->world, "objectGroup", scan->group);
    json_array_remove(scan->unresolved, count - 1);
    cdp_call_try(call, call->frame.session, "DOM.resolveNode", params, on_root);
}

/* Queues the closed shadow roots of `hosts`. If there are any, the script must run again. */
static bool note_roots(struct scan *scan, const json_t *hosts)
{
    for (size_t i = 0; i < json_array_size(hosts); i++) {
        const json_t *root =
            json_object_get(json_object_get(member(hosts, i), "shadowRoot"), "value");
        json_int_t id = json_get_integer(root, "backendNodeId", 0);
        if (id == 0)
            continue;
        if (scan->root_depth == ROOT_DEPTH_MAX ||
            json_array_size(scan->arguments) + json_array_size(scan->unresolved) > ROOTS_MAX)
            scan->outline.truncated = true;
        else
            json_array_append_new(scan->unresolved, json_integer(id));
    }
    scan->root_depth++;
    return json_array_size(scan->unresolved) > 0;
}

/* A frame's document */

static json_t *request_new(const struct scan *scan, const char *key, json_t *value)
{
    return json_pack("{sO* sI sI si}", key, value, "max_text", (json_int_t)scan->outline.max_text,
                     "max_items", (json_int_t)scan->outline.max_items, "max_frames", FRAMES_MAX);
}

static void note_frames(struct cdp_call *call, const json_t *frames, const json_t *elements)
{
    struct scan *scan = call->state;
    for (size_t i = 0; i < json_array_size(frames); i++) {
        const json_t *frame = json_array_get(frames, i), *element = member(elements, i);
        struct frame_entry entry = {
            .parent = call->frame,
            .element = json_get_integer(element, "backendNodeId", 0),
            .pdf = json_get_boolean(frame, "pdf", false),
        };
        if (!entry.pdf && !cdp_id_copy(entry.id, json_get_string(element, "frameId", NULL)))
            continue;
        if (scan->count == FRAMES_MAX) {
            scan->outline.truncated = true;
            return;
        }
        entry.request = request_new(scan, "view", json_object_get(frame, "view"));
        scan->frames[scan->count++] = entry;
    }
}

static void on_answer(struct cdp_call *call, json_t *result)
{
    struct scan *scan = call->state;
    const json_t *answer = json_object_get(
        json_object_get(json_object_get(result, "result"), "deepSerializedValue"), "value");
    if (scan->root_depth == 0)
        scan->newest_node = json_get_integer(member(answer, ANSWER_NEW_NODE), "backendNodeId", 0);
    if (note_roots(scan, member(answer, ANSWER_HOSTS))) {
        resolve_roots(call);
        return;
    }

    json_auto_t *report = outline_parse_report(member(answer, ANSWER_REPORT));
    if (!report && scan->current == 0) {
        const char *why = json_get_string(json_object_get(result, "result"), "description", "");
        cdp_call_fail(call, ERROR(ERROR_WRONG_STATE, "the page cannot be examined (%.*s)",
                                  (int)MIN(strcspn(why, "\n"), REASON_MAX), why));
        return;
    }
    const json_t *view = json_object_get(scan->frames[scan->current].request, "view");
    scan->loading |= report ? json_get_boolean(report, "loading", false)
                            : json_get_boolean(view, "viewer", false);
    scan->outline.truncated |= result && !report;
    outline_add(&scan->outline, report);
    note_frames(call, json_object_get(report, "frames"), member(answer, ANSWER_FRAMES));

    json_t *select = json_object_get(report, "dropdown");
    if (select && !scan->options)
        scan->dropdown = cdp_dropdown(call->cdp, &call->frame, scan->world, select,
                                      scan->newest_node, on_dropdown, call);
    else
        next_frame(call);
}

/* Deep serialisation gives each node's id, frame and shadow root in a single reply. */
static void run_script(struct cdp_call *call)
{
    const struct scan *scan = call->state;
    ask(call, "Runtime.callFunctionOn",
        json_pack("{so sI sO ss sb s{ss s{si}}}", "functionDeclaration", script_outline(),
                  "executionContextId", scan->world, "arguments", scan->arguments, "objectGroup",
                  scan->group, "silent", true, "serializationOptions", "serialization", "deep",
                  "additionalParameters", "maxNodeDepth", 0),
        on_answer);
}

static void start_arguments(struct scan *scan)
{
    scan->arguments = json_pack("[{sO}]", "value", scan->frames[scan->current].request);
}

static void on_world(struct cdp_call *call, json_t *result)
{
    struct scan *scan = call->state;
    scan->world = json_get_integer(result, "executionContextId", 0);
    scan->root_depth = 0;
    start_arguments(scan);
    run_script(call);
}

static void scan_frame(struct cdp_call *call, json_t *unused)
{
    const struct scan *scan = call->state;
    const struct frame_entry *entry = &scan->frames[scan->current];
    json_object_set_new(entry->request, "separate",
                        json_boolean(!text_equal(call->frame.session, entry->parent.session)));
    ask(call, "Page.createIsolatedWorld",
        json_pack("{ss ss}", "frameId", call->frame.id, "worldName", "deskbox"), on_world);
}

static void on_box(struct cdp_call *call, json_t *result)
{
    const struct scan *scan = call->state;
    const struct frame_entry *entry = &scan->frames[scan->current];
    json_t *quad = json_object_get(json_object_get(result, "model"), "content");
    if (quad) {
        json_object_set(entry->request, "quad", quad);
        cdp_call_enter(call, entry->id, scan_frame);
    } else {
        next_frame(call);
    }
}

/* A PDF. Its script runs in the viewer's main world, which no web page controls. */

static void on_pdf_text(struct cdp_call *call, json_t *result)
{
    struct scan *scan = call->state;
    json_auto_t *report =
        outline_parse_report(json_object_get(json_object_get(result, "result"), "value"));
    scan->loading |= json_get_boolean(report, "loading", false);
    scan->outline.truncated |= !report;
    outline_add(&scan->outline, report);
    next_frame(call);
}

static void on_pdf_plugin(struct cdp_call *call, json_t *result)
{
    const struct scan *scan = call->state;
    const char *plugin = json_get_string(json_object_get(result, "object"), "objectId", "");
    ask(call, "Runtime.callFunctionOn",
        json_pack("{so ss sO sb sb}", "functionDeclaration", script_pdf(), "objectId", plugin,
                  "arguments", scan->arguments, "awaitPromise", true, "silent", true),
        on_pdf_text);
}

/* The call */

static void forget_frames(struct scan *scan)
{
    for (size_t i = 0; i < scan->count; i++)
        json_decref(scan->frames[i].request);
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
    release_objects(call);
    forget_frames(scan);
    json_array_clear(scan->unresolved);
    json_array_clear(scan->outline.items);
    scan->outline.truncated = scan->loading = false;
    cdp_call_start(call, LOADING_RETRY_MS);
}

static void next_frame(struct cdp_call *call)
{
    struct scan *scan = call->state;
    release_objects(call);
    if (++scan->current == scan->count) {
        (scan->loading && may_start_again(scan) ? start_again : finish)(call);
        return;
    }
    const struct frame_entry *entry = &scan->frames[scan->current];
    json_t *params = json_pack("{sI}", "backendNodeId", entry->element);
    call->frame = entry->parent;
    if (entry->pdf) {
        start_arguments(scan);
        json_object_set_new(params, "objectGroup", json_string(scan->group));
        ask(call, "DOM.resolveNode", params, on_pdf_plugin);
    } else {
        ask(call, "DOM.getBoxModel", params, on_box);
    }
}

static void on_measured(struct cdp_call *call, json_t *result)
{
    struct scan *scan = call->state;
    scan->frames[scan->count++].request =
        request_new(scan, "window", json_object_get(result, "value"));
    scan_frame(call, NULL);
}

static void measure(struct cdp_call *call, json_t *unused)
{
    const struct scan *scan = call->state;
    const struct cdp_tab *tab = cdp_tab_find(call->cdp, call->frame.id);
    if (scan->for_record && (!tab || cdp_tab_is_blocked(tab)))
        cdp_call_fail(call, ERROR(ERROR_WRONG_STATE, "the page cannot answer now"));
    else if (cdp_tabs_printing(call->cdp))
        cdp_call_fail(call, ERROR(ERROR_WRONG_STATE, "the print dialog is open; answer it from a "
                                                     "screenshot, or press Escape"));
    else
        cdp_call_evaluate(call, WINDOW_SCRIPT, true, on_measured);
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
    if (may_start_again(call->state))
        start_again(call);
    else
        cdp_call_fail(call, err);
}

static void clean_up(struct cdp_call *call)
{
    struct scan *scan = call->state;
    cdp_cancel(scan->dropdown);
    release_objects(call);
    forget_frames(scan);
    json_decref(scan->outline.items);
    json_decref(scan->unresolved);
}

struct cdp_call *cdp_accessibility(struct cdp *cdp, size_t max_items, cdp_done_fn *done,
                                   void *owner)
{
    static const struct cdp_call_kind KIND = {.begin = measure,
                                              .in_showing_tab = true,
                                              .on_timeout = on_timeout,
                                              .clean_up = clean_up,
                                              .state_size = sizeof(struct scan),
                                              .on_error = on_error};
    struct cdp_call *call = cdp_call_new(cdp, &KIND, CDP_CALL_TIMEOUT_MS, done, owner);
    struct scan *scan = call->state;
    scan->outline = (struct outline){
        .items = json_array(), .max_items = max_items, .max_text = OUTLINE_TEXT_MAX};
    scan->unresolved = json_array();
    scan->started_ms = clock_monotonic_ms();
    uint64_t unique;
    crypto_random(&unique, sizeof(unique));
    snprintf(scan->group, sizeof(scan->group), "deskbox-%" PRIx64, unique);
    return call;
}

struct cdp_call *cdp_text_in_view(struct cdp *cdp, cdp_done_fn *done, void *owner)
{
    struct cdp_call *call = cdp_accessibility(cdp, RECORDED_ITEMS_MAX, done, owner);
    struct scan *scan = call->state;
    scan->outline.max_text = RECORDED_TEXT_MAX;
    scan->for_record = true;
    return call;
}
