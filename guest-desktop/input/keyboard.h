/* Presses keys through XTEST, and remembers who holds which. libxdo's own typing unbinds a spare
 * key before programs have looked it up, so this uses a keymap of its own. */
#pragma once

#include "guest-desktop/input/desk.h"
#include "guest-desktop/input/holder.h"
#include "guest-desktop/input/keymap.h"
#include "guest-desktop/input/keys.h"

struct keyboard {
    struct desk *desk;
    struct keymap keymap;
    uint8_t held[KEYCODES];            /* enum holder */
    uint32_t person_keysyms[KEYCODES]; /* what the person meant by each key that they hold */
};

void keyboard_init(struct keyboard *keyboard, struct desk *desk);
void keyboard_free(struct keyboard *keyboard);

bool keyboard_hold(struct keyboard *keyboard, const struct chord *chord, enum holder holder,
                   struct error *err);
/* Lets go of keys that the agent holds. */
bool keyboard_let_go(struct keyboard *keyboard, const struct chord *chord, struct error *err);
/* `holders` is a mask of enum holder. */
void keyboard_release(struct keyboard *keyboard, unsigned holders);

bool keyboard_press(struct keyboard *keyboard, const struct chords *chords, int64_t repeat,
                    int64_t hold_ms, struct error *err);
/* Exactly this text, whatever is held or locked. */
bool keyboard_type(struct keyboard *keyboard, const char *text, struct error *err);
/* A key of the person's own keyboard, whose layout may be any. */
bool keyboard_person(struct keyboard *keyboard, uint32_t keysym, bool down, struct error *err);
