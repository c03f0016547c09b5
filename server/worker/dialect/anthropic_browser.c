/* Anthropic's browser toolset. A call lists the tabs, shows its own if it must, acts, and lists
 * them again for its result. Its points and pictures are the viewport's, which is measured anew for
 * each call. */
#include "common/text.h"
#include "server/worker/dialect/anthropic.h"
#include "server/worker/dialect/browser_result.h"
#include "server/worker/dialect/browser_state.h"

#include <math.h>

/* The toolset's own limits and defaults. */
#define DURATION_MAX_S 30
#define NOTCHES_MAX 10
#define NOTCHES_DEFAULT 3
#define DEPTH_DEFAULT 15
#define DEPTH_MAX 1000
#define REPEAT_MAX 100

/* What a member needs of its tab. */
enum needs {
    NEEDS_NOTHING,
    NEEDS_SHOWING,
    NEEDS_SCREEN, /* it is also in front of other programs, and its viewport is known */
};

struct action {
    const struct member *member;
    const json_t *input;
    const char *tab, *active, *showing; /* ids: the first is the one to act on */
    json_int_t offset;                  /* at which to read the page */
};

struct member {
    const char *name;
    enum needs needs;
    void (*translate)(struct script *script, const struct action *action);
    const char *method, *button;
    int count;
};

/* Arguments */

static struct point point_of(struct script *script, const json_t *input, const char *name)
{
    const json_t *target = argument(input, name);
    const struct scale *scale = script->scale;
    double x = json_number_value(argument(target, "x"));
    double y = json_number_value(argument(target, "y"));
    if (!text_equal(json_get_string(target, "type", NULL), "coordinate"))
        script_refuse(script, "%s must have the type \"coordinate\", with x and y", name);
    else if (x < 0 || y < 0 || x >= scale->image_width || y >= scale->image_height)
        script_refuse(script, "%s (%g, %g) is outside the viewport, which is %dx%d", name, x, y,
                      scale->image_width, scale->image_height);
    return script_point(script, target, name);
}

/* {ref} */
static json_t *element_of(struct script *script, const json_t *input)
{
    const json_t *target = argument(input, "target");
    if (!text_equal(json_get_string(target, "type", NULL), "ref"))
        script_refuse(script,
                      "target must have the type \"ref\", with a ref from read_page or find");
    return json_pack("{s:s}", "ref", script_text(script, target, "ref"));
}

/* {ref} or {x, y} */
static json_t *target_of(struct script *script, const json_t *input)
{
    return text_equal(json_get_string(argument(input, "target"), "type", NULL), "ref")
               ? element_of(script, input)
               : point_to_params(point_of(script, input, "target"));
}

static int duration_ms(struct script *script, const json_t *input)
{
    return (int)round(1000 * script_field(script, input, "duration", 0, DURATION_MAX_S, NAN));
}

/* Tabs and pages */

static void do_navigate(struct script *script, const struct action *action)
{
    const char *url = script_text(script, action->input, "url");
    AUTO_FREE char *lower = xstrdup(url);
    text_make_lower(lower);
    const char *word = text_trim(lower, " \t\r\n");
    bool moves =
        text_equal(word, "back") || text_equal(word, "forward") || text_equal(word, "reload");
    script_add(script, "navigate",
               json_pack("{s:s}", moves ? "history" : "url", moves ? word : url));
}

static void do_new_tab(struct script *script, const struct action *action)
{
    script_add(script, "tab_open", json_object());
}

static void do_switch_tab(struct script *script, const struct action *action)
{
    const char *tab = script_text(script, action->input, "tab_id");
    browser_tab_visit(script->options, NULL, NULL);
    script_add(script, "tab_switch", json_pack("{s:s}", "tab", tab));
}

static void do_close_tab(struct script *script, const struct action *action)
{
    const char *tab = script_text(script, action->input, "tab_id");
    if (!text_equal(tab, action->active) && !text_equal(action->active, action->showing))
        script_add(script, "tab_switch", json_pack("{s:s}", "tab", action->active));
    script_add(script, "tab_close", json_pack("{s:s}", "tab", tab));
}

