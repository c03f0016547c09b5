/* Gemini's computer use: the current functions and those of the 2.5 preview, as generateContent or
 * the Interactions API sends them. Points lie on a grid of 1000 by 1000, whatever the screen. */
#include "server/worker/dialect/vendor.h"

#include "common/limits.h"
#include "common/text.h"

#include <float.h>
#include <math.h>

#define GRID 1000
#define SCROLL_DEFAULT_PIXELS 300
#define SCROLL_AT_DEFAULT_GRID 800
#define LEGACY_WAIT_S 5
#define SEARCH_URL "https://www.google.com/"

#define SKIPPED "Not executed: an earlier action in this turn failed."

struct function {
    const char *name;
    void (*translate)(struct script *script, const json_t *args, const struct function *function);
    const char *word; /* a method, a button, a URL or a direction in the history */
    int number;       /* clicks, seconds or grid units; for typing, 1 presses Enter by default */
};

/* A call may come bare or inside its Part, which the Python SDK spells with an underscore. */
static const json_t *unwrap(const json_t *call)
{
    return argument(call, "functionCall") ?: argument(call, "function_call") ?: call;
}

static bool is_interaction(const json_t *call)
{
    return text_equal(json_get_string(call, "type", NULL), "function_call");
}

static const json_t *args_of(const json_t *call)
{
    return argument(unwrap(call), "args") ?: argument(unwrap(call), "arguments");
}

/* A Part of another kind has only fields of its own, such as `text`. */
static bool is_call(const json_t *item)
{
    if (argument(item, "type"))
        return is_interaction(item);
    return unwrap(item) != item || argument(item, "name") || args_of(item) ||
           json_object_size(item) == 0;
}

static bool check(const json_t *call, struct error *err)
{
    if (!json_get_string(is_interaction(call) ? call : unwrap(call), "name", NULL))
        return error_set(err, ERROR_BAD_REQUEST,
                         "expected a function call, with name and args, as the model sent it");
    return !is_interaction(call) || json_get_string(call, "id", NULL) ||
           error_set(err, ERROR_BAD_REQUEST, "a function_call step needs its id");
}

static const char *intent(const json_t *call)
{
    return json_get_string(args_of(call), "intent", NULL);
}

static struct point grid_point(struct script *script, const json_t *args, const char *x,
                               const char *y)
{
    double across = script_field(script, args, x, 0, GRID - 1, NAN);
    double down = script_field(script, args, y, 0, GRID - 1, NAN);
    return (struct point){(int)(across * script->scale->width / GRID),
                          (int)(down * script->scale->height / GRID)};
}

static json_t *place(struct script *script, const json_t *args)
{
    return point_to_params(grid_point(script, args, "x", "y"));
}

static void press(struct script *script, const char *keys)
{
    script_add(script, "key", json_pack("{s:s}", "keys", keys));
}

static void do_nothing(struct script *script, const json_t *args, const struct function *function)
{
}

static void do_pointer(struct script *script, const json_t *args, const struct function *function)
{
    script_add(script, function->word, place(script, args));
}

static void do_click(struct script *script, const json_t *args, const struct function *function)
{
    json_t *params = place(script, args);
    json_object_update_new(
        params, json_pack("{s:s, s:i}", "button", function->word, "count", function->number));
    script_add(script, "click", params);
}

/* Google's guide and its sample program name the arguments differently. */
static void do_drag(struct script *script, const json_t *args, const struct function *function)
{
    bool guide = argument(args, "start_x");
    struct point from = grid_point(script, args, guide ? "start_x" : "x", guide ? "start_y" : "y");
    struct point to = grid_point(script, args, guide ? "end_x" : "destination_x",
                                 guide ? "end_y" : "destination_y");
    script_add(script, "drag", json_pack("{s:[[ii][ii]]}", "path", from.x, from.y, to.x, to.y));
}

static void add_scroll(struct script *script, struct point at, struct point step, double pixels)
{
    int notches = notches_from_pixels(pixels);
    script_add(script, "scroll",
               json_pack("{s:i, s:i, s:i, s:i}", "x", at.x, "y", at.y, "dx", step.x * notches, "dy",
                         step.y * notches));
}

