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
#include <sys/param.h>

#define FRAMES_MAX 32
/* Closed shadow trees in one frame, and how deeply they may be nested. */
#define ROOTS_MAX 1024
#define ROOT_DEPTH_MAX 8
/* A PDF's viewer starts after its page has loaded, and no event says when it is ready. */
#define LOADING_MS 5000
#define LOADING_RETRY_MS 200
/* How much is told of an exception in the script. */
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

struct place {
    struct cdp_frame parent;
    char id[CDP_ID_SIZE];
    json_int_t element;
    bool pdf;
    json_t *request; /* the script's first argument */
};

struct survey {
    bool for_record; /* it takes the page as it is now, and waits for nothing */
    struct outline outline;
    char group[32]; /* names the objects that Chromium holds for this call */
    struct place places[FRAMES_MAX];
    size_t count, current;
    int64_t started_ms;
    bool loading;

    /* Of the current frame. */
    json_int_t world, newest_node;
    json_t *arguments;  /* the request, and then each closed shadow root */
    json_t *unresolved; /* the ids of roots that are not among those yet */
    unsigned root_depth;

    struct cdp_call *dropdown;
    json_t *options; /* its result, which goes over all frames */
};

/* Nothing says where a page is on the screen. Chromium's bars are all above it, and the window's
 * border is as wide below as at the sides. */
static const char WINDOW_SCRIPT[] =
    "(() => {"
    "  const zoom = devicePixelRatio, width = innerWidth * zoom, height = innerHeight * zoom;"
    "  const border = Math.max(0, Math.min(16, Math.floor((outerWidth - width) / 2)));"
    "  return {width, height, x: screenX + border, y: screenY + outerHeight - height - border};"
    "})()";

static void begin(struct cdp_call *call, json_t *unused);
static void next_frame(struct cdp_call *call);
static void run_script(struct cdp_call *call);

/* A frame within the page may go at any moment, and the rest is still worth having. */
static void ask(struct cdp_call *call, const char *method, json_t *params, cdp_step_fn *next)
{
    const struct survey *survey = call->state;
    (survey->current ? cdp_call_try : cdp_call_ask)(call, call->frame.session, method, params,
                                                    next);
}

static void release_objects(struct cdp_call *call)
{
    struct survey *survey = call->state;
    if (!survey->arguments)
        return;
    json_decref(STEAL(survey->arguments));
    cdp_pipe_tell(call->cdp->pipe, call->frame.session, "Runtime.releaseObjectGroup",
                  json_pack("{ss}", "objectGroup", survey->group));
}

static void finish(struct cdp_call *call)
{
    struct survey *survey = call->state;
    const struct cdp_tab *tab = cdp_tab_find(call->cdp, call->frame.id);
    /* Chromium's error page is empty only under that prompt. */
    if (tab && tab->unreachable && !tab->loading && json_array_size(survey->outline.items) == 0) {
        cdp_call_fail(call, ERROR(ERROR_WRONG_STATE,
                                  "the browser asks for a user name and a password; type them with "
                                  "Tab between and Enter after, or press Escape"));
        return;
    }
    survey->outline.truncated |= survey->loading;
    outline_cover(&survey->outline, box_read(json_object_get(survey->options, "window")));
    outline_add(&survey->outline, survey->options);
    cdp_call_finish(call, json_pack("{sO sb ss*}", "items", survey->outline.items, "truncated",
                                    survey->outline.truncated, "url",
                                    tab && survey->for_record ? tab->url : NULL));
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
    struct survey *survey = call->state;
    survey->dropdown = NULL;
    if (err) {
        cdp_call_fail(call, err);
        return;
    }
    survey->options = json_incref(result);
    next_frame(call);
}

/* Closed shadow trees */

static void resolve_roots(struct cdp_call *call);

static void on_root(struct cdp_call *call, json_t *result)
{
    struct survey *survey = call->state;
    const char *object = json_get_string(json_object_get(result, "object"), "objectId", NULL);
    if (object)
        json_array_append_new(survey->arguments, json_pack("{ss}", "objectId", object));
    resolve_roots(call);
}

static void resolve_roots(struct cdp_call *call)
{
    struct survey *survey = call->state;
    size_t count = json_array_size(survey->unresolved);
    if (count == 0) {
        run_script(call);
        return;
    }
    json_t *params =
        json_pack("{sO sI ss}", "backendNodeId", json_array_get(survey->unresolved, count - 1),
                  "executionContextId", survey->world, "objectGroup", survey->group);
    json_array_remove(survey->unresolved, count - 1);
    cdp_call_try(call, call->frame.session, "DOM.resolveNode", params, on_root);
}

/* Returns whether there are any, in which case the script must look again. */
static bool note_roots(struct survey *survey, const json_t *hosts)
{
    for (size_t i = 0; i < json_array_size(hosts); i++) {
        const json_t *root =
            json_object_get(json_object_get(member(hosts, i), "shadowRoot"), "value");
        json_int_t id = json_get_integer(root, "backendNodeId", 0);
        if (id == 0)
            continue;
        if (survey->root_depth == ROOT_DEPTH_MAX ||
            json_array_size(survey->arguments) + json_array_size(survey->unresolved) > ROOTS_MAX)
            survey->outline.truncated = true;
        else
            json_array_append_new(survey->unresolved, json_integer(id));
    }
    survey->root_depth++;
    return json_array_size(survey->unresolved) > 0;
}

