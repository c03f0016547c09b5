/* OpenAI's `computer` and `computer_use_preview` tools. A call holds one action or a list of them,
 * and is answered by one screenshot, with no place for an error. */
#include "server/worker/dialect/openai.h"

#include "common/limits.h"
#include "common/text.h"

#include <float.h>

#define WAIT_MS 2000

static const char *type_of(const json_t *item)
{
    return json_get_string(item, "type", "computer_call");
}

/* The other items that end in "_call" are OpenAI's own to run, and so is a shell in its container.
 */
static bool is_call(const json_t *item)
{
    static const char *const TYPES[] = {"computer_call",    "shell_call",    "local_shell_call",
                                        "apply_patch_call", "function_call", "custom_tool_call"};
    const char *place = json_get_string(argument(item, "environment"), "type", "local");
    for (size_t i = 0; i < ARRAY_SIZE(TYPES); i++)
        if (text_equal(TYPES[i], type_of(item)))
            return text_equal(place, "local");
    return false;
}

static bool check(const json_t *call, struct error *err)
{
    if (!json_get_string(call, "call_id", NULL))
        return error_set(err, ERROR_BAD_REQUEST,
                         "expected an item such as computer_call, with its call_id, as the model "
                         "sent it");
    const json_t *checks = argument(call, "pending_safety_checks");
    if (checks && !json_is_array(checks))
        return error_set(err, ERROR_BAD_REQUEST, "pending_safety_checks must be a list");
    return json_array_size(json_object_get(call, "actions")) <= LIMIT_BATCH_CALLS ||
           error_set(err, ERROR_TOO_LARGE, "a call has at most %d actions", LIMIT_BATCH_CALLS);
}

static json_t *place(struct script *script, const json_t *action)
{
    return point_to_params(script_point(script, action, "the point"));
}

static void do_click(struct script *script, const json_t *action)
{
    const char *button = json_get_string(action, "button", "left");
    json_t *params = place(script, action);
    json_object_set_new(params, "button",
                        json_string(text_equal(button, "wheel") ? "middle" : button));
    script_add_with_modifiers(script, "click", params, action, "keys");
}

static void do_double_click(struct script *script, const json_t *action)
{
    json_t *params = place(script, action);
    json_object_set_new(params, "count", json_integer(2));
    script_add_with_modifiers(script, "click", params, action, "keys");
}

static void do_move(struct script *script, const json_t *action)
{
    script_add_with_modifiers(script, "move", place(script, action), action, "keys");
}

static void do_drag(struct script *script, const json_t *action)
{
    const json_t *points = json_object_get(action, "path");
    if (json_array_size(points) < 2)
        script_refuse(script, "path needs two points or more");
    json_t *path = json_array();
    for (size_t i = 0; i < json_array_size(points); i++) {
        struct point point = script_point(script, json_array_get(points, i), "the path's point");
        json_array_append_new(path, json_pack("[ii]", point.x, point.y));
    }
    script_add_with_modifiers(script, "drag", json_pack("{s:o}", "path", path), action, "keys");
}

static void do_scroll(struct script *script, const json_t *action)
{
    int dx = notches_from_pixels(script_field(script, action, "scroll_x", -DBL_MAX, DBL_MAX, 0));
    int dy = notches_from_pixels(script_field(script, action, "scroll_y", -DBL_MAX, DBL_MAX, 0));
    json_t *params = place(script, action);
    json_object_update_new(params, json_pack("{s:i, s:i}", "dx", dx, "dy", dy));
    script_add_with_modifiers(script, "scroll", params, action, "keys");
}

static void do_keypress(struct script *script, const json_t *action)
{
    script_add(script, "key", json_pack("{s:o}", "keys", script_chord(script, action, "keys")));
}

static void do_type(struct script *script, const json_t *action)
{
    script_add(script, "type", json_pack("{s:s}", "text", script_text(script, action, "text")));
}

static void do_wait(struct script *script, const json_t *action)
{
    script_add(script, "wait", json_pack("{s:i}", "ms", WAIT_MS));
}

