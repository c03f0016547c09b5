/* Runs a reading's script in one frame, and does for it what no script can: finds closed shadow
 * trees, measures frames, and reads an open list or a PDF. */
#include "server/worker/cdp/scan.h"

#include "common/json.h"
#include "common/text.h"
#include "server/worker/cdp/dropdown.h"
#include "server/worker/cdp/refs.h"
#include "server/worker/cdp/script.h"

/* Closed shadow trees in one frame, and how deeply they may be nested. */
#define ROOTS_MAX 1024
#define ROOT_DEPTH_MAX 8

/* The members of the script's answer. */
enum {
    ANSWER_REPORT,
    ANSWER_NEW_NODE,
    ANSWER_FRAMES,
    ANSWER_HOSTS
};

static void run_script(struct cdp_call *call);

/* An error in a child frame is ignored: it may vanish at any moment, and the rest is useful. */
static void ask(struct cdp_call *call, const char *method, json_t *params, cdp_step_fn *next)
{
    const struct scan *scan = call->state;
    (scan->current ? cdp_call_try : cdp_call_ask)(call, call->frame.session, method, params, next);
}

void scan_release_objects(struct cdp_call *call)
{
    struct scan *scan = call->state;
    if (!scan->arguments)
        return;
    json_decref(STEAL(scan->arguments));
    cdp_pipe_tell(call->cdp->pipe, call->frame.session, "Runtime.releaseObjectGroup",
                  json_pack("{ss}", "objectGroup", scan->group));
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
    scan_next_frame(call);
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

json_t *scan_request_new(const struct scan *scan, json_t *own)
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
        if (scan->count == SCAN_FRAMES_MAX) {
            scan->outline.truncated = true;
            return;
        }
        entry.request = scan_request_new(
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
        scan_next_frame(call);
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

void scan_frame(struct cdp_call *call)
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
        scan_next_frame(call);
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
    scan_next_frame(call);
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

void scan_child_frame(struct cdp_call *call)
{
    struct scan *scan = call->state;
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
