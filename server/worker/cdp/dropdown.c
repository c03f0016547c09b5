#include "server/worker/cdp/dropdown.h"

#include "common/json.h"
#include "common/text.h"
#include "server/worker/cdp/outline.h"

#include <inttypes.h>
#include <math.h>

/* Options, groups and separators. Chromium describes all of them or none. */
#define ENTRIES_MAX 5000
/* How many node ids are tried for the list's document. */
#define GUESSES_MAX 4096
/* From the document down to the options in groups: html, body, div, select, optgroup, option. */
#define DOCUMENT_DEPTH 6
#define BORDER 1
#define ROW_MIN 4

struct dropdown {
    json_t *select;
    int64_t world, document, next_guess;
    unsigned guesses;
    json_t *rows; /* the nodes of the options and groups that are drawn, in order */
    struct rect window;
    size_t low, high, current; /* the first row in view is not before `low`, nor after `high` */
    json_t *items;
    int row_width;
    double group_top; /* of the row before the current one, if that is a group's */
};

struct extent {
    double width, top, bottom;
};

static void guess(struct cdp_call *call);
static void measure_row(struct cdp_call *call);

static const char *attribute(const json_t *node, const char *name)
{
    const json_t *pairs = json_object_get(node, "attributes");
    for (size_t i = 0; i < json_array_size(pairs); i += 2)
        if (text_equal(json_string_value(json_array_get(pairs, i)), name))
            return json_string_value(json_array_get(pairs, i + 1));
    return NULL;
}

static bool is_named(const json_t *node, const char *name)
{
    return text_equal(json_get_string(node, "nodeName", NULL), name);
}

static const json_t *child_named(const json_t *node, const char *name)
{
    const json_t *children = json_object_get(node, "children");
    for (size_t i = 0; i < json_array_size(children); i++)
        if (is_named(json_array_get(children, i), name))
            return json_array_get(children, i);
    return NULL;
}

static double coordinate(const json_t *quad, size_t index)
{
    return fmin(fmax(json_number_value(json_array_get(quad, index)), -INT32_MAX), INT32_MAX);
}

static struct extent extent_of(const json_t *result)
{
    const json_t *quad = json_object_get(json_object_get(result, "model"), "border");
    return (struct extent){coordinate(quad, 2) - coordinate(quad, 0), coordinate(quad, 1),
                           coordinate(quad, 5)};
}

static void ask_box(struct cdp_call *call, const json_t *node, cdp_step_fn *next)
{
    json_int_t id = json_get_integer(node, "backendNodeId", 0);
    cdp_call_try(call, call->frame.session, "DOM.getBoxModel",
                 json_pack("{sI}", "backendNodeId", id), next);
}

static void describe(struct cdp_call *call, int depth, cdp_step_fn *next)
{
    const struct dropdown *list = call->state;
    cdp_call_try(call, call->frame.session, "DOM.describeNode",
                 json_pack("{sI si}", "backendNodeId", (json_int_t)list->document, "depth", depth),
                 next);
}

static void give_up(struct cdp_call *call)
{
    cdp_call_finish(call, json_pack("{sb}", "truncated", true));
}

static void finish(struct cdp_call *call)
{
    const struct dropdown *list = call->state;
    cdp_call_finish(
        call, json_pack("{sO so}", "items", list->items, "window", rect_to_json(list->window)));
}

/* Rows */

static void add_item(struct dropdown *list, const json_t *row, double top, double bottom)
{
    int first = (int)lround(fmax(top, BORDER));
    int last = (int)lround(fmin(bottom, list->window.height - BORDER));
    if (last - first < ROW_MIN)
        return;
    struct rect screen = rect_from_json(json_object_get(list->select, "screen"));
    int left = MAX(list->window.x + BORDER, screen.x);
    int right = MIN(list->window.x + BORDER + list->row_width, screen.x + screen.width);
    struct rect box = {left, list->window.y + first, right - left, last - first};

    const char *name = attribute(row, "aria-label"), *index = attribute(row, "value");
    bool selected =
        index && strtoll(index, NULL, 10) == json_get_integer(list->select, "selected", -1);
    json_array_append_new(
        list->items,
        json_pack("{ss ss* so sb sb}", "role", is_named(row, "OPTION") ? "option" : "group", "name",
                  name && name[0] ? name : attribute(row, "label"), "rect", rect_to_json(box),
                  "selected", selected, "disabled", attribute(row, "disabled") != NULL));
}

/* A group's box holds its options too, so its heading ends where the first of those begins. */
static void on_row_in_view(struct cdp_call *call, json_t *result)
{
    struct dropdown *list = call->state;
    const json_t *row = json_array_get(list->rows, list->current);
    struct extent extent = extent_of(result);
    if (result && extent.top >= list->window.height && isnan(list->group_top)) {
        finish(call);
        return;
    }
    if (result && !isnan(list->group_top))
        add_item(list, json_array_get(list->rows, list->current - 1), list->group_top, extent.top);
    list->row_width = (int)lround(fmin(fmax(extent.width, 0), list->window.width - 2 * BORDER));
    list->group_top = result && is_named(row, "OPTGROUP") ? extent.top : NAN;
    if (result && is_named(row, "OPTION"))
        add_item(list, row, extent.top, extent.bottom);
    list->current++;
    measure_row(call);
}

static void on_row_between(struct cdp_call *call, json_t *result)
{
    struct dropdown *list = call->state;
    if (result && extent_of(result).top <= 0)
        list->low = list->current;
    else
        list->high = list->current - 1;
    list->current = (list->low + list->high + 1) / 2;
    measure_row(call);
}

