/* cdp_read(): runs a script in the main frame and then in each frame that it reports, and does for
 * it what no script can: finds closed shadow trees, measures frames, and reads an open list or a
 * PDF. docs/accessibility.md gives the method. */
#include "common/clock.h"
#include "common/crypto.h"
#include "common/json.h"
#include "common/text.h"
#include "server/worker/cdp/dropdown.h"
#include "server/worker/cdp/elements.h"
#include "server/worker/cdp/frame.h"
#include "server/worker/cdp/outline.h"
#include "server/worker/cdp/refs.h"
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

/* The members of the script's answer. */
enum {
    ANSWER_REPORT,
    ANSWER_NEW_NODE,
    ANSWER_FRAMES,
    ANSWER_HOSTS
};

#define RECORDED_ITEMS_MAX 5000
/* Of a name or a value, where a whole paragraph is wanted. */
#define LONG_TEXT_MAX 16384
/* The most that one UTF-16 unit takes in UTF-8. */
#define UNIT_BYTES_MAX 3

struct frame_entry {
    struct cdp_frame parent;
    char id[CDP_ID_SIZE];
    json_int_t element;
    bool pdf;
    json_t *request; /* the script's first argument */
    json_t *path;    /* the ids of the frames from the main one down to this */
    json_t *after;   /* the item that this frame's items follow, or NULL for the end */
};

