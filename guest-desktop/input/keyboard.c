#include "guest-desktop/input/keyboard.h"

#include <X11/extensions/XTest.h>
#include <X11/keysym.h>

/* How long to wait for a program that answers no pings. */
#define BLIND_WAIT_MS 100

void keyboard_init(struct keyboard *keyboard, struct x11 *x11)
{
    *keyboard = (struct keyboard){.x11 = x11, .keymap.display = x11->display};
    /* XTEST's first event announces a new keyboard. Let that be now, and not within a text. */
    XTestFakeKeyEvent(x11->display, KEYCODE_NO_KEY, False, CurrentTime);
}

void keyboard_send(struct keyboard *keyboard, int keycode, bool down)
{
    XTestFakeKeyEvent(keyboard->x11->display, (unsigned)keycode, down, CurrentTime);
}

void keyboard_set(struct keyboard *keyboard, int keycode, unsigned holders, bool down)
{
    if (keycode && holders_change(&keyboard->held[keycode], holders, down))
        keyboard_send(keyboard, keycode, down);
}

int keyboard_key(const struct keyboard *keyboard, uint32_t keysym)
{
    return keymap_find(&keyboard->keymap, keysym).keycode;
}

bool keyboard_catch_up(struct keyboard *keyboard, Window window, int64_t timeout_ms,
                       struct error *err)
{
    enum x11_answer answer = x11_ping(keyboard->x11, window, timeout_ms);
    if (answer == X11_NO_PING && keymap_busy(&keyboard->keymap))
        x11_pause(keyboard->x11, BLIND_WAIT_MS);
    if (!x11_check_not_cancelled(keyboard->x11, err))
        return false;
    return answer != X11_SILENT ||
           error_set(err, ERROR_TIMEOUT, "the focused program has read no input for %d s",
                     (int)(timeout_ms / 1000));
}

bool keyboard_drain(struct keyboard *keyboard, Window earlier, int64_t timeout_ms,
                    struct error *err)
{
    if (!keyboard_catch_up(keyboard, earlier, timeout_ms, err))
        return false;
    Window now = x11_focus(keyboard->x11);
    if (now != earlier && !keyboard_catch_up(keyboard, now, timeout_ms, err))
        return false;
    keymap_mark_read(&keyboard->keymap);
    return true;
}

/* Sends the layout and waits for the program. Chromium reads the layout through GTK's connection as
 * well as its own, so keys could otherwise overtake the change. */
static bool publish(struct keyboard *keyboard, Window focus, int64_t timeout_ms, struct error *err)
{
    return !keymap_commit(&keyboard->keymap) || focus == None ||
           keyboard_catch_up(keyboard, focus, timeout_ms, err);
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

size_t keyboard_prepare(struct keyboard *keyboard, const uint32_t *keysyms, size_t count,
                        size_t needed, struct stroke *strokes, int64_t timeout_ms,
                        struct error *err)
{
    Window focus = x11_focus(keyboard->x11);
    size_t ready = claim(keyboard, keysyms, count, strokes);
    if (ready < needed) {
        if (!keyboard_drain(keyboard, focus, timeout_ms, err))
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

bool keyboard_begin(struct keyboard *keyboard, struct error *err)
{
    x11_wait_for_manager(keyboard->x11);
    return x11_check_not_cancelled(keyboard->x11, err) && keymap_load(&keyboard->keymap, err);
}

static bool chord_down(struct keyboard *keyboard, const struct chord *chord, enum holder holder,
                       struct error *err)
{
    struct stroke strokes[CHORD_KEYS_MAX] = {0};
    if (!keyboard_prepare(keyboard, chord->keysyms, chord->count, chord->count, strokes,
                          KEYBOARD_TIMEOUT_MS, err))
        return false;
    for (size_t i = 0; i < chord->count; i++) {
        if (strokes[i].shift)
            keyboard_set(keyboard, keyboard_key(keyboard, XK_Shift_L), holder, true);
        keyboard_set(keyboard, strokes[i].keycode, holder, true);
    }
    return true;
}

static void chord_up(struct keyboard *keyboard, const struct chord *chord, enum holder holder)
{
    for (size_t i = chord->count; i-- > 0;) {
        struct stroke stroke = keymap_find(&keyboard->keymap, chord->keysyms[i]);
        keyboard_set(keyboard, stroke.keycode, holder, false);
        if (stroke.shift)
            keyboard_set(keyboard, keyboard_key(keyboard, XK_Shift_L), holder, false);
    }
}

bool keyboard_hold(struct keyboard *keyboard, const struct chord *chord, enum holder holder,
                   struct error *err)
{
    return chord->count == 0 ||
           (keyboard_begin(keyboard, err) && chord_down(keyboard, chord, holder, err));
}

bool keyboard_let_go(struct keyboard *keyboard, const struct chord *chord, struct error *err)
{
    if (!keyboard_begin(keyboard, err))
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
            x11_wait_for_manager(keyboard->x11);
        waited = true;
        keyboard_set(keyboard, keycode, holders, false);
    }
}

bool keyboard_press(struct keyboard *keyboard, const struct chords *chords, int64_t repeat,
                    int64_t hold_ms, struct error *err)
{
    if (!keyboard_begin(keyboard, err))
        return false;
    for (size_t i = 0; i < (size_t)repeat * chords->count; i++) {
        const struct chord *chord = &chords->items[i % chords->count];
        if (i > 0 && i % KEYBOARD_RUN_MAX == 0 &&
            !keyboard_drain(keyboard, x11_focus(keyboard->x11), KEYBOARD_TIMEOUT_MS, err))
            return false;
        if (!x11_check_not_cancelled(keyboard->x11, err) ||
            !chord_down(keyboard, chord, HOLDER_CALL, err))
            return false;
        if (hold_ms > 0)
            x11_pause(keyboard->x11, hold_ms);
        chord_up(keyboard, chord, HOLDER_CALL);
    }
    return true;
}
