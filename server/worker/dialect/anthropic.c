/* Anthropic's computer tool. Up to computer_20251124 the verb is `input.action`; in the toolset it
 * is the tool's name. The versions differ otherwise only in how many verbs they have. */
#include "server/worker/dialect/anthropic.h"

#include "common/limits.h"
#include "common/text.h"

#include <math.h>

#define PATCH_PIXELS 28
#define TOOL_EDGE 1568
#define TOOL_PATCHES 1568
/* The toolset takes 2576, but only in requests of up to 20 images. */
#define TOOLSET_EDGE 2000
#define TOOLSET_PATCHES 4784
#define REPEAT_MAX 100

#define SKIPPED "Not executed: an earlier computer action in this turn failed."

struct verb {
    const char *name;
    void (*translate)(struct script *script, const json_t *input, const struct verb *verb);
    const char *method, *button;
    int count;
};

static bool is_call(const json_t *item)
{
    return text_equal(json_get_string(item, "type", "tool_use"), "tool_use");
}

static bool check(const json_t *call, struct error *err)
{
    return (json_get_string(call, "id", NULL) && json_get_string(call, "name", NULL)) ||
           error_set(err, ERROR_BAD_REQUEST,
                     "expected a tool_use block, with id, name and input, as the model sent it");
}

int anthropic_image_edge(const json_t *call, int width, int height)
{
    bool toolset = argument(call, "toolset_name");
    for (int edge = toolset ? TOOLSET_EDGE : TOOL_EDGE;; edge--) {
        struct scale scale = scale_make(width, height, edge);
        if (howmany(scale.image_width, PATCH_PIXELS) * howmany(scale.image_height, PATCH_PIXELS) <=
            (toolset ? TOOLSET_PATCHES : TOOL_PATCHES))
            return edge;
    }
}

/* Anthropic's docs put modifier keys in `text`, but its own demo puts them in `key`. */
static const char *modifier_field(const json_t *input)
{
    return argument(input, "key") ? "key" : "text";
}

/* Without a coordinate the action happens where the pointer is. */
static json_t *place(struct script *script, const json_t *input)
{
    const json_t *coordinate = argument(input, "coordinate");
    return coordinate ? point_to_params(script_point(script, coordinate, "coordinate"))
                      : json_object();
}

static int duration_ms(struct script *script, const json_t *input)
{
    return (int)round(1000 * script_field(script, input, "duration", 0, LIMIT_WAIT_MS / 1e3, NAN));
}

static void do_screenshot(struct script *script, const json_t *input, const struct verb *verb)
{
    script_screenshot(script);
}

static void do_cursor(struct script *script, const json_t *input, const struct verb *verb)
{
    script_add(script, "cursor", json_object());
}

static void do_move(struct script *script, const json_t *input, const struct verb *verb)
{
    struct point to = script_point(script, argument(input, "coordinate"), "coordinate");
    script_add(script, "move", point_to_params(to));
}

static void do_button(struct script *script, const json_t *input, const struct verb *verb)
{
    script_add(script, verb->method, place(script, input));
}

static void do_click(struct script *script, const json_t *input, const struct verb *verb)
{
    json_t *params = place(script, input);
    json_object_update_new(params,
                           json_pack("{s:s, s:i}", "button", verb->button, "count", verb->count));
    script_add_with_modifiers(script, "click", params, input, modifier_field(input));
}

static void do_drag(struct script *script, const json_t *input, const struct verb *verb)
{
    json_t *path = json_array();
    if (argument(input, "start_coordinate")) {
        struct point from =
            script_point(script, argument(input, "start_coordinate"), "start_coordinate");
        json_array_append_new(path, json_pack("[ii]", from.x, from.y));
    }
    struct point to = script_point(script, argument(input, "coordinate"), "coordinate");
    json_array_append_new(path, json_pack("[ii]", to.x, to.y));

    json_t *params = json_pack("{s:o}", "path", path);
    script_add_with_modifiers(script, "drag", params, input, modifier_field(input));
}

