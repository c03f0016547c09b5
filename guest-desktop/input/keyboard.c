#include "guest-desktop/input/keyboard.h"

#include <X11/extensions/XTest.h>
#include <X11/keysym.h>
#include <stdio.h>
#include <xkbcommon/xkbcommon.h>

/* No more keys than this are ever ahead of the program, so that cancelling stops the text. */
#define RUN_MAX 64
#define READER_TIMEOUT_MS 30000
#define PERSON_TIMEOUT_MS 2000
/* All that can be done for a program that answers no pings. */
#define BLIND_WAIT_MS 100

/* What would change the meaning of typed keys, and is put back afterwards. */
struct set_aside {
    XkbStateRec state;
    bool repeating;
};

void keyboard_init(struct keyboard *keyboard, struct desk *desk)
{
    *keyboard = (struct keyboard){.desk = desk, .keymap.display = desk->display};
}

void keyboard_free(struct keyboard *keyboard)
{
    keymap_free(&keyboard->keymap);
}

static void send_key(struct keyboard *keyboard, int keycode, bool down)
{
    XTestFakeKeyEvent(keyboard->desk->display, (unsigned)keycode, down, CurrentTime);
}

static void set_key(struct keyboard *keyboard, int keycode, unsigned holders, bool down)
{
    if (keycode && holders_change(&keyboard->held[keycode], holders, down))
        send_key(keyboard, keycode, down);
}

static int key_of(const struct keyboard *keyboard, uint32_t keysym)
{
    return keymap_find(&keyboard->keymap, keysym).keycode;
}

/* Waits until the program behind `window` has read its events. */
static bool catch_up(struct keyboard *keyboard, Window window, int64_t timeout_ms,
                     struct error *err)
{
    enum desk_answer answer = desk_ping(keyboard->desk, window, timeout_ms);
    if (answer == DESK_NO_PING && keymap_busy(&keyboard->keymap))
        desk_pause(keyboard->desk, BLIND_WAIT_MS);
    if (!desk_carry_on(keyboard->desk, err))
        return false;
    return answer != DESK_SILENT ||
           error_set(err, ERROR_TIMEOUT, "the focused program has read no input for %d s",
                     (int)(timeout_ms / 1000));
}

/* Frees the spare keys. `earlier` had the focus before them: Enter or Tab may have moved it. */
static bool settle(struct keyboard *keyboard, Window earlier, int64_t timeout_ms, struct error *err)
{
    if (!catch_up(keyboard, earlier, timeout_ms, err))
        return false;
    Window now = desk_focus(keyboard->desk);
    if (now != earlier && !catch_up(keyboard, now, timeout_ms, err))
        return false;
    keymap_settle(&keyboard->keymap);
    return true;
}

/* Chromium reads the layout through GTK's connection as well as its own, and the news of a change
 * could lose the race against the keys that follow it. */
static bool publish(struct keyboard *keyboard, Window focus, int64_t timeout_ms, struct error *err)
{
    return !keymap_commit(&keyboard->keymap) || focus == None ||
           catch_up(keyboard, focus, timeout_ms, err);
}

/* Returns how many of the keysyms, from the first on, have a key now. */
static size_t claim(struct keyboard *keyboard, const uint32_t *keysyms, size_t count,
                    struct stroke *strokes)
{
    for (size_t i = 0; i < count; i++) {
        strokes[i] = keymap_claim(&keyboard->keymap, keysyms[i], keyboard->held);
        if (!strokes[i].keycode)
            return i;
    }
    return count;
}

/* Finds keys for at least `needed` of the keysyms and returns how many, or 0. */
static size_t prepare(struct keyboard *keyboard, const uint32_t *keysyms, size_t count,
                      size_t needed, struct stroke *strokes, int64_t timeout_ms, struct error *err)
{
    Window focus = desk_focus(keyboard->desk);
    size_t ready = claim(keyboard, keysyms, count, strokes);
    if (ready < needed) {
        if (!settle(keyboard, focus, timeout_ms, err))
            return 0;
        ready = claim(keyboard, keysyms, count, strokes);
    }
    if (!publish(keyboard, focus, timeout_ms, err))
        return 0;
    if (ready >= needed)
        return ready;
    error_set(err, ERROR_WRONG_STATE, "the keyboard layout has no spare key left");
    return 0;
}

static bool begin(struct keyboard *keyboard, struct error *err)
{
    desk_wait_for_manager(keyboard->desk);
    return desk_carry_on(keyboard->desk, err) && keymap_load(&keyboard->keymap, err);
}