static void translate_action(struct script *script, const json_t *action)
{
    static const struct {
        const char *type;
        void (*translate)(struct script *script, const json_t *action);
    } TYPES[] = {
        {"click", do_click},   {"double_click", do_double_click},
        {"move", do_move},     {"drag", do_drag},
        {"scroll", do_scroll}, {"keypress", do_keypress},
        {"type", do_type},     {"wait", do_wait},
    };

    const char *type = script_text(script, action, "type");
    for (size_t i = 0; i < ARRAY_SIZE(TYPES); i++) {
        if (text_equal(TYPES[i].type, type)) {
            TYPES[i].translate(script, action);
            return;
        }
    }
    /* Every call ends with a screenshot anyway. */
    if (!text_equal(type, "screenshot"))
        script_refuse(script, "unknown action \"%s\"", type);
}

static bool is_flagged(const json_t *call)
{
    return json_array_size(json_object_get(call, "pending_safety_checks")) > 0;
}

static void ask_for_approval(struct script *script, json_t *call)
{
    const json_t *checks = json_object_get(call, "pending_safety_checks");
    AUTO_BUFFER struct buffer message = {0};
    for (size_t i = 0; i < json_array_size(checks); i++) {
        const json_t *pending = json_array_get(checks, i);
        const char *code = json_get_string(pending, "code", "a safety check");
        buffer_printf(&message, "%s%s", i ? "\n" : "", json_get_string(pending, "message", code));
    }
    script_add(script, NULL,
               json_pack("{s:s, s:s, s:O}", "vendor", "openai", "message", buffer_text(&message),
                         "call", call));
}

static void translate(struct script *script, json_t *call)
{
    const json_t *actions = json_object_get(call, "actions");
    const json_t *single = argument(call, "action");
    if (is_flagged(call))
        ask_for_approval(script, call);
    if (json_array_size(actions) == 0 && single)
        translate_action(script, single);
    else if (!json_is_array(actions))
        script_refuse(script, "the call needs action, or a list of actions");

    for (size_t i = 0; i < json_array_size(actions) && !script->refused; i++) {
        script->action = (int)i;
        translate_action(script, json_array_get(actions, i));
        script->committed = json_array_size(script->steps);
    }
}

static json_t *block(const json_t *call, const struct outcome *outcome)
{
    if (!outcome->screenshot)
        return NULL;
    json_t *url = json_sprintf("data:%s;base64,%s", outcome_media_type(outcome),
                               json_get_string(outcome->screenshot, "image", ""));
    return json_pack("{s:s, s:O, s:{s:s, s:o}, s:O*}", "type", "computer_call_output", "call_id",
                     json_object_get(call, "call_id"), "output", "type", "computer_screenshot",
                     "image_url", url, "acknowledged_safety_checks",
                     outcome->approved ? json_object_get(call, "pending_safety_checks") : NULL);
}

static void report(struct script *script, const json_t *call, const struct outcome *outcome)
{
    if (!outcome->skipped || !outcome->screenshot)
        script_screenshot(script);
}

static const struct tool COMPUTER = {
    .stops_at_failure = true,
    .translate = translate,
    .report = report,
    .hides_errors = true,
    .block = block,
};

static const struct tool *find_tool(const json_t *call)
{
    const char *type = type_of(call);
    if (text_equal(type, "computer_call"))
        return &COMPUTER;
    if (text_equal(type, "shell_call"))
        return &tool_openai_shell;
    if (text_equal(type, "local_shell_call"))
        return &tool_openai_local_shell;
    return text_equal(type, "apply_patch_call") ? &tool_openai_patch : NULL;
}

const struct vendor vendor_openai = {
    .name = "openai",
    .list = "output",
    .is_call = is_call,
    .check = check,
    .find_tool = find_tool,
    .image_bytes = 360000, /* 100 of them in base64 are under 50 MB */
    .is_flagged = is_flagged,
};