static void do_scroll(struct script *script, const json_t *args, const struct function *function)
{
    struct point step = script_direction(script, args, "direction");
    int side = step.x ? script->scale->width : script->scale->height;
    double pixels = SCROLL_DEFAULT_PIXELS;
    if (argument(args, "magnitude_in_pixels"))
        pixels = script_field(script, args, "magnitude_in_pixels", 0, DBL_MAX, NAN);
    else if (argument(args, "magnitude") || function->number)
        pixels =
            script_field(script, args, "magnitude", 0, DBL_MAX, function->number) / GRID * side;
    add_scroll(script, grid_point(script, args, "x", "y"), step, pixels);
}

static void do_scroll_document(struct script *script, const json_t *args,
                               const struct function *function)
{
    struct point step = script_direction(script, args, "direction");
    struct point centre = {script->scale->width / 2, script->scale->height / 2};
    if (step.y)
        press(script, step.y > 0 ? "Page_Down" : "Page_Up");
    else
        add_scroll(script, centre, step, centre.x);
}

static void do_type(struct script *script, const json_t *args, const struct function *function)
{
    script_add(script, "type", json_pack("{s:s}", "text", script_text(script, args, "text")));
    if (json_get_boolean(args, "press_enter", function->number))
        press(script, "Return");
}

static void do_type_at(struct script *script, const json_t *args, const struct function *function)
{
    script_add(script, "click", place(script, args));
    if (json_get_boolean(args, "clear_before_typing", true))
        press(script, "ctrl+a Delete");
    do_type(script, args, function);
}

static void do_key(struct script *script, const json_t *args, const struct function *function)
{
    json_t *chord = script_chord(script, args, argument(args, "keys") ? "keys" : "key");
    script_add(script, function->word, json_pack("{s:o}", "keys", chord));
}

static void do_wait(struct script *script, const json_t *args, const struct function *function)
{
    double seconds =
        script_field(script, args, "seconds", 0, LIMIT_WAIT_MS / 1e3, function->number);
    script_add(script, "wait", json_pack("{s:i}", "ms", (int)round(seconds * 1000)));
}

/* The model often leaves the scheme out, and `navigate` accepts that. */
static void do_navigate(struct script *script, const json_t *args, const struct function *function)
{
    const char *url = function->word ? function->word : script_text(script, args, "url");
    script_add(script, "navigate", json_pack("{s:s}", "url", url));
}

static void do_history(struct script *script, const json_t *args, const struct function *function)
{
    script_add(script, "navigate", json_pack("{s:s}", "history", function->word));
}

static const struct function FUNCTIONS[] = {
    {"click", do_click, "left", 1},
    {"double_click", do_click, "left", 2},
    {"triple_click", do_click, "left", 3},
    {"middle_click", do_click, "middle", 1},
    {"right_click", do_click, "right", 1},
    {"mouse_down", do_pointer, "mouse_down", 0},
    {"mouse_up", do_pointer, "mouse_up", 0},
    {"move", do_pointer, "move", 0},
    {"drag_and_drop", do_drag, NULL, 0},
    {"scroll", do_scroll, NULL, 0},
    {"type", do_type, NULL, 0},
    {"press_key", do_key, "key", 0},
    {"hotkey", do_key, "key", 0},
    {"key_down", do_key, "key_down", 0},
    {"key_up", do_key, "key_up", 0},
    {"wait", do_wait, NULL, 1},
    {"take_screenshot", do_nothing, NULL, 0},
    {"navigate", do_navigate, NULL, 0},
    {"go_back", do_history, "back", 0},
    {"go_forward", do_history, "forward", 0},

    /* Only in the preview's set. */
    {"open_web_browser", do_nothing, NULL, 0},
    {"wait_5_seconds", do_wait, NULL, LEGACY_WAIT_S},
    {"search", do_navigate, SEARCH_URL, 0},
    {"click_at", do_click, "left", 1},
    {"hover_at", do_pointer, "move", 0},
    {"type_text_at", do_type_at, NULL, 1},
    {"key_combination", do_key, "key", 0},
    {"scroll_document", do_scroll_document, NULL, 0},
    {"scroll_at", do_scroll, NULL, SCROLL_AT_DEFAULT_GRID},
};

