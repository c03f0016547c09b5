#include "server/worker/cdp/outline.h"

#include "common/json.h"
#include "common/limits.h"
#include "server/worker/cdp/message.h"
#include "server/worker/cdp/refs.h"

#include <math.h>

#define REPORT_MAX (16 * MIB)
/* Of the texts of all frames together. */
#define TEXTS_MAX (16 * MIB)
#define URL_MAX 2000
/* A sliver that is thinner is not worth clicking. */
#define SIDE_MIN 2

const char *const OUTLINE_STATES[] = {
    "focused",  "disabled", "checked", "selected",  "expanded", "pressed",
    "required", "readonly", "invalid", "clickable", "hidden",   NULL,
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

static void copy_text(struct outline *outline, json_t *item, const json_t *given, const char *key,
                      size_t limit)
{
    json_t *text = cdp_clipped(given, key, limit);
    outline->size += json_string_length(text);
    json_object_set_new_nocheck(item, key, text);
}

static json_t *item_new(struct outline *outline, const json_t *given, struct rect box)
{
    static const char *const COUNTS[] = {"depth", "level", "omitted"};
    size_t text_max = MAX(outline->max_text, OUTLINE_TEXT_MAX);
    json_t *item = json_object();
    copy_text(outline, item, given, "role", OUTLINE_TEXT_MAX);
    copy_text(outline, item, given, "name", text_max);
    if (json_get_string(given, "value", NULL))
        copy_text(outline, item, given, "value", text_max);
    if (outline->refs)
        json_object_set_new(
            item, "ref",
            refs_name(outline->refs, outline->document, json_get_integer(given, "ref", 0)));
    if (!outline->unplaced)
        json_object_set_new(item, "rect", rect_to_json(box));
    if (json_get_string(given, "placeholder", NULL))
        copy_text(outline, item, given, "placeholder", OUTLINE_TEXT_MAX);
    if (json_get_string(given, "url", NULL))
        copy_text(outline, item, given, "url", URL_MAX);
    if (*json_get_string(given, "context", ""))
        copy_text(outline, item, given, "context", text_max);
    if (json_is_number(json_object_get(given, "score")))
        json_object_set(item, "score", json_object_get(given, "score"));
    for (size_t i = 0; i < ARRAY_SIZE(COUNTS); i++) {
        int64_t count = json_get_integer(given, COUNTS[i], -1);
        if (count >= 0)
            json_object_set_new(item, COUNTS[i], json_integer(MIN(count, INT32_MAX)));
    }
    for (const char *const *state = OUTLINE_STATES; *state; state++)
        if (json_get_boolean(given, *state, false))
            json_object_set_new(item, *state, json_true());
    return item;
}

static bool has_room(struct outline *outline)
{
    bool room = json_array_size(outline->items) < outline->max_items && outline->size < TEXTS_MAX;
    outline->truncated |= !room;
    return room;
}

void outline_add(struct outline *outline, const json_t *report)
{
    const json_t *items = json_object_get(report, "items");
    outline->truncated |= json_get_boolean(report, "truncated", false);
    for (size_t i = 0; i < json_array_size(items); i++) {
        const json_t *given = json_array_get(items, i);
        struct rect box = rect_from_json(json_object_get(given, "rect"));
        if (!outline->unplaced && (box.x < 0 || box.y < 0 || box.width == 0 || box.height == 0))
            continue;
        if (!has_room(outline))
            return;
        json_array_append_new(outline->items, item_new(outline, given, box));
    }
}

void outline_insert(struct outline *outline, const json_t *after, const json_t *report)
{
    json_auto_t *before = json_copy(outline->items);
    json_array_clear(outline->items);
    for (size_t i = 0; i < json_array_size(before) && has_room(outline); i++) {
        json_array_append(outline->items, json_array_get(before, i));
        if (json_array_get(before, i) == after)
            outline_add(outline, report);
    }
}

static double score_at(const json_t *items, size_t index)
{
    return json_number_value(json_object_get(json_array_get(items, index), "score"));
}

void outline_rank(struct outline *outline, size_t count)
{
    json_auto_t *rest = json_copy(outline->items);
    json_array_clear(outline->items);
    while (json_array_size(rest) > 0 && json_array_size(outline->items) < count) {
        size_t best = 0;
        for (size_t i = 1; i < json_array_size(rest); i++)
            best = score_at(rest, i) > score_at(rest, best) ? i : best;
        json_object_del(json_array_get(rest, best), "score");
        json_array_append(outline->items, json_array_get(rest, best));
        json_array_remove(rest, best);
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