/* Bisects for the first row in view, and then goes down from there. */
static void measure_row(struct cdp_call *call)
{
    const struct dropdown *list = call->state;
    const json_t *row = json_array_get(list->rows, list->current);
    if (row)
        ask_box(call, row, list->low < list->high ? on_row_between : on_row_in_view);
    else
        finish(call);
}

/* Chromium puts the list below its element, unless it does not fit and there is more room above.
 * It then moves it down as far as needed to keep it off the browser's own bars. */
static struct rect place_window(const json_t *select, int width, int height)
{
    struct rect anchor = rect_from_json(json_object_get(select, "anchor"));
    struct rect screen = rect_from_json(json_object_get(select, "screen"));
    int above = MAX(0, MIN(anchor.y - screen.y, screen.height));
    int below = MAX(0, MIN(screen.y + screen.height - anchor.y - anchor.height, screen.height));
    int y = height > below && below < above ? anchor.y - height : anchor.y + anchor.height;

    int right_aligned = anchor.x + anchor.width - width;
    bool leftwards =
        json_get_boolean(select, "rtl", false) || anchor.x + width > screen.x + screen.width;
    int x = leftwards && right_aligned >= screen.x ? right_aligned : anchor.x;
    return (struct rect){x, MAX(y, rect_from_json(json_object_get(select, "page")).y), width,
                         height};
}

/* A closed list's document may still exist, but it has no box. */
static void on_list_box(struct cdp_call *call, json_t *result)
{
    struct dropdown *list = call->state;
    struct extent extent = extent_of(result);
    if (extent.width < 1 || extent.bottom < 1) {
        guess(call);
        return;
    }
    list->window = place_window(list->select, (int)lround(fmin(extent.width, INT16_MAX)),
                                (int)lround(fmin(extent.bottom, INT16_MAX)));
    list->high = MAX(json_array_size(list->rows), 1) - 1;
    list->current = (list->high + 1) / 2;
    measure_row(call);
}

static bool add_row(struct dropdown *list, json_t *node)
{
    const char *style = attribute(node, "style");
    if (!(is_named(node, "OPTION") || is_named(node, "OPTGROUP")) ||
        (style && strstr(style, "display: none")) || json_array_size(list->rows) == ENTRIES_MAX)
        return false;
    json_array_append(list->rows, node);
    return true;
}

static void on_document(struct cdp_call *call, json_t *result)
{
    static const char *const PATH[] = {"HTML", "BODY", "DIV", "SELECT"};
    struct dropdown *list = call->state;
    const json_t *node = json_object_get(result, "node");
    for (size_t i = 0; i < ARRAY_SIZE(PATH); i++)
        node = child_named(node, PATH[i]);
    if (!node) {
        guess(call);
        return;
    }

    json_array_clear(list->rows);
    size_t i, j;
    json_t *entry, *member;
    json_array_foreach(json_object_get(node, "children"), i, entry)
        if (add_row(list, entry))
            json_array_foreach(json_object_get(entry, "children"), j, member)
                add_row(list, member);
    ask_box(call, node, on_list_box);
}

/* Finding the list's document. No API gives its node id, so ids are tried downwards from the
 * newest: they are assigned in order, and this one when the list opened. Only it has no URL. */

/* Describing the document gives ids to all its nodes, which may put it out of reach of a later
 * search. So its id is first stored in the script's world, which reports it to later calls. */
static void remember_document(struct cdp_call *call)
{
    const struct dropdown *list = call->state;
    if (list->document == json_get_integer(list->select, "last_document", 0))
        return;
    json_t *note = json_sprintf("dropdownDocument = %" PRId64, list->document);
    cdp_pipe_tell(call->cdp->pipe, call->frame.session, "Runtime.evaluate",
                  json_pack("{so sI sb sb}", "expression", note, "contextId",
                            (json_int_t)list->world, "silent", true, "disableBreaks", true));
}

static void on_guessed(struct cdp_call *call, json_t *result)
{
    if (!text_equal(json_get_string(json_object_get(result, "node"), "documentURL", NULL), "")) {
        guess(call);
        return;
    }
    remember_document(call);
    describe(call, DOCUMENT_DEPTH, on_document);
}

static void guess(struct cdp_call *call)
{
    struct dropdown *list = call->state;
    int64_t last = json_get_integer(list->select, "last_document", 0);
    if (list->next_guess <= 0 || list->guesses == GUESSES_MAX) {
        give_up(call);
        return;
    }
    list->document = list->guesses++ == 0 && last > 0 ? last : list->next_guess--;
    describe(call, 0, on_guessed);
}

static void begin(struct cdp_call *call, json_t *unused)
{
    const struct dropdown *list = call->state;
    if (json_get_integer(list->select, "entries", 0) > ENTRIES_MAX)
        give_up(call);
    else
        guess(call);
}

static void clean_up(struct cdp_call *call)
{
    struct dropdown *list = call->state;
    json_decref(list->select);
    json_decref(list->rows);
    json_decref(list->items);
}

struct cdp_call *cdp_dropdown(struct cdp *cdp, const struct cdp_frame *frame, int64_t world,
                              json_t *select, int64_t newest, cdp_done_fn *done, void *owner)
{
    static const struct cdp_call_kind KIND = {
        .begin = begin, .clean_up = clean_up, .state_size = sizeof(struct dropdown)};
    struct cdp_call *call = cdp_call_new(cdp, &KIND, CDP_CALL_TIMEOUT_MS, done, owner);
    call->frame = *frame;
    *(struct dropdown *)call->state = (struct dropdown){
        .select = json_incref(select),
        .world = world,
        .next_guess = newest,
        .rows = json_array(),
        .items = json_array(),
        .group_top = NAN,
    };
    return call;
}