static void do_read_page(struct script *script, const struct action *action)
{
    const json_t *input = action->input;
    const char *filter = argument(input, "filter") ? script_text(script, input, "filter") : NULL;
    const char *ref = argument(input, "ref") ? script_text(script, input, "ref") : "";
    bool all = text_equal(filter, "all");
    if (filter && !all && !text_equal(filter, "interactive"))
        script_refuse(script, "filter must be all or interactive");
    int depth = (int)script_field(script, input, "depth", 1, DEPTH_MAX, DEPTH_DEFAULT);
    script_add(script, "accessibility",
               json_pack("{s:s, s:s, s:s*, s:s*, s:i, s:s*, s:I}", "source", "page", "format",
                         "outline", "scope", all ? "page" : NULL, "filter", filter, "depth", depth,
                         "ref", ref[0] ? ref : NULL, "offset", action->offset));
}

static void do_page_text(struct script *script, const struct action *action)
{
    script_add(
        script, "read",
        json_pack("{s:s, s:s, s:I}", "format", "text", "scope", "main", "offset", action->offset));
}

static void do_find(struct script *script, const struct action *action)
{
    script_add(script, "find",
               json_pack("{s:s}", "query", script_text(script, action->input, "query")));
}

static void do_read_log(struct script *script, const struct action *action)
{
    const char *method = action->member->method;
    script_add(script, method, browser_result_unread(script->options, method, action->tab));
}

static void do_javascript(struct script *script, const struct action *action)
{
    script_add(script, "evaluate",
               json_pack("{s:s}", "script", script_text(script, action->input, "text")));
}

/* Elements */

static void do_form_input(struct script *script, const struct action *action)
{
    json_t *params = element_of(script, action->input), *value = argument(action->input, "value");
    if (json_is_string(value))
        json_object_set(params, "text", value);
    else if (json_is_number(value))
        json_object_set_new(params, "text", json_sprintf("%.16g", json_number_value(value)));
    else if (json_is_boolean(value))
        json_object_set_new(params, "text", json_string(json_is_true(value) ? "true" : "false"));
    else
        script_refuse(script, "value must be a string, a number or a boolean");
    script_add(script, "fill", params);
}

static void do_upload(struct script *script, const struct action *action)
{
    json_t *params = element_of(script, action->input), *paths = argument(action->input, "paths");
    if (json_array_size(argument(action->input, "document_ids")) > 0 || json_array_size(paths) == 0)
        script_refuse(script, "give paths, of files in /home/user/Uploads or /home/user/Downloads; "
                              "this computer has no document_ids");
    json_object_set(params, "paths", paths);
    script_add(script, "upload", params);
}

static void do_scroll_to(struct script *script, const struct action *action)
{
    script_add(script, "scroll_to", element_of(script, action->input));
}

/* The screen, the pointer and the keyboard */

static void add_screenshot(struct script *script)
{
    const struct scale *scale = script->scale;
    script_add(script, "wait", json_pack("{s:s}", "until", "settled"));
    script_add(script, "screenshot",
               json_pack("{s:[iiii], s:i}", "region", scale->origin.x, scale->origin.y,
                         scale->width, scale->height, "max_edge",
                         MAX(scale->image_width, scale->image_height)));
}

static void do_screenshot(struct script *script, const struct action *action)
{
    add_screenshot(script);
}

static void do_zoom(struct script *script, const struct action *action)
{
    anthropic_zoom(script, action->input);
}

static void do_click(struct script *script, const struct action *action)
{
    json_t *params = target_of(script, action->input);
    json_object_update_new(params, json_pack("{s:s, s:i}", "button", action->member->button,
                                             "count", action->member->count));
    script_add_with_modifiers(script, "click", params, action->input, "modifiers");
}

static void do_hover(struct script *script, const struct action *action)
{
    script_add(script, "move", target_of(script, action->input));
}

static void do_pointer(struct script *script, const struct action *action)
{
    script_add(script, action->member->method,
               point_to_params(point_of(script, action->input, "target")));
}

static void do_drag(struct script *script, const struct action *action)
{
    struct point from = point_of(script, action->input, "from");
    struct point to = point_of(script, action->input, "target");
    script_add(script, "drag", json_pack("{s:[[ii][ii]]}", "path", from.x, from.y, to.x, to.y));
}

