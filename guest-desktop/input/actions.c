#include "guest-desktop/input/actions.h"

#include "common/json.h"
#include "common/text.h"
#include "guest-desktop/input/typing.h"
#include "guest-desktop/input/windows.h"

static bool read_button(const json_t *params, enum button *button, struct error *err)
{
    static const char *const NAMES[] = {
        [BUTTON_LEFT] = "left", [BUTTON_MIDDLE] = "middle",   [BUTTON_RIGHT] = "right",
        [BUTTON_BACK] = "back", [BUTTON_FORWARD] = "forward",
    };
    const char *name = json_get_string(params, "button", "left");
    for (*button = BUTTON_LEFT; *button <= BUTTON_FORWARD; ++*button)
        if (NAMES[*button] && strcasecmp(NAMES[*button], name) == 0)
            return true;
    return error_set(err, ERROR_BAD_REQUEST,
                     "unknown button \"%s\"; use left, middle, right, back or forward", name);
}

static struct point read_point(const json_t *params)
{
    return (struct point){(int)json_get_integer(params, "x", 0),
                          (int)json_get_integer(params, "y", 0)};
}

/* Holds the `modifiers` for this op and goes to `x` and `y`, where these are given. */
static bool approach(struct devices *devices, const json_t *params, struct error *err)
{
    struct chord modifiers;
    if (!keys_parse_modifiers(json_object_get(params, "modifiers"), &modifiers, err) ||
        !keyboard_hold(&devices->keyboard, &modifiers, HOLDER_CALL, err))
        return false;
    if (json_is_integer(json_object_get(params, "x")))
        pointer_move(&devices->pointer, read_point(params));
    return x11_check_not_cancelled(&devices->x11, err);
}

static bool do_move(struct devices *devices, const json_t *params, json_t *result,
                    struct error *err)
{
    return approach(devices, params, err);
}

static bool do_click(struct devices *devices, const json_t *params, json_t *result,
                     struct error *err)
{
    enum button button;
    if (!read_button(params, &button, err) || !approach(devices, params, err))
        return false;
    pointer_click(&devices->pointer, button, json_get_integer(params, "count", 1));
    return true;
}

static bool do_mouse_down(struct devices *devices, const json_t *params, json_t *result,
                          struct error *err)
{
    enum button button;
    if (!read_button(params, &button, err) || !approach(devices, params, err))
        return false;
    pointer_down(&devices->pointer, button);
    return true;
}

static bool do_mouse_up(struct devices *devices, const json_t *params, json_t *result,
                        struct error *err)
{
    enum button button;
    if (!read_button(params, &button, err) || !approach(devices, params, err))
        return false;
    pointer_up(&devices->pointer, button);
    return true;
}

static bool do_drag(struct devices *devices, const json_t *params, json_t *result,
                    struct error *err)
{
    const json_t *pairs = json_object_get(params, "path");
    size_t count = json_array_size(pairs);
    enum button button;
    if (count == 0)
        return error_set(err, ERROR_BAD_REQUEST, "path needs at least one point");
    if (!read_button(params, &button, err) || !approach(devices, params, err))
        return false;

    AUTO_FREE struct point *path = xcalloc(count, sizeof(*path));
    for (size_t i = 0; i < count; i++) {
        const json_t *pair = json_array_get(pairs, i);
        path[i] = (struct point){(int)json_integer_value(json_array_get(pair, 0)),
                                 (int)json_integer_value(json_array_get(pair, 1))};
    }
    size_t first = count > 1 ? 1 : 0;
    if (first)
        pointer_move(&devices->pointer, path[0]);
    pointer_drag(&devices->pointer, button, path + first, count - first);
    return true;
}

static bool do_scroll(struct devices *devices, const json_t *params, json_t *result,
                      struct error *err)
{
    if (!approach(devices, params, err))
        return false;
    pointer_scroll(&devices->pointer, json_get_integer(params, "dx", 0),
                   json_get_integer(params, "dy", 0));
    return true;
}

static bool do_type(struct devices *devices, const json_t *params, json_t *result,
                    struct error *err)
{
    return typing_text(&devices->keyboard, json_get_string(params, "text", ""),
                       (size_t)json_get_integer(params, "before", 0),
                       (size_t)json_get_integer(params, "after", 0), err);
}

static bool do_key(struct devices *devices, const json_t *params, json_t *result, struct error *err)
{
    struct chords chords;
    if (!keys_parse(json_get_string(params, "keys", ""), &chords, err))
        return false;
    if (keys_include_copy(&chords))
        clipboard_expect_copy(&devices->clipboard);
    return keyboard_press(&devices->keyboard, &chords, json_get_integer(params, "repeat", 1),
                          json_get_integer(params, "hold_ms", 0), err);
}