/* A frame's document */

static json_t *request_new(const struct survey *survey, const char *key, json_t *value)
{
    return json_pack("{sO* sI sI si}", key, value, "max_text", (json_int_t)survey->outline.max_text,
                     "max_items", (json_int_t)survey->outline.max_items, "max_frames", FRAMES_MAX);
}

static void note_frames(struct cdp_call *call, const json_t *frames, const json_t *elements)
{
    struct survey *survey = call->state;
    for (size_t i = 0; i < json_array_size(frames); i++) {
        const json_t *frame = json_array_get(frames, i), *element = member(elements, i);
        struct place place = {
            .parent = call->frame,
            .element = json_get_integer(element, "backendNodeId", 0),
            .pdf = json_get_boolean(frame, "pdf", false),
        };
        if (!place.pdf && !cdp_id_copy(place.id, json_get_string(element, "frameId", NULL)))
            continue;
        if (survey->count == FRAMES_MAX) {
            survey->outline.truncated = true;
            return;
        }
        place.request = request_new(survey, "view", json_object_get(frame, "view"));
        survey->places[survey->count++] = place;
    }
}

static void on_answer(struct cdp_call *call, json_t *result)
{
    struct survey *survey = call->state;
    const json_t *answer = json_object_get(
        json_object_get(json_object_get(result, "result"), "deepSerializedValue"), "value");
    if (survey->root_depth == 0)
        survey->newest_node = json_get_integer(member(answer, ANSWER_NEW_NODE), "backendNodeId", 0);
    if (note_roots(survey, member(answer, ANSWER_HOSTS))) {
        resolve_roots(call);
        return;
    }

    json_auto_t *report = outline_parse_report(member(answer, ANSWER_REPORT));
    if (!report && survey->current == 0) {
        const char *why = json_get_string(json_object_get(result, "result"), "description", "");
        cdp_call_fail(call, ERROR(ERROR_WRONG_STATE, "the page cannot be examined (%.*s)",
                                  (int)MIN(strcspn(why, "\n"), REASON_MAX), why));
        return;
    }
    const json_t *view = json_object_get(survey->places[survey->current].request, "view");
    survey->loading |= report ? json_get_boolean(report, "loading", false)
                              : json_get_boolean(view, "viewer", false);
    survey->outline.truncated |= result && !report;
    outline_add(&survey->outline, report);
    note_frames(call, json_object_get(report, "frames"), member(answer, ANSWER_FRAMES));

    json_t *select = json_object_get(report, "dropdown");
    if (select && !survey->options)
        survey->dropdown = cdp_dropdown(call->cdp, &call->frame, survey->world, select,
                                        survey->newest_node, on_dropdown, call);
    else
        next_frame(call);
}

/* Deep serialisation tells of each node's id, frame and shadow root, all in one answer. */
static void run_script(struct cdp_call *call)
{
    const struct survey *survey = call->state;
    ask(call, "Runtime.callFunctionOn",
        json_pack("{so sI sO ss sb s{ss s{si}}}", "functionDeclaration", script_outline(),
                  "executionContextId", survey->world, "arguments", survey->arguments,
                  "objectGroup", survey->group, "silent", true, "serializationOptions",
                  "serialization", "deep", "additionalParameters", "maxNodeDepth", 0),
        on_answer);
}

static void start_arguments(struct survey *survey)
{
    survey->arguments = json_pack("[{sO}]", "value", survey->places[survey->current].request);
}

static void on_world(struct cdp_call *call, json_t *result)
{
    struct survey *survey = call->state;
    survey->world = json_get_integer(result, "executionContextId", 0);
    survey->root_depth = 0;
    start_arguments(survey);
    run_script(call);
}

static void survey_frame(struct cdp_call *call, json_t *unused)
{
    const struct survey *survey = call->state;
    const struct place *place = &survey->places[survey->current];
    json_object_set_new(place->request, "separate",
                        json_boolean(!text_equal(call->frame.session, place->parent.session)));
    ask(call, "Page.createIsolatedWorld",
        json_pack("{ss ss}", "frameId", call->frame.id, "worldName", "deskbox"), on_world);
}

static void on_box(struct cdp_call *call, json_t *result)
{
    const struct survey *survey = call->state;
    const struct place *place = &survey->places[survey->current];
    json_t *quad = json_object_get(json_object_get(result, "model"), "content");
    if (quad) {
        json_object_set(place->request, "quad", quad);
        cdp_call_enter(call, place->id, survey_frame);
    } else {
        next_frame(call);
    }
}

/* A PDF. Its script needs the viewer's own world, which is Chromium's and no page's. */

static void on_pdf_text(struct cdp_call *call, json_t *result)
{
    struct survey *survey = call->state;
    json_auto_t *report =
        outline_parse_report(json_object_get(json_object_get(result, "result"), "value"));
    survey->loading |= json_get_boolean(report, "loading", false);
    survey->outline.truncated |= !report;
    outline_add(&survey->outline, report);
    next_frame(call);
}