static void do_scroll(struct script *script, const struct action *action)
{
    const json_t *input = action->input;
    struct point step = script_direction(script, input, "scroll_direction");
    int amount = (int)script_field(script, input, "scroll_amount", 1, NOTCHES_MAX, NOTCHES_DEFAULT);
    json_t *params = target_of(script, input);
    json_object_update_new(params,
                           json_pack("{s:i, s:i}", "dx", step.x * amount, "dy", step.y * amount));
    script_add(script, "scroll", params);
}

static void do_type(struct script *script, const struct action *action)
{
    script_add(script, "type",
               json_pack("{s:s}", "text", script_text(script, action->input, "text")));
}

static void do_key(struct script *script, const struct action *action)
{
    const char *keys = script_text(script, action->input, "text");
    int repeat = (int)script_field(script, action->input, "repeat", 1, REPEAT_MAX, 1);
    script_add(script, "key", json_pack("{s:s, s:i}", "keys", keys, "repeat", repeat));
}

static void do_hold_key(struct script *script, const struct action *action)
{
    const char *keys = script_text(script, action->input, "text");
    script_add(
        script, "key",
        json_pack("{s:s, s:i}", "keys", keys, "hold_ms", duration_ms(script, action->input)));
}

static void do_wait(struct script *script, const struct action *action)
{
    script_add(script, "wait", json_pack("{s:i}", "ms", duration_ms(script, action->input)));
}

static const struct member MEMBERS[] = {
    {"navigate", NEEDS_SHOWING, do_navigate},
    {"list_tabs", NEEDS_NOTHING, NULL},
    {"new_tab", NEEDS_NOTHING, do_new_tab},
    {"switch_tab", NEEDS_NOTHING, do_switch_tab},
    {"close_tab", NEEDS_NOTHING, do_close_tab},
    {"read_page", NEEDS_SHOWING, do_read_page},
    {"get_page_text", NEEDS_SHOWING, do_page_text},
    {"find", NEEDS_SHOWING, do_find},
    {"read_console", NEEDS_NOTHING, do_read_log, "console"},
    {"read_network", NEEDS_NOTHING, do_read_log, "network"},
    {"javascript_exec", NEEDS_SHOWING, do_javascript},
    {"form_input", NEEDS_SCREEN, do_form_input},
    {"file_upload", NEEDS_SCREEN, do_upload},
    {"scroll_to", NEEDS_SCREEN, do_scroll_to},
    {"screenshot", NEEDS_SCREEN, do_screenshot},
    {"zoom", NEEDS_SCREEN, do_zoom},
    {"left_click", NEEDS_SCREEN, do_click, .button = "left", .count = 1},
    {"right_click", NEEDS_SCREEN, do_click, .button = "right", .count = 1},
    {"middle_click", NEEDS_SCREEN, do_click, .button = "middle", .count = 1},
    {"double_click", NEEDS_SCREEN, do_click, .button = "left", .count = 2},
    {"triple_click", NEEDS_SCREEN, do_click, .button = "left", .count = 3},
    {"hover", NEEDS_SCREEN, do_hover},
    {"mouse_move", NEEDS_SCREEN, do_pointer, "move"},
    {"left_mouse_down", NEEDS_SCREEN, do_pointer, "mouse_down"},
    {"left_mouse_up", NEEDS_SCREEN, do_pointer, "mouse_up"},
    {"left_click_drag", NEEDS_SCREEN, do_drag},
    {"scroll", NEEDS_SCREEN, do_scroll},
    {"type", NEEDS_SCREEN, do_type},
    {"key", NEEDS_SCREEN, do_key},
    {"hold_key", NEEDS_SCREEN, do_hold_key},
    {"wait", NEEDS_NOTHING, do_wait},
};

/* The course of a call */

static const struct member *member_of(const json_t *call)
{
    for (size_t i = 0; i < ARRAY_SIZE(MEMBERS); i++)
        if (text_equal(MEMBERS[i].name, json_get_string(call, "name", NULL)))
            return &MEMBERS[i];
    return NULL;
}