static void do_scroll(struct script *script, const json_t *input, const struct verb *verb)
{
    struct point step = script_direction(script, input, "scroll_direction");
    int amount = (int)script_field(script, input, "scroll_amount", 0, LIMIT_SCROLL_NOTCHES, NAN);
    json_t *params = place(script, input);
    json_object_update_new(params,
                           json_pack("{s:i, s:i}", "dx", step.x * amount, "dy", step.y * amount));
    script_add_with_modifiers(script, "scroll", params, input, modifier_field(input));
}

static void do_type(struct script *script, const json_t *input, const struct verb *verb)
{
    script_add(script, "type", json_pack("{s:s}", "text", script_text(script, input, "text")));
}

static void do_key(struct script *script, const json_t *input, const struct verb *verb)
{
    const char *keys = script_text(script, input, "text");
    int repeat = (int)script_field(script, input, "repeat", 1, REPEAT_MAX, 1);
    script_add(script, "key", json_pack("{s:s, s:i}", "keys", keys, "repeat", repeat));
}

static void do_hold_key(struct script *script, const json_t *input, const struct verb *verb)
{
    const char *keys = script_text(script, input, "text");
    script_add(script, "key",
               json_pack("{s:s, s:i}", "keys", keys, "hold_ms", duration_ms(script, input)));
}

static void do_wait(struct script *script, const json_t *input, const struct verb *verb)
{
    script_add(script, "wait", json_pack("{s:i}", "ms", duration_ms(script, input)));
}

/* The region is cropped at the screen's full resolution, and scaled to a normal screenshot's
 * size. */
void anthropic_zoom(struct script *script, const json_t *input)
{
    static const char *const NAMES[] = {"region's x0", "region's y0", "region's x1", "region's y1"};
    const struct scale *scale = script->scale;
    const json_t *region = argument(input, "region");
    if (json_array_size(region) != ARRAY_SIZE(NAMES))
        script_refuse(script, "region must be [x0, y0, x1, y1]");

    int edges[ARRAY_SIZE(NAMES)];
    for (size_t i = 0; i < ARRAY_SIZE(NAMES); i++) {
        int shown = i % 2 ? scale->image_height : scale->image_width;
        int real = i % 2 ? scale->height : scale->width;
        double edge = script_number(script, json_array_get(region, i), NAMES[i], 0, shown);
        edges[i] = (int)round(edge * real / shown);
    }
    int width = edges[2] - edges[0], height = edges[3] - edges[1];
    if (width <= 0 || height <= 0) {
        script_refuse(script, "region is empty: x1 must exceed x0, and y1 must exceed y0");
        return;
    }

    int longest = MAX(width, height);
    int fit = MIN(longest * scale->image_width / width, longest * scale->image_height / height);
    script_add(script, "wait", json_pack("{s:s}", "until", "settled"));
    script_add(script, "screenshot",
               json_pack("{s:[iiii], s:i, s:b}", "region", scale->origin.x + edges[0],
                         scale->origin.y + edges[1], width, height, "max_edge", fit, "zoom", true));
}

static void do_zoom(struct script *script, const json_t *input, const struct verb *verb)
{
    anthropic_zoom(script, input);
}

static const struct verb VERBS[] = {
    {.name = "screenshot", do_screenshot},
    {.name = "zoom", do_zoom},
    {.name = "cursor_position", do_cursor},
    {.name = "mouse_move", do_move},
    {.name = "left_mouse_down", do_button, .method = "mouse_down"},
    {.name = "left_mouse_up", do_button, .method = "mouse_up"},
    {.name = "left_click", do_click, .button = "left", .count = 1},
    {.name = "middle_click", do_click, .button = "middle", .count = 1},
    {.name = "right_click", do_click, .button = "right", .count = 1},
    {.name = "double_click", do_click, .button = "left", .count = 2},
    {.name = "triple_click", do_click, .button = "left", .count = 3},
    {.name = "left_click_drag", do_drag},
    {.name = "scroll", do_scroll},
    {.name = "type", do_type},
    {.name = "key", do_key},
    {.name = "hold_key", do_hold_key},
    {.name = "wait", do_wait},
};

