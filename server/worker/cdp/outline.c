#include "server/worker/cdp/outline.h"

#include "common/json.h"
#include "common/limits.h"
#include "server/worker/cdp/message.h"

#include <math.h>

#define REPORT_MAX (4 * MIB)
/* A sliver that is thinner is not worth clicking. */
#define SIDE_MIN 2

static const char *const STATES[] = {
    "focused", "disabled", "checked",  "selected", "expanded",
    "pressed", "required", "readonly", "invalid",
};

static int pixel(const json_t *rect, size_t index, int least)
{
    double value = json_number_value(json_array_get(rect, index));
    return (int)lround(fmin(fmax(value, least), INT16_MAX));
}

struct rect rect_from_json(const json_t *rect)
{
    return (struct rect){pixel(rect, 0, INT16_MIN), pixel(rect, 1, INT16_MIN), pixel(rect, 2, 0),
                         pixel(rect, 3, 0)};
}

json_t *rect_to_json(struct rect box)
{
    return json_pack("[iiii]", box.x, box.y, box.width, box.height);
}

json_t *outline_parse_report(const json_t *text)
{
    struct error err;
    if (!json_is_string(text) || json_string_length(text) > REPORT_MAX)
        return NULL;
    return json_parse(json_string_value(text), json_string_length(text), &err);
}

static json_t *item_new(const json_t *given, struct rect box, size_t text_max)
{
    json_t *item = json_pack("{so so}", "role", cdp_clipped(given, "role", OUTLINE_TEXT_MAX),
                             "name", cdp_clipped(given, "name", text_max));
    if (json_get_string(given, "value", NULL))
        json_object_set_new(item, "value", cdp_clipped(given, "value", text_max));
    json_object_set_new(item, "rect", rect_to_json(box));
    for (size_t i = 0; i < ARRAY_SIZE(STATES); i++)
        if (json_get_boolean(given, STATES[i], false))
            json_object_set_new(item, STATES[i], json_true());
    return item;
}

void outline_add(struct outline *outline, const json_t *report)
{
    const json_t *items = json_object_get(report, "items");
    outline->truncated |= json_get_boolean(report, "truncated", false);
    for (size_t i = 0; i < json_array_size(items); i++) {
        const json_t *given = json_array_get(items, i);
        struct rect box = rect_from_json(json_object_get(given, "rect"));
        if (box.x < 0 || box.y < 0 || box.width == 0 || box.height == 0)
            continue;
        if (json_array_size(outline->items) >= outline->max_items) {
            outline->truncated = true;
            return;
        }
        json_array_append_new(outline->items,
                              item_new(given, box, MAX(outline->max_text, OUTLINE_TEXT_MAX)));
    }
}

/* The largest part of `box` on any one side of `window`. It is empty if there is none. */
static struct rect largest_beside(struct rect box, struct rect window)
{
    int right = window.x + window.width, bottom = window.y + window.height;
    const struct rect parts[] = {
        {box.x, box.y, box.width, window.y - box.y},
        {box.x, bottom, box.width, box.y + box.height - bottom},
        {box.x, box.y, window.x - box.x, box.height},
        {right, box.y, box.x + box.width - right, box.height},
    };
    struct rect best = {0};
    for (size_t i = 0; i < ARRAY_SIZE(parts); i++)
        if (parts[i].width >= SIDE_MIN && parts[i].height >= SIDE_MIN &&
            parts[i].width * parts[i].height > best.width * best.height)
            best = parts[i];
    return best;
}

void outline_cover(struct outline *outline, struct rect window)
{
    for (size_t i = json_array_size(outline->items); i-- > 0;) {
        json_t *item = json_array_get(outline->items, i);
        struct rect box = rect_from_json(json_object_get(item, "rect"));
        if (!rect_covers(window,
                         (struct rect){box.x + box.width / 2, box.y + box.height / 2, 1, 1}))
            continue;
        struct rect rest = largest_beside(box, window);
        if (rest.width)
            json_object_set_new(item, "rect", rect_to_json(rest));
        else
            json_array_remove(outline->items, i);
    }
}
