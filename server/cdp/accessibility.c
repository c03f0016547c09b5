/* cdp_accessibility(): outlines the main frame, then each frame in view within it. */
#include "common/json.h"
#include "server/cdp/outline.h"
#include "server/cdp/tab.h"

#define FRAMES_MAX 16

struct place {
    struct cdp_frame parent;
    json_int_t element;
    struct viewport viewport;
};

struct survey {
    struct outline outline;
    double zoom;
    json_t *snapshot; /* holds every frame of one process, so it often serves again */
    struct place places[FRAMES_MAX];
    size_t count, current;
};

/* Nothing says where a page is on the screen. Chromium's bars are all above it, and the window's
 * border is as wide below as at the sides. */
static const char SCRIPT[] =
    "(() => {"
    "  const zoom = devicePixelRatio, width = innerWidth * zoom, height = innerHeight * zoom;"
    "  const border = Math.max(0, Math.min(16, Math.floor((outerWidth - width) / 2)));"
    "  return {zoom, width, height, x: screenX + border,"
    "          y: screenY + outerHeight - height - border};"
    "})()";

static void next_frame(struct cdp_call *call);

static double number(const json_t *object, const char *key)
{
    return json_number_value(json_object_get(object, key));
}

static void on_frame(void *owner, json_int_t element, struct viewport viewport)
{
    struct cdp_call *call = owner;
    struct survey *survey = call->state;
    if (survey->count < FRAMES_MAX)
        survey->places[survey->count++] = (struct place){call->frame, element, viewport};
    else
        survey->outline.truncated = true;
}

/* A frame within the page may go at any moment, and the rest is still worth having. */
static void ask(struct cdp_call *call, const char *method, json_t *params, cdp_step_fn *next)
{
    const struct survey *survey = call->state;
    (survey->current ? cdp_call_try : cdp_call_ask)(call, call->frame.session, method, params,
                                                    next);
}

static void on_tree(struct cdp_call *call, json_t *result)
{
    struct survey *survey = call->state;
    outline_add(&survey->outline, result, outline_document(survey->snapshot, call->frame.id),
                survey->places[survey->current].viewport);
    next_frame(call);
}

static void on_snapshot(struct cdp_call *call, json_t *result)
{
    struct survey *survey = call->state;
    json_incref(result);
    json_decref(survey->snapshot);
    survey->snapshot = result;
    ask(call, "Accessibility.getFullAXTree", json_pack("{ss}", "frameId", call->frame.id), on_tree);
}

static void survey_frame(struct cdp_call *call, json_t *unused)
{
    const struct survey *survey = call->state;
    if (outline_document(survey->snapshot, call->frame.id))
        on_snapshot(call, survey->snapshot);
    else
        ask(call, "DOMSnapshot.captureSnapshot", json_pack("{s[]}", "computedStyles"), on_snapshot);
}

static void on_element(struct cdp_call *call, json_t *result)
{
    const char *frame = json_get_string(json_object_get(result, "node"), "frameId", NULL);
    if (frame)
        cdp_call_enter(call, frame, survey_frame);
    else
        next_frame(call);
}

static double inset(const json_t *model, size_t axis)
{
    return json_number_value(json_array_get(json_object_get(model, "content"), axis)) -
           json_number_value(json_array_get(json_object_get(model, "border"), axis));
}

static void on_box(struct cdp_call *call, json_t *result)
{
    struct survey *survey = call->state;
    struct place *place = &survey->places[survey->current];
    const json_t *model = json_object_get(result, "model");
    place->viewport.x += inset(model, 0) * survey->zoom;
    place->viewport.y += inset(model, 1) * survey->zoom;
    ask(call, "DOM.describeNode", json_pack("{sI}", "backendNodeId", place->element), on_element);
}

static void next_frame(struct cdp_call *call)
{
    struct survey *survey = call->state;
    if (++survey->current == survey->count) {
        cdp_call_finish(call, json_pack("{sO sb}", "items", survey->outline.items, "truncated",
                                        survey->outline.truncated));
        return;
    }
    const struct place *place = &survey->places[survey->current];
    call->frame = place->parent;
    ask(call, "DOM.getBoxModel", json_pack("{sI}", "backendNodeId", place->element), on_box);
}

static void on_measured(struct cdp_call *call, json_t *result)
{
    struct survey *survey = call->state;
    const json_t *value = json_object_get(result, "value");
    struct box box = {number(value, "x"), number(value, "y"), number(value, "width"),
                      number(value, "height")};
    survey->zoom = number(value, "zoom");
    survey->places[survey->count++].viewport = (struct viewport){box.x, box.y, box};
    survey_frame(call, NULL);
}

static void measure(struct cdp_call *call, json_t *unused)
{
    cdp_call_evaluate(call, SCRIPT, true, on_measured);
}

static void begin(struct cdp_call *call, json_t *unused)
{
    cdp_call_find_showing(call, measure);
}

static void clean_up(struct cdp_call *call)
{
    struct survey *survey = call->state;
    json_decref(survey->outline.items);
    json_decref(survey->snapshot);
}

struct cdp_call *cdp_accessibility(struct cdp *cdp, size_t max_items, cdp_done_fn *done,
                                   void *owner)
{
    static const struct cdp_call_kind KIND = {begin, NULL, clean_up, sizeof(struct survey)};
    struct cdp_call *call = cdp_call_new(cdp, &KIND, CDP_CALL_TIMEOUT_MS, done, owner);
    struct survey *survey = call->state;
    survey->outline = (struct outline){
        .items = json_array(), .max_items = max_items, .on_frame = on_frame, .owner = call};
    return call;
}
