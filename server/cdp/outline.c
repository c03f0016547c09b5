#include "server/cdp/outline.h"

#include "common/json.h"
#include "common/text.h"
#include "server/cdp/message.h"

#include <math.h>

#define TEXT_MAX 500

/* Listed though they have no name, because they take input. */
static const char *const CONTROLS[] = {
    "button", "checkbox",  "combobox", "link",   "listbox",    "menuitem", "option",
    "radio",  "searchbox", "slider",   "switch", "spinbutton", "tab",      "textbox",
};

struct key {
    char text[24];
};

static struct key key_of(json_int_t id)
{
    struct key key;
    snprintf(key.text, sizeof(key.text), "%" JSON_INTEGER_FORMAT, id);
    return key;
}

const json_t *outline_document(const json_t *snapshot, const char *frame_id)
{
    const json_t *documents = json_object_get(snapshot, "documents");
    const json_t *strings = json_object_get(snapshot, "strings");
    for (size_t i = 0; i < json_array_size(documents); i++) {
        const json_t *document = json_array_get(documents, i);
        size_t index = (size_t)json_get_integer(document, "frameId", -1);
        if (text_equal(json_string_value(json_array_get(strings, index)), frame_id))
            return document;
    }
    return NULL;
}

static struct box intersect(struct box a, struct box b)
{
    double x = fmax(a.x, b.x), y = fmax(a.y, b.y);
    return (struct box){x, y, fmin(a.x + a.width, b.x + b.width) - x,
                        fmin(a.y + a.height, b.y + b.height) - y};
}

static struct box place(const json_t *bounds, struct viewport viewport)
{
    return (struct box){viewport.x + json_number_value(json_array_get(bounds, 0)),
                        viewport.y + json_number_value(json_array_get(bounds, 1)),
                        json_number_value(json_array_get(bounds, 2)),
                        json_number_value(json_array_get(bounds, 3))};
}

/* The bounds of each node that is in view, by backend node id. */
static json_t *index_bounds(const json_t *document, struct viewport viewport)
{
    const json_t *ids = json_object_get(json_object_get(document, "nodes"), "backendNodeId");
    const json_t *layout = json_object_get(document, "layout");
    const json_t *nodes = json_object_get(layout, "nodeIndex");
    const json_t *all_bounds = json_object_get(layout, "bounds");

    json_t *index = json_object();
    for (size_t i = 0; i < json_array_size(nodes); i++) {
        json_t *bounds = json_array_get(all_bounds, i);
        struct box seen = intersect(place(bounds, viewport), viewport.clip);
        const json_t *id =
            json_array_get(ids, (size_t)json_integer_value(json_array_get(nodes, i)));
        if (id && seen.width >= 1 && seen.height >= 1)
            json_object_set(index, key_of(json_integer_value(id)).text, bounds);
    }
    return index;
}

static const char *text_of(const json_t *node, const char *field)
{
    return json_get_string(json_object_get(node, field), "value", "");
}

static json_t *value_of(const json_t *node)
{
    const json_t *value = json_object_get(node, "value");
    const json_t *number = json_object_get(value, "value");
    if (json_is_number(number))
        return json_sprintf("%.15g", json_number_value(number));
    if (json_is_string(number))
        return cdp_clipped(value, "value", TEXT_MAX);

    const json_t *properties = json_object_get(node, "properties");
    for (size_t i = 0; i < json_array_size(properties); i++) {
        const json_t *property = json_array_get(properties, i);
        if (!text_equal(json_get_string(property, "name", NULL), "checked"))
            continue;
        const char *state = text_of(property, "value");
        return json_string(text_equal(state, "true")    ? "checked"
                           : text_equal(state, "false") ? "unchecked"
                                                        : "mixed");
    }
    return NULL;
}

/* `above` is the nearest ancestor that was listed. */
static bool worth_listing(const json_t *node, const json_t *above)
{
    const char *role = text_of(node, "role"), *name = text_of(node, "name");
    if (json_get_boolean(node, "ignored", false) || text_equal(role, "RootWebArea") ||
        text_equal(role, "ListMarker"))
        return false;
    for (size_t i = 0; i < ARRAY_SIZE(CONTROLS); i++)
        if (text_equal(role, CONTROLS[i]))
            return true;
    if (text_equal(role, "StaticText") &&
        (strstr(text_of(above, "name"), name) || strstr(text_of(above, "value"), name)))
        return false;
    return name[strspn(name, " \t\r\n")] || text_of(node, "value")[0];
}

static int pixel(double position)
{
    return (int)lround(fmin(fmax(position, 0), INT16_MAX));
}

static void add_item(struct outline *outline, const json_t *node, struct box seen)
{
    if (json_array_size(outline->items) >= outline->max_items) {
        outline->truncated = true;
        return;
    }
    json_t *role = text_equal(text_of(node, "role"), "StaticText")
                       ? json_string("text")
                       : cdp_clipped(json_object_get(node, "role"), "value", TEXT_MAX);
    json_array_append_new(outline->items,
                          json_pack("{so so so* s[iiii]}", "role", role, "name",
                                    cdp_clipped(json_object_get(node, "name"), "value", TEXT_MAX),
                                    "value", value_of(node), "rect", pixel(seen.x), pixel(seen.y),
                                    pixel(seen.width), pixel(seen.height)));
}

struct visit {
    const json_t *node, *above;
};

void outline_add(struct outline *outline, const json_t *tree, const json_t *document,
                 struct viewport viewport)
{
    viewport.x -= json_number_value(json_object_get(document, "scrollOffsetX"));
    viewport.y -= json_number_value(json_object_get(document, "scrollOffsetY"));
    json_auto_t *in_view = index_bounds(document, viewport);

    /* Each node leaves this index as it is reached, so no tree can make the walk go round. */
    const json_t *nodes = json_object_get(tree, "nodes");
    json_auto_t *unvisited = json_object();
    for (size_t i = 1; i < json_array_size(nodes); i++) {
        json_t *node = json_array_get(nodes, i);
        json_object_set(unvisited, json_get_string(node, "nodeId", ""), node);
    }

    AUTO_FREE struct visit *stack = xcalloc(json_array_size(nodes) + 1, sizeof(*stack));
    size_t depth = 0;
    stack[depth++].node = json_array_get(nodes, 0);
    while (depth > 0) {
        struct visit visit = stack[--depth];
        json_int_t element = json_get_integer(visit.node, "backendDOMNodeId", -1);
        const json_t *bounds = json_object_get(in_view, key_of(element).text);
        struct box box = place(bounds, viewport), seen = intersect(box, viewport.clip);

        if (bounds && text_after(text_of(visit.node, "role"), "Iframe")) {
            outline->on_frame(outline->owner, element, (struct viewport){box.x, box.y, seen});
        } else if (bounds && worth_listing(visit.node, visit.above)) {
            add_item(outline, visit.node, seen);
            visit.above = visit.node;
        }

        const json_t *children = json_object_get(visit.node, "childIds");
        for (size_t i = json_array_size(children); i-- > 0;) {
            const char *id = json_string_value(json_array_get(children, i));
            const json_t *child = id ? json_object_get(unvisited, id) : NULL;
            if (child) {
                stack[depth++] = (struct visit){child, visit.above};
                json_object_del(unvisited, id);
            }
        }
    }
}
