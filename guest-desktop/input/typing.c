#include "guest-desktop/input/typing.h"

#include <X11/keysym.h>
#include <stdio.h>
#include <xkbcommon/xkbcommon.h>

#define PERSON_TIMEOUT_MS 2000

/* What would change the meaning of typed keys, and is put back afterwards. */
struct set_aside {
    XkbStateRec state;
    bool repeating;
};

/* Moves the held modifiers without forgetting who holds them. */
static void move_modifiers(struct keyboard *keyboard, bool down)
{
    for (int keycode = 0; keycode < KEYCODES; keycode++)
        if (keyboard->held[keycode] && keymap_is_modifier(&keyboard->keymap, keycode))
            keyboard_send(keyboard, keycode, down);
}

static struct set_aside set_aside(struct keyboard *keyboard)
{
    Display *display = keyboard->x11->display;
    struct set_aside aside = {0};
    XKeyboardState control;
    XkbGetState(display, XkbUseCoreKbd, &aside.state);
    XGetKeyboardControl(display, &control);
    aside.repeating = control.global_auto_repeat == AutoRepeatModeOn;

    /* A server that stalls between a press and its release would repeat the key. */
    XAutoRepeatOff(display);
    XkbLockModifiers(display, XkbUseCoreKbd, LockMask, 0);
    XkbLockGroup(display, XkbUseCoreKbd, 0);
    move_modifiers(keyboard, false);
    return aside;
}

static void put_back(struct keyboard *keyboard, const struct set_aside *aside)
{
    Display *display = keyboard->x11->display;
    move_modifiers(keyboard, true);
    XkbLockGroup(display, XkbUseCoreKbd, aside->state.locked_group);
    XkbLockModifiers(display, XkbUseCoreKbd, LockMask, aside->state.locked_mods & LockMask);
    if (aside->repeating)
        XAutoRepeatOn(display);
}

static void tap_run(struct keyboard *keyboard, const struct stroke *strokes, size_t count)
{
    int shift = keyboard_key(keyboard, XK_Shift_L);
    bool shifted = false;
    for (size_t i = 0; i < count; i++) {
        if (strokes[i].shift != shifted) {
            shifted = strokes[i].shift;
            keyboard_send(keyboard, shift, shifted);
        }
        /* X ignores a press of a key that is down already. */
        keyboard_set(keyboard, strokes[i].keycode, HOLDER_AGENT | HOLDER_PERSON, false);
        keyboard_send(keyboard, strokes[i].keycode, true);
        keyboard_send(keyboard, strokes[i].keycode, false);
    }
    if (shifted)
        keyboard_send(keyboard, shift, false);
}

/* GTK's way to enter a character by its number: Ctrl+Shift+U, the digits, a space. */
static bool type_by_number(struct keyboard *keyboard, uint32_t character, struct error *err)
{
    char keys[16];
    struct stroke strokes[sizeof(keys)] = {0};
    size_t count = (size_t)snprintf(keys, sizeof(keys), "U%x ", character);
    for (size_t i = 0; i < count; i++) {
        strokes[i] = keymap_find(&keyboard->keymap, (uint32_t)keys[i]);
        if (!strokes[i].keycode)
            return error_set(err, ERROR_WRONG_STATE, "the keyboard layout lacks Latin letters");
    }
    keyboard_send(keyboard, keyboard_key(keyboard, XK_Control_L), true);
    tap_run(keyboard, strokes, 1);
    keyboard_send(keyboard, keyboard_key(keyboard, XK_Control_L), false);
    tap_run(keyboard, strokes + 1, count - 1);
    return true;
}

/* Chromium abandons a half-entered number whenever a page moves the focus, even late. But it does
 * type, by itself, a key that GTK has no use for, if its character fits in 16 bits. */
static bool type_past_gtk(struct keyboard *keyboard, Window focus, uint32_t keysym,
                          struct error *err)
{
    struct stroke stroke = {0};
    if (!keyboard_prepare(keyboard, &keysym, 1, 1, &stroke, KEYBOARD_TIMEOUT_MS, err))
        return false;
    keymap_hide_from_gtk(&keyboard->keymap, stroke.keycode);
    if (!keyboard_catch_up(keyboard, focus, KEYBOARD_TIMEOUT_MS, err))
        return false;
    tap_run(keyboard, &stroke, 1);
    return true;
}

