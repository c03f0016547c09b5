/* Which key gives which keysym. What the layout lacks is bound to one of its spare keycodes and
 * left there until that keycode is the one longest unused.
 *
 * A program looks a key up when it gets round to the event, not when the key was pressed. So a
 * spare key that has been pressed is busy, and keeps its meaning, until keymap_mark_read(). */
#pragma once

#include "common/error.h"

#include <X11/XKBlib.h>

#define KEYCODES 256
#define KEYCODE_NO_KEY 8 /* the kernel never sends it, and Chromium ignores it */

/* `keycode` is 0 for no key. */
struct stroke {
    uint8_t keycode;
    bool shift;
    bool borrowed;
};

struct keymap {
    Display *display;
    XkbDescPtr layout;
    struct {
        uint32_t keysym; /* what we bound here, or 0 */
        uint64_t used;
    } spares[KEYCODES];
    uint64_t uses, uses_read; /* a spare key is busy if `used` is after `uses_read` */
    bool changed;
};

/* Reads the layout, which any program may have changed since the last call. */
bool keymap_load(struct keymap *keymap, struct error *err);

/* Among the layout's keys and those bound already. */
struct stroke keymap_find(const struct keymap *keymap, uint32_t keysym);
/* Finds or binds a key that is about to be pressed. Gives none if every spare key is busy or, by
 * `held`, down. */
struct stroke keymap_claim(struct keymap *keymap, uint32_t keysym, const uint8_t held[KEYCODES]);
/* Sends the new bindings, and says whether there were any. */
bool keymap_commit(struct keymap *keymap);
/* Blanks a spare key in a way that GTK notices and Chromium does not. */
void keymap_hide_from_gtk(struct keymap *keymap, int keycode);

bool keymap_busy(const struct keymap *keymap);
/* Records that every key pressed so far has been read, so that the spare keys can be reused. */
void keymap_mark_read(struct keymap *keymap);
bool keymap_is_modifier(const struct keymap *keymap, int keycode);
