/* Presses keys through XTEST, and remembers who holds which. libxdo's own typing unbinds a spare
 * key before programs have looked it up, so this uses a keymap of its own. */
#pragma once

#include "guest-desktop/input/holder.h"
#include "guest-desktop/input/keymap.h"
#include "guest-desktop/input/keys.h"
#include "guest-desktop/input/x11.h"

/* No more keys than this are ever ahead of the program, so that cancelling stops a text. */
#define KEYBOARD_RUN_MAX 64
#define KEYBOARD_TIMEOUT_MS 30000

struct keyboard {
    struct x11 *x11;
    struct keymap keymap;
    uint8_t held[KEYCODES];            /* enum holder */
    uint32_t person_keysyms[KEYCODES]; /* what the person meant by each key that they hold */
};

void keyboard_init(struct keyboard *keyboard, struct x11 *x11);

bool keyboard_hold(struct keyboard *keyboard, const struct chord *chord, enum holder holder,
                   struct error *err);
/* Lets go of keys that the agent holds. */
bool keyboard_let_go(struct keyboard *keyboard, const struct chord *chord, struct error *err);
/* `holders` is a mask of enum holder. */
void keyboard_release(struct keyboard *keyboard, unsigned holders);

bool keyboard_press(struct keyboard *keyboard, const struct chords *chords, int64_t repeat,
                    int64_t hold_ms, struct error *err);

/* The steps that typing.c shares with the above. */

/* Call this first. It waits for focus changes from earlier input, and reads the layout. */
bool keyboard_begin(struct keyboard *keyboard, struct error *err);
/* The keycode of a keysym that the layout has, or 0. */
int keyboard_key(const struct keyboard *keyboard, uint32_t keysym);
/* Finds keys for at least the first `needed` keysyms, and returns for how many, or 0. */
size_t keyboard_prepare(struct keyboard *keyboard, const uint32_t *keysyms, size_t count,
                        size_t needed, struct stroke *strokes, int64_t timeout_ms,
                        struct error *err);
/* keyboard_set() presses or releases a key for `holders`. keyboard_send() does so without recording
 * it. */
void keyboard_set(struct keyboard *keyboard, int keycode, unsigned holders, bool down);
void keyboard_send(struct keyboard *keyboard, int keycode, bool down);
/* Waits until the program behind `window` has read its events. */
bool keyboard_catch_up(struct keyboard *keyboard, Window window, int64_t timeout_ms,
                       struct error *err);
/* Waits until all keys have been read, which frees the spare keys. `earlier` is the window that had
 * the focus before them, since Enter or Tab may have moved it. */
bool keyboard_drain(struct keyboard *keyboard, Window earlier, int64_t timeout_ms,
                    struct error *err);