/* Types as many of the keysyms as can go without a wait, and returns how many that was. */
static size_t type_run(struct keyboard *keyboard, Window focus, const uint32_t *keysyms,
                       size_t count, struct error *err)
{
    if (keys_gtk_mistakes(keysyms[0])) {
        enum toolkit toolkit = x11_toolkit(keyboard->x11, focus);
        uint32_t character = xkb_keysym_to_utf32(keysyms[0]);
        if (toolkit == TOOLKIT_CHROMIUM && character <= UINT16_MAX)
            return type_past_gtk(keyboard, focus, keysyms[0], err) ? 1 : 0;
        if (toolkit != TOOLKIT_OTHER)
            return type_by_number(keyboard, character, err) ? 1 : 0;
    }

    size_t run = 1;
    while (run < MIN(count, KEYBOARD_RUN_MAX) && !keys_gtk_mistakes(keysyms[run]))
        run++;
    struct stroke strokes[KEYBOARD_RUN_MAX] = {0};
    run = keyboard_prepare(keyboard, keysyms, run, 1, strokes, KEYBOARD_TIMEOUT_MS, err);
    tap_run(keyboard, strokes, run);
    return run;
}

static bool type_keysyms(struct keyboard *keyboard, const uint32_t *keysyms, size_t count,
                         size_t before, size_t after, struct error *err)
{
    struct set_aside aside = set_aside(keyboard);
    size_t sent = 0;
    bool going = true;
    while (going && sent < count) {
        Window focus = x11_focus(keyboard->x11);
        size_t run = type_run(keyboard, focus, keysyms + sent, count - sent, err);
        sent += run;
        bool must_wait = sent < count || keymap_busy(&keyboard->keymap);
        going =
            run > 0 && (!must_wait || keyboard_drain(keyboard, focus, KEYBOARD_TIMEOUT_MS, err));
    }
    put_back(keyboard, &aside);
    return going || error_prefix(err, "stopped after %zu of %zu characters", before + sent,
                                 before + count + after);
}

bool typing_text(struct keyboard *keyboard, const char *text, size_t before, size_t after,
                 struct error *err)
{
    size_t count;
    AUTO_FREE uint32_t *keysyms = keys_from_text(text, &count, err);
    return keysyms && keyboard_begin(keyboard, err) &&
           type_keysyms(keyboard, keysyms, count, before, after, err);
}

/* The keysym that a viewer sends already reflects its locks and its AltGr. */
static uint32_t person_keysym(uint32_t keysym)
{
    switch (keysym) {
    case XK_Caps_Lock:
    case XK_Shift_Lock:
    case XK_Num_Lock:
    case XK_Mode_switch:
    case XK_ISO_Level3_Shift:
    case XK_ISO_Level5_Shift:
    case XK_ISO_Next_Group:
    case XK_VoidSymbol:
        return NoSymbol;
    case XK_ISO_Left_Tab:
        return XK_Tab;
    case XK_Meta_L:
        return XK_Alt_L;
    case XK_Meta_R:
        return XK_Alt_R;
    default:
        return keysym;
    }
}

/* Taps a character that needs Shift here and not on the person's layout, or the other way. */
static void tap_against_shift(struct keyboard *keyboard, struct stroke stroke)
{
    int shifts[] = {keyboard_key(keyboard, XK_Shift_L), keyboard_key(keyboard, XK_Shift_R)};
    for (size_t i = 0; i < ARRAY_SIZE(shifts); i++)
        if (keyboard->held[shifts[i]])
            keyboard_send(keyboard, shifts[i], false);
    tap_run(keyboard, &stroke, 1);
    for (size_t i = 0; i < ARRAY_SIZE(shifts); i++)
        if (keyboard->held[shifts[i]])
            keyboard_send(keyboard, shifts[i], true);
}

bool typing_person(struct keyboard *keyboard, uint32_t keysym, bool down, struct error *err)
{
    keysym = person_keysym(keysym);
    if (keysym == NoSymbol)
        return true;
    if (!down) {
        for (int keycode = 0; keycode < KEYCODES; keycode++)
            if (keyboard->person_keysyms[keycode] == keysym)
                keyboard_set(keyboard, keycode, HOLDER_PERSON, false);
        return true;
    }

    if (!keyboard_begin(keyboard, err))
        return false;
    if (keys_gtk_mistakes(keysym))
        return type_keysyms(keyboard, &keysym, 1, 0, 0, err);
    struct stroke stroke;
    if (!keyboard_prepare(keyboard, &keysym, 1, 1, &stroke, PERSON_TIMEOUT_MS, err))
        return false;

    XkbLockModifiers(keyboard->x11->display, XkbUseCoreKbd, LockMask, 0);
    bool shifted = keyboard->held[keyboard_key(keyboard, XK_Shift_L)] ||
                   keyboard->held[keyboard_key(keyboard, XK_Shift_R)];
    if (keys_is_character(keysym) && stroke.shift != shifted) {
        tap_against_shift(keyboard, stroke);
    } else {
        keyboard->person_keysyms[stroke.keycode] = keysym;
        keyboard_set(keyboard, stroke.keycode, HOLDER_PERSON, true);
    }
    return true;
}