static bool do_key_down(struct devices *devices, const json_t *params, json_t *result,
                        struct error *err)
{
    struct chords chords;
    bool done = keys_parse(json_get_string(params, "keys", ""), &chords, err);
    for (size_t i = 0; done && i < chords.count; i++)
        done = keyboard_hold(&devices->keyboard, &chords.items[i], HOLDER_AGENT, err);
    return done;
}

static bool do_key_up(struct devices *devices, const json_t *params, json_t *result,
                      struct error *err)
{
    struct chords chords;
    bool done = keys_parse(json_get_string(params, "keys", ""), &chords, err);
    for (size_t i = 0; done && i < chords.count; i++)
        done = keyboard_let_go(&devices->keyboard, &chords.items[i], err);
    return done;
}

static bool release(struct devices *devices, unsigned holders)
{
    pointer_release(&devices->pointer, holders);
    keyboard_release(&devices->keyboard, holders);
    return true;
}

static bool do_release_input(struct devices *devices, const json_t *params, json_t *result,
                             struct error *err)
{
    return release(devices, HOLDER_AGENT);
}

static bool do_cursor(struct devices *devices, const json_t *params, json_t *result,
                      struct error *err)
{
    struct point at = pointer_position(&devices->pointer);
    json_object_set_new(result, "x", json_integer(at.x));
    json_object_set_new(result, "y", json_integer(at.y));
    return true;
}

static bool do_windows(struct devices *devices, const json_t *params, json_t *result,
                       struct error *err)
{
    json_object_set_new(result, "items", windows_list(&devices->x11));
    return true;
}

static bool do_clipboard_get(struct devices *devices, const json_t *params, json_t *result,
                             struct error *err)
{
    json_t *text = clipboard_get(&devices->clipboard, err);
    if (!text)
        return false;
    json_object_set_new(result, "text", text);
    return true;
}

static bool do_clipboard_set(struct devices *devices, const json_t *params, json_t *result,
                             struct error *err)
{
    return clipboard_set(&devices->clipboard, json_get_string(params, "text", ""), err);
}

bool action_flush(struct devices *devices, const json_t *params, json_t *result, struct error *err)
{
    struct x11 *x11 = &devices->x11;
    x11_wait_for_manager(x11);
    Window focus = x11_focus(x11);
    /* A window that the input closed, or opened, has passed the focus on. */
    bool read = x11_ping(x11, focus, KEYBOARD_TIMEOUT_MS) != X11_SILENT && !x11->cancelled &&
                x11_focus(x11) == focus;
    json_object_set_new(result, "read", json_boolean(read));
    json_object_set_new(result, "browser",
                        json_boolean(x11_toolkit(x11, focus) == TOOLKIT_CHROMIUM));
    json_object_set_new(result, "dialog", json_boolean(windows_is_dialog(x11, focus)));
    return true;
}

bool action_person(struct devices *devices, const json_t *params, json_t *result, struct error *err)
{
    if (json_object_get(params, "keysym"))
        return typing_person(&devices->keyboard, (uint32_t)json_get_integer(params, "keysym", 0),
                             json_get_boolean(params, "down", false), err);
    pointer_person(&devices->pointer, read_point(params),
                   (unsigned)json_get_integer(params, "buttons", 0));
    return true;
}

bool action_person_left(struct devices *devices, const json_t *params, json_t *result,
                        struct error *err)
{
    return release(devices, HOLDER_PERSON);
}

bool action_reset(struct devices *devices, const json_t *params, json_t *result, struct error *err)
{
    return release(devices, HOLDER_AGENT | HOLDER_PERSON);
}

action_fn *action_find(const char *op)
{
    static const struct {
        const char *op;
        action_fn *action;
    } ACTIONS[] = {
        {"move", do_move},
        {"click", do_click},
        {"mouse_down", do_mouse_down},
        {"mouse_up", do_mouse_up},
        {"drag", do_drag},
        {"scroll", do_scroll},
        {"type", do_type},
        {"key", do_key},
        {"key_down", do_key_down},
        {"key_up", do_key_up},
        {"release_input", do_release_input},
        {"flush", action_flush},
        {"cursor", do_cursor},
        {"windows", do_windows},
        {"clipboard_get", do_clipboard_get},
        {"clipboard_set", do_clipboard_set},
    };
    for (size_t i = 0; i < ARRAY_SIZE(ACTIONS); i++)
        if (text_equal(ACTIONS[i].op, op))
            return ACTIONS[i].action;
    return NULL;
}

json_t *action_run(action_fn *action, struct devices *devices, const json_t *params,
                   struct error *err)
{
    json_auto_t *result = json_object();
    bool done = action(devices, params, result, err);
    release(devices, HOLDER_CALL);
    XSync(devices->x11.display, False);
    return done ? STEAL(result) : NULL;
}