/* Every safety decision counts as flagged unless it is known to be harmless. */
static bool is_flagged(const json_t *call)
{
    const json_t *safety = argument(args_of(call), "safety_decision");
    const char *decision = json_get_string(safety, "decision", "");
    return safety && strcasecmp(decision, "regular") != 0 && strcasecmp(decision, "allowed") != 0;
}

static void ask_for_approval(struct script *script, json_t *call)
{
    const json_t *safety = argument(args_of(call), "safety_decision");
    if (strncasecmp(json_get_string(safety, "decision", ""), "block", strlen("block")) == 0) {
        script_refuse(script, "Gemini has blocked this action, and nobody can allow it: %.300s",
                      json_get_string(safety, "explanation", "it gives no reason"));
        script->why.code = ERROR_POLICY_DENIED;
        return;
    }
    script_add(script, NULL,
               json_pack("{s:s, s:s, s:O}", "vendor", "gemini", "message",
                         json_get_string(safety, "explanation", "the model asks for confirmation"),
                         "call", call));
}

static const struct function *find_function(const json_t *call)
{
    for (size_t i = 0; i < ARRAY_SIZE(FUNCTIONS); i++)
        if (text_equal(FUNCTIONS[i].name, json_get_string(unwrap(call), "name", "")))
            return &FUNCTIONS[i];
    return NULL;
}

static void translate(struct script *script, json_t *call)
{
    const struct function *function = find_function(call);
    if (is_flagged(call))
        ask_for_approval(script, call);
    if (function)
        function->translate(script, args_of(call), function);
    else
        script_refuse(script, "unknown function \"%s\"", json_get_string(unwrap(call), "name", ""));
}

static void report(struct script *script, const json_t *call, const struct outcome *outcome)
{
    if (outcome->skipped)
        return;
    script_screenshot(script);
    script_add(script, "page", json_object());
}

static json_t *response_of(const struct outcome *outcome)
{
    json_t *error = outcome->skipped  ? json_string(SKIPPED)
                    : outcome->failed ? json_lossy_text(outcome->err.message)
                                      : NULL;
    return json_pack("{s:s, s:o*, s:s*, s:O*}", "url", json_get_string(outcome->page, "url", ""),
                     "error", error, "safety_acknowledgement", outcome->approved ? "true" : NULL,
                     "notices", json_array_size(outcome->notices) ? outcome->notices : NULL);
}

static json_t *interaction_step(const json_t *call, const struct outcome *outcome, json_t *image)
{
    json_auto_t *response = response_of(outcome);
    AUTO_BUFFER struct buffer text = {0};
    json_write(&text, response);
    json_t *result = json_pack("[{s:s, s:s}]", "type", "text", "text", buffer_text(&text));
    if (image)
        json_array_append_new(result, json_pack("{s:s, s:s, s:O}", "type", "image", "mime_type",
                                                outcome_media_type(outcome), "data", image));
    return json_pack("{s:s, s:O, s:O, s:o, s:o*}", "type", "function_result", "call_id",
                     json_object_get(call, "id"), "name", json_object_get(call, "name"), "result",
                     result, "is_error", outcome->failed || outcome->skipped ? json_true() : NULL);
}

static json_t *block(const json_t *call, const struct outcome *outcome)
{
    json_t *image = json_object_get(outcome->screenshot, "image");
    if (is_interaction(call))
        return interaction_step(call, outcome, image);

    json_t *parts = image ? json_pack("[{s:{s:s, s:O}}]", "inlineData", "mimeType",
                                      outcome_media_type(outcome), "data", image)
                          : NULL;
    return json_pack("{s:{s:s*, s:O, s:o, s:o*}}", "functionResponse", "id",
                     json_get_string(unwrap(call), "id", NULL), "name",
                     json_object_get(unwrap(call), "name"), "response", response_of(outcome),
                     "parts", parts);
}

static const struct tool COMPUTER = {
    .stops_at_failure = true,
    .translate = translate,
    .report = report,
    .block = block,
};

static const struct tool *find_tool(const json_t *call)
{
    return find_function(call) ? &COMPUTER : NULL;
}

const struct vendor vendor_gemini = {
    .name = "gemini",
    .list = "parts",
    .is_call = is_call,
    .check = check,
    .find_tool = find_tool,
    .unknown_tool = &COMPUTER,
    .intent = intent,
    .image_bytes = 145000, /* 100 of them in base64 are under 20 MB */
    .is_flagged = is_flagged,
};