static void on_pdf_plugin(struct cdp_call *call, json_t *result)
{
    const struct survey *survey = call->state;
    const char *plugin = json_get_string(json_object_get(result, "object"), "objectId", "");
    ask(call, "Runtime.callFunctionOn",
        json_pack("{so ss sO sb sb}", "functionDeclaration", script_pdf(), "objectId", plugin,
                  "arguments", survey->arguments, "awaitPromise", true, "silent", true),
        on_pdf_text);
}

/* The call */

static void forget_frames(struct survey *survey)
{
    for (size_t i = 0; i < survey->count; i++)
        json_decref(survey->places[i].request);
    survey->count = survey->current = 0;
    json_decref(STEAL(survey->options));
}

static bool may_start_again(const struct survey *survey)
{
    return !survey->for_record && clock_monotonic_ms() - survey->started_ms < LOADING_MS;
}

static void start_again(struct cdp_call *call)
{
    struct survey *survey = call->state;
    release_objects(call);
    forget_frames(survey);
    json_array_clear(survey->unresolved);
    json_array_clear(survey->outline.items);
    survey->outline.truncated = survey->loading = false;
    cdp_call_wait(call, begin);
    timer_start(&call->wake, LOADING_RETRY_MS);
}

static void next_frame(struct cdp_call *call)
{
    struct survey *survey = call->state;
    release_objects(call);
    if (++survey->current == survey->count) {
        (survey->loading && may_start_again(survey) ? start_again : finish)(call);
        return;
    }
    const struct place *place = &survey->places[survey->current];
    json_t *params = json_pack("{sI}", "backendNodeId", place->element);
    call->frame = place->parent;
    if (place->pdf) {
        start_arguments(survey);
        json_object_set_new(params, "objectGroup", json_string(survey->group));
        ask(call, "DOM.resolveNode", params, on_pdf_plugin);
    } else {
        ask(call, "DOM.getBoxModel", params, on_box);
    }
}

static void on_measured(struct cdp_call *call, json_t *result)
{
    struct survey *survey = call->state;
    survey->places[survey->count++].request =
        request_new(survey, "window", json_object_get(result, "value"));
    survey_frame(call, NULL);
}

static void measure(struct cdp_call *call, json_t *unused)
{
    const struct survey *survey = call->state;
    const struct cdp_tab *tab = cdp_tab_find(call->cdp, call->frame.id);
    if (survey->for_record && (!tab || cdp_tab_is_deaf(tab)))
        cdp_call_fail(call, ERROR(ERROR_WRONG_STATE, "the page cannot answer now"));
    else if (cdp_tabs_printing(call->cdp))
        cdp_call_fail(call, ERROR(ERROR_WRONG_STATE, "the print dialog is open; answer it from a "
                                                     "screenshot, or press Escape"));
    else
        cdp_call_evaluate(call, WINDOW_SCRIPT, true, on_measured);
}

static void begin(struct cdp_call *call, json_t *unused)
{
    cdp_call_find_showing(call, measure);
}

static void on_timeout(struct cdp_call *call)
{
    struct survey *survey = call->state;
    survey->outline.truncated = true;
    if (survey->current > 0)
        finish(call);
    else
        cdp_call_fail(call, ERROR(ERROR_TIMEOUT, "the page is too busy to answer"));
}

/* Another page has most likely taken this one's place. */
static void on_error(struct cdp_call *call, const struct error *err)
{
    if (may_start_again(call->state))
        start_again(call);
    else
        cdp_call_fail(call, err);
}

static void clean_up(struct cdp_call *call)
{
    struct survey *survey = call->state;
    cdp_cancel(survey->dropdown);
    release_objects(call);
    forget_frames(survey);
    json_decref(survey->outline.items);
    json_decref(survey->unresolved);
}

struct cdp_call *cdp_accessibility(struct cdp *cdp, size_t max_items, cdp_done_fn *done,
                                   void *owner)
{
    static const struct cdp_call_kind KIND = {begin, on_timeout, clean_up, sizeof(struct survey),
                                              on_error};
    struct cdp_call *call = cdp_call_new(cdp, &KIND, CDP_CALL_TIMEOUT_MS, done, owner);
    struct survey *survey = call->state;
    survey->outline = (struct outline){
        .items = json_array(), .max_items = max_items, .max_text = OUTLINE_TEXT_MAX};
    survey->unresolved = json_array();
    survey->started_ms = clock_monotonic_ms();
    uint64_t unique;
    crypto_random(&unique, sizeof(unique));
    snprintf(survey->group, sizeof(survey->group), "deskbox-%" PRIx64, unique);
    return call;
}

struct cdp_call *cdp_text_in_view(struct cdp *cdp, cdp_done_fn *done, void *owner)
{
    struct cdp_call *call = cdp_accessibility(cdp, RECORDED_ITEMS_MAX, done, owner);
    struct survey *survey = call->state;
    survey->outline.max_text = RECORDED_TEXT_MAX;
    survey->for_record = true;
    return call;
}