static const char *tool_name(const json_t *call)
{
    return json_get_string(call, "toolset_name", json_get_string(call, "name", ""));
}

static void translate(struct script *script, json_t *call)
{
    const json_t *input = json_object_get(call, "input");
    const char *name = argument(call, "toolset_name") ? json_get_string(call, "name", "")
                                                      : script_text(script, input, "action");
    for (size_t i = 0; i < ARRAY_SIZE(VERBS); i++) {
        if (text_equal(VERBS[i].name, name)) {
            VERBS[i].translate(script, input, &VERBS[i]);
            return;
        }
    }
    script_refuse(script, "unknown action \"%s\"", name);
}

void anthropic_add_text(json_t *content, json_t *text)
{
    json_array_append_new(content, json_pack("{s:s, s:o}", "type", "text", "text", text));
}

void anthropic_add_image(json_t *content, const json_t *picture)
{
    json_t *type = json_sprintf("image/%s", json_get_string(picture, "format", "png"));
    json_array_append_new(content, json_pack("{s:s, s:{s:s, s:o, s:O}}", "type", "image", "source",
                                             "type", "base64", "media_type", type, "data",
                                             json_object_get(picture, "image")));
}

json_t *anthropic_block(const json_t *call, const struct outcome *outcome, const char *skipped,
                        json_t *content)
{
    bool is_error = outcome->failed || outcome->skipped;
    if (is_error) {
        json_array_clear(content);
        anthropic_add_text(content,
                           json_lossy_text(outcome->skipped ? skipped : outcome->err.message));
    } else if (json_array_size(content) == 0) {
        anthropic_add_text(content, json_string("OK"));
    }
    for (size_t i = 0; i < json_array_size(outcome->notices); i++)
        anthropic_add_text(content, json_incref(json_array_get(outcome->notices, i)));

    return json_pack("{s:s, s:O, s:s*, s:o, s:o*}", "type", "tool_result", "tool_use_id",
                     json_object_get(call, "id"), "toolset_name",
                     json_get_string(call, "toolset_name", NULL), "content", content, "is_error",
                     is_error ? json_true() : NULL);
}

static json_t *block(const json_t *call, const struct outcome *outcome)
{
    json_t *content = json_array();
    if (outcome->cursor) {
        struct point at = scale_to_image(
            outcome->scale, (struct point){(int)json_get_integer(outcome->cursor, "x", 0),
                                           (int)json_get_integer(outcome->cursor, "y", 0)});
        anthropic_add_text(content, json_sprintf("X=%d,Y=%d", at.x, at.y));
    }
    if (outcome->screenshot)
        anthropic_add_image(content, outcome->screenshot);
    return anthropic_block(call, outcome, SKIPPED, content);
}

static void refuse_unknown(struct script *script, json_t *call)
{
    script_refuse(script, "this computer has no tool \"%s\"", tool_name(call));
}

static const struct tool UNKNOWN = {.translate = refuse_unknown, .block = block};

static const struct tool COMPUTER = {
    .stops_at_failure = true,
    .image_edge = anthropic_image_edge,
    .translate = translate,
    .observes = true,
    .block = block,
};

static const struct tool *find_tool(const json_t *call)
{
    const char *name = tool_name(call);
    if (text_equal(name, "computer"))
        return &COMPUTER;
    if (text_equal(json_get_string(call, "toolset_name", NULL), "browser"))
        return &tool_anthropic_browser;
    if (text_equal(name, "bash"))
        return &tool_anthropic_bash;
    if (text_equal(name, "str_replace_based_edit_tool") || text_equal(name, "str_replace_editor"))
        return &tool_anthropic_editor;
    return NULL;
}

const struct vendor vendor_anthropic = {
    .name = "anthropic",
    .list = "content",
    .is_call = is_call,
    .check = check,
    .find_tool = find_tool,
    .unknown_tool = &UNKNOWN,
    .image_bytes = 230000, /* 100 of them in base64 are under its 32 MB */
};