static struct action action_of(const json_t *call, const struct outcome *outcome)
{
    const json_t *input = json_object_get(call, "input");
    const char *named = json_get_string(input, "tab_id", "");
    const json_t *tabs = outcome_result(outcome, "tabs");
    const char *active = browser_tab_active(outcome->options, tabs);
    return (struct action){member_of(call),           input,
                           named[0] ? named : active, active,
                           browser_tab_showing(tabs), browser_result_offset(call, outcome)};
}

/* Its width is 0 if none of the viewport is on the screen. */
static struct scale viewport_of(const json_t *call, const struct outcome *outcome)
{
    const json_t *given = json_object_get(outcome_result(outcome, "tabs"), "viewport");
    int rect[4];
    for (size_t i = 0; i < ARRAY_SIZE(rect); i++)
        rect[i] = (int)json_integer_value(json_array_get(given, i));
    if (rect[2] <= 0 || rect[3] <= 0)
        return (struct scale){0};
    struct scale scale =
        scale_make(rect[2], rect[3],
                   outcome->options->max_edge ?: anthropic_image_edge(call, rect[2], rect[3]));
    scale.origin = (struct point){rect[0], rect[1]};
    return scale;
}

static void list_tabs(struct script *script, const struct member *member)
{
    script_add(script, "tabs",
               member->needs == NEEDS_SCREEN ? json_pack("{s:b}", "viewport", true)
                                             : json_object());
}

static void act(struct script *script, json_t *call, const struct outcome *outcome)
{
    struct action action = action_of(call, outcome);
    struct scale viewport = viewport_of(call, outcome);
    if (action.member->needs != NEEDS_NOTHING && !text_equal(action.tab, action.showing)) {
        script_refuse(script, "another tab has come in front of %.60s; look again", action.tab);
    } else if (action.member->needs == NEEDS_SCREEN && viewport.width == 0) {
        script_refuse(script, "the tab's window is off the screen; open a new tab");
    } else {
        script->scale = &viewport;
        action.member->translate(script, &action);
        script->scale = outcome->scale;
    }
}

static void show_tab(struct script *script, json_t *call, const struct outcome *outcome)
{
    const json_t *tabs = outcome_result(outcome, "tabs");
    struct action action = action_of(call, outcome);
    bool in_front =
        text_equal(action.tab, action.showing) && json_get_boolean(tabs, "focused", true);
    if (!browser_tab_find(tabs, action.tab)) {
        script_refuse(script, "there is no tab \"%.60s\"; call list_tabs", action.tab);
    } else if (in_front || action.member->needs == NEEDS_NOTHING) {
        act(script, call, outcome);
    } else {
        browser_tab_visit(script->options, action.active, action.tab);
        script_add(script, "tab_switch", json_pack("{s:s}", "tab", action.tab));
        list_tabs(script, action.member);
        script->then = act;
    }
}

static void translate(struct script *script, json_t *call)
{
    const struct member *member = member_of(call);
    const json_t *input = json_object_get(call, "input");
    if (argument(input, "tab_id"))
        script_text(script, input, "tab_id");
    if (!member) {
        script_refuse(script, "the browser toolset has no member \"%.60s\"",
                      json_get_string(call, "name", ""));
    } else {
        list_tabs(script, member);
        script->then = member->translate ? show_tab : NULL;
    }
}

static void finish_report(struct script *script, json_t *call, const struct outcome *outcome)
{
    if (!browser_state_gathered(script, outcome))
        script->then = finish_report;
}

static void finish_observing(struct script *script, json_t *call, const struct outcome *outcome)
{
    struct scale viewport = viewport_of(call, outcome);
    if (!browser_state_gathered(script, outcome)) {
        script->then = finish_observing;
    } else if (viewport.width > 0) {
        script->scale = &viewport;
        add_screenshot(script);
        script->scale = outcome->scale;
    }
}

/* The steps that are there already are those of `observe`, which would show the whole screen. */
static void report(struct script *script, const json_t *call, const struct outcome *outcome)
{
    bool observes = json_array_size(script->steps) > 0 && !browser_result_is_state(call);
    json_array_clear(script->steps);
    if (outcome->failed || outcome->skipped)
        return;
    browser_state_gather(script, observes);
    script->then = observes ? finish_observing : finish_report;
}

const struct tool tool_anthropic_browser = {
    .stops_at_failure = true,
    .translate = translate,
    .report = report,
    .observes = true,
    .block = browser_result_block,
};