static bool chord_down(struct keyboard *keyboard, const struct chord *chord, enum holder holder,
                       struct error *err)
{
    struct stroke strokes[CHORD_KEYS_MAX] = {0};
    if (!prepare(keyboard, chord->keysyms, chord->count, chord->count, strokes, READER_TIMEOUT_MS,
                 err))
        return false;
    for (size_t i = 0; i < chord->count; i++) {
        if (strokes[i].shift)
            set_key(keyboard, key_of(keyboard, XK_Shift_L), holder, true);
        set_key(keyboard, strokes[i].keycode, holder, true);
    }
    return true;
}

static void chord_up(struct keyboard *keyboard, const struct chord *chord, enum holder holder)
{
    for (size_t i = chord->count; i-- > 0;) {
        struct stroke stroke = keymap_find(&keyboard->keymap, chord->keysyms[i]);
        set_key(keyboard, stroke.keycode, holder, false);
        if (stroke.shift)
            set_key(keyboard, key_of(keyboard, XK_Shift_L), holder, false);
    }
}

bool keyboard_hold(struct keyboard *keyboard, const struct chord *chord, enum holder holder,
                   struct error *err)
{
    return chord->count == 0 || (begin(keyboard, err) && chord_down(keyboard, chord, holder, err));
}

bool keyboard_let_go(struct keyboard *keyboard, const struct chord *chord, struct error *err)
{
    if (!begin(keyboard, err))
        return false;
    chord_up(keyboard, chord, HOLDER_AGENT);
    return true;
}

void keyboard_release(struct keyboard *keyboard, unsigned holders)
{
    bool waited = false;
    for (int keycode = 0; keycode < KEYCODES; keycode++) {
        if (!(keyboard->held[keycode] & holders))
            continue;
        /* A click that the manager still holds back would lose its modifiers. */
        if (!waited)
            desk_wait_for_manager(keyboard->desk);
        waited = true;
        set_key(keyboard, keycode, holders, false);
    }
}

bool keyboard_press(struct keyboard *keyboard, const struct chords *chords, int64_t repeat,
                    int64_t hold_ms, struct error *err)
{
    if (!begin(keyboard, err))
        return false;
    for (size_t i = 0; i < (size_t)repeat * chords->count; i++) {
        const struct chord *chord = &chords->items[i % chords->count];
        if (i > 0 && i % RUN_MAX == 0 &&
            !settle(keyboard, desk_focus(keyboard->desk), READER_TIMEOUT_MS, err))
            return false;
        if (!desk_carry_on(keyboard->desk, err) || !chord_down(keyboard, chord, HOLDER_CALL, err))
            return false;
        if (hold_ms > 0)
            desk_pause(keyboard->desk, hold_ms);
        chord_up(keyboard, chord, HOLDER_CALL);
    }
    return true;
}

/* Moves the held modifiers without forgetting who holds them. */
static void move_modifiers(struct keyboard *keyboard, bool down)
{
    for (int keycode = 0; keycode < KEYCODES; keycode++)
        if (keyboard->held[keycode] && keymap_is_modifier(&keyboard->keymap, keycode))
            send_key(keyboard, keycode, down);
}

static struct set_aside set_aside(struct keyboard *keyboard)
{
    Display *display = keyboard->desk->display;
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
    Display *display = keyboard->desk->display;
    move_modifiers(keyboard, true);
    XkbLockGroup(display, XkbUseCoreKbd, aside->state.locked_group);
    XkbLockModifiers(display, XkbUseCoreKbd, LockMask, aside->state.locked_mods & LockMask);
    if (aside->repeating)
        XAutoRepeatOn(display);
}

static void tap_run(struct keyboard *keyboard, const struct stroke *strokes, size_t count)
{
    int shift = key_of(keyboard, XK_Shift_L);
    bool shifted = false;
    for (size_t i = 0; i < count; i++) {
        if (strokes[i].shift != shifted) {
            shifted = strokes[i].shift;
            send_key(keyboard, shift, shifted);
        }
        /* X ignores a press of a key that is down already. */
        set_key(keyboard, strokes[i].keycode, HOLDER_AGENT | HOLDER_PERSON, false);
        send_key(keyboard, strokes[i].keycode, true);
        send_key(keyboard, strokes[i].keycode, false);
    }
    if (shifted)
        send_key(keyboard, shift, false);
}