struct scan {
    bool for_record; /* for the replay: read the page as it is, without waiting */
    enum cdp_reading reading;
    json_t *shared;           /* what the script is told in every frame */
    struct cdp_target target; /* the element to read, if its `ref` is set */
    char tab[CDP_ID_SIZE];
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

/* Steals `own`, which is what only this frame's script is told. */
static json_t *request_new(const struct scan *scan, json_t *own)
{
    json_object_update(own, scan->shared);
    return own;
}

/* `first` is where this frame's own items begin in the outline. */
static void note_frames(struct cdp_call *call, const json_t *frames, const json_t *elements,
                        size_t first)
{
    struct scan *scan = call->state;
    for (size_t i = 0; i < json_array_size(frames); i++) {
        const json_t *frame = json_array_get(frames, i), *element = member(elements, i);
        int64_t after = json_get_integer(frame, "after", -1);
        struct frame_entry entry = {
            .parent = call->frame,
            .element = json_get_integer(element, "backendNodeId", 0),
            .pdf = json_get_boolean(frame, "pdf", false),
            .after = after < 0 ? NULL : json_array_get(scan->outline.items, first + (size_t)after),
        };
        if ((after >= 0 && !entry.after) ||
            (!entry.pdf && !cdp_id_copy(entry.id, json_get_string(element, "frameId", NULL))))
            continue;
        if (scan->count == FRAMES_MAX) {
            scan->outline.truncated = true;
            return;
        }
        entry.request = request_new(
            scan, json_pack("{sO* sO* sb}", "view", json_object_get(frame, "view"), "indent",
                            json_object_get(frame, "indent"), "within", true));
        entry.path = json_copy(scan->frames[scan->current].path);
        json_array_append_new(entry.path, json_string(entry.id));
        json_incref(entry.after);
        scan->frames[scan->count++] = entry;
    }
}

/* Returns where the report's items begin in the outline. */
static size_t add_items(struct cdp_call *call, const json_t *report)
{
    struct scan *scan = call->state;
    const struct frame_entry *entry = &scan->frames[scan->current];
    json_auto_t *document = cdp_frame_document(call, entry->path, report);
    size_t first = 0;
    while (first < json_array_size(scan->outline.items))
        if (json_array_get(scan->outline.items, first++) == entry->after)
            break;
    scan->outline.document = document;
    scan->outline.refs = scan->for_record ? NULL : call->cdp->refs;
    if (entry->after)
        outline_insert(&scan->outline, entry->after, report);
    else
        outline_add(&scan->outline, report);
    scan->outline.refs = NULL;
    return first;
}

/* Ends the call, and says so, if the first frame's report leaves nothing to go on with. */
static bool end_early(struct cdp_call *call, const json_t *report, const json_t *result)
{
    const struct scan *scan = call->state;
    const char *stale = json_get_string(report, "stale", NULL);
    struct error err;
    if (!report)
        cdp_call_fail(call, script_failure(&err, result));
    else if (stale && scan->target.ref && !refs_stale(&err, scan->target.ref, stale))
        cdp_call_fail(call, &err);
    else if (scan->outline.unplaced && json_get_boolean(report, "holds_pdf", false))
        cdp_call_finish(call, json_pack("{sb}", "pdf", true));
    else
        return false;
    return true;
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
    if (scan->current == 0 && end_early(call, report, result))
        return;
    const json_t *view = json_object_get(scan->frames[scan->current].request, "view");
    scan->loading |= report ? json_get_boolean(report, "loading", false)
                            : json_get_boolean(view, "viewer", false);
    scan->outline.truncated |= result && !report;
    note_frames(call, json_object_get(report, "frames"), member(answer, ANSWER_FRAMES),
                add_items(call, report));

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
    static const enum script SCRIPTS[] = {
        [CDP_READ_VIEW] = SCRIPT_VIEW,
        [CDP_READ_PAGE] = SCRIPT_PAGE,
        [CDP_READ_TEXT] = SCRIPT_MARKDOWN,
        [CDP_READ_MATCHES] = SCRIPT_FIND,
    };
    const struct scan *scan = call->state;
    ask(call, "Runtime.callFunctionOn",
        json_pack("{so sI sO ss sb s{ss s{si}}}", "functionDeclaration",
                  script_source(SCRIPTS[scan->reading]), "executionContextId", scan->world,
                  "arguments", scan->arguments, "objectGroup", scan->group, "silent", true,
                  "serializationOptions", "serialization", "deep", "additionalParameters",
                  "maxNodeDepth", 0),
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

static void scan_frame(struct cdp_call *call)
{
    const struct scan *scan = call->state;
    const struct frame_entry *entry = &scan->frames[scan->current];
    json_object_set_new(entry->request, "separate",
                        json_boolean(!text_equal(call->frame.session, entry->parent.session)));
    ask(call, "Page.createIsolatedWorld", cdp_frame_world(call), on_world);
}

static void on_box(struct cdp_call *call, json_t *result)
{
    const struct scan *scan = call->state;
    const struct frame_entry *entry = &scan->frames[scan->current];
    json_t *quad = json_object_get(json_object_get(result, "model"), "content");
    if (quad) {
        json_object_set(entry->request, "quad", quad);
        cdp_frame_enter(call, entry->id);
        scan_frame(call);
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
        json_pack("{so ss sO sb sb}", "functionDeclaration", script_source(SCRIPT_PDF), "objectId",
                  plugin, "arguments", scan->arguments, "awaitPromise", true, "silent", true),
        on_pdf_text);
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
    release_objects(call);
    forget_frames(scan);
    json_array_clear(scan->unresolved);
    json_array_clear(scan->outline.items);
    scan->outline.size = 0;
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
    struct cdp_target *target = &scan->target;
    struct error err;
    if (target->ref &&
        !(cdp_target_find(call, target, &err) && cdp_target_enter(call, target, &err))) {
        cdp_call_fail(call, &err);
        return;
    }
    scan->frames[scan->count++] = (struct frame_entry){
        .request = request_new(scan, json_pack("{sO* so*}", "window",
                                               json_object_get(result, "value"), "target",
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
    release_objects(call);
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
    scan->outline.max_items = text ? FRAMES_MAX * FRAMES_MAX : matches ? FRAMES_MAX * most : most;
    json_object_update_new(scan->shared,
                           json_pack("{sI sI si sb}", "max_text", (json_int_t)max_text, "max_items",
                                     (json_int_t)most, "max_frames", FRAMES_MAX, "for_record",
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