/* GTK's way to enter a character by its number: Ctrl+Shift+U, the digits, a space. */
static size_t type_by_number(struct keyboard *keyboard, uint32_t keysym)
{
    char keys[16];
    struct stroke strokes[sizeof(keys)];
    size_t count = (size_t)snprintf(keys, sizeof(keys), "U%x ", xkb_keysym_to_utf32(keysym));
    for (size_t i = 0; i < count; i++) {
        strokes[i] = keymap_find(&keyboard->keymap, (uint32_t)keys[i]);
        if (!strokes[i].keycode)
            return 0;
    }
    send_key(keyboard, key_of(keyboard, XK_Control_L), true);
    tap_run(keyboard, strokes, 1);
    send_key(keyboard, key_of(keyboard, XK_Control_L), false);
    tap_run(keyboard, strokes + 1, count - 1);
    return 1;
}

/* Types as many of the keysyms as can go without a wait, and returns how many that was. */
static size_t type_run(struct keyboard *keyboard, Window focus, const uint32_t *keysyms,
                       size_t count, struct error *err)
{
    if (keys_gtk_mistakes(keysyms[0]) && focus != None && desk_uses_gtk(keyboard->desk, focus)) {
        error_set(err, ERROR_WRONG_STATE, "the keyboard layout lacks Latin letters");
        return type_by_number(keyboard, keysyms[0]);
    }

    size_t run = 1;
    while (run < MIN(count, RUN_MAX) && !keys_gtk_mistakes(keysyms[run]))
        run++;
    struct stroke strokes[RUN_MAX] = {0};
    run = prepare(keyboard, keysyms, run, 1, strokes, READER_TIMEOUT_MS, err);
    tap_run(keyboard, strokes, run);
    return run;
}

static bool type_keysyms(struct keyboard *keyboard, const uint32_t *keysyms, size_t count,
                         struct error *err)
{
    struct set_aside aside = set_aside(keyboard);
    size_t sent = 0;
    bool going = true;
    while (going && sent < count) {
        Window focus = desk_focus(keyboard->desk);
        size_t run = type_run(keyboard, focus, keysyms + sent, count - sent, err);
        sent += run;
        bool must_wait = sent < count || keymap_busy(&keyboard->keymap);
        going = run > 0 && (!must_wait || settle(keyboard, focus, READER_TIMEOUT_MS, err));
    }
    put_back(keyboard, &aside);
    return going || error_prefix(err, "stopped after %zu of %zu characters", sent, count);
}

bool keyboard_type(struct keyboard *keyboard, const char *text, struct error *err)
{
    size_t count;
    AUTO_FREE uint32_t *keysyms = keys_from_text(text, &count, err);
    return keysyms && begin(keyboard, err) && type_keysyms(keyboard, keysyms, count, err);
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
    int shifts[] = {key_of(keyboard, XK_Shift_L), key_of(keyboard, XK_Shift_R)};
    for (size_t i = 0; i < ARRAY_SIZE(shifts); i++)
        if (keyboard->held[shifts[i]])
            send_key(keyboard, shifts[i], false);
    tap_run(keyboard, &stroke, 1);
    for (size_t i = 0; i < ARRAY_SIZE(shifts); i++)
        if (keyboard->held[shifts[i]])
            send_key(keyboard, shifts[i], true);
}

bool keyboard_person(struct keyboard *keyboard, uint32_t keysym, bool down, struct error *err)
{
    keysym = person_keysym(keysym);
    if (keysym == NoSymbol)
        return true;
    if (!down) {
        for (int keycode = 0; keycode < KEYCODES; keycode++)
            if (keyboard->person_keysyms[keycode] == keysym)
                set_key(keyboard, keycode, HOLDER_PERSON, false);
        return true;
    }

    if (!begin(keyboard, err))
        return false;
    if (keys_gtk_mistakes(keysym))
        return type_keysyms(keyboard, &keysym, 1, err);
    struct stroke stroke;
    if (!prepare(keyboard, &keysym, 1, 1, &stroke, PERSON_TIMEOUT_MS, err))
        return false;

    XkbLockModifiers(keyboard->desk->display, XkbUseCoreKbd, LockMask, 0);
    bool shifted = keyboard->held[key_of(keyboard, XK_Shift_L)] ||
                   keyboard->held[key_of(keyboard, XK_Shift_R)];
    if (keys_is_character(keysym) && stroke.shift != shifted) {
        tap_against_shift(keyboard, stroke);
    } else {
        keyboard->person_keysyms[stroke.keycode] = keysym;
        set_key(keyboard, stroke.keycode, HOLDER_PERSON, true);
    }
    return true;
}
