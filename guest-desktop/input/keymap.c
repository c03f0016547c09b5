#include "guest-desktop/input/keymap.h"

#include "guest-desktop/input/keys.h"

#include <X11/keysym.h>

#define FIRST_KEYCODE (KEYCODE_NO_KEY + 1)

static uint32_t keysym_at(const struct keymap *keymap, int keycode, int level)
{
    XkbDescPtr layout = keymap->layout;
    if (XkbKeyNumGroups(layout, keycode) == 0 || level >= XkbKeyGroupWidth(layout, keycode, 0))
        return NoSymbol;
    return (uint32_t)XkbKeySymEntry(layout, keycode, level, 0);
}

bool keymap_load(struct keymap *keymap, struct error *err)
{
    if (keymap->layout)
        XkbFreeKeyboard(keymap->layout, 0, True);
    keymap->changed = false;
    keymap->layout = XkbGetMap(keymap->display, XkbAllClientInfoMask, XkbUseCoreKbd);
    if (!keymap->layout)
        return error_set(err, ERROR_GUEST_FAILED, "the X server gave no keyboard layout");

    for (int keycode = FIRST_KEYCODE; keycode <= keymap->layout->max_key_code; keycode++)
        if (keymap->spares[keycode].keysym != keysym_at(keymap, keycode, 0))
            keymap->spares[keycode].keysym = NoSymbol;
    return true;
}

struct stroke keymap_find(const struct keymap *keymap, uint32_t keysym)
{
    /* The second level of other keys takes Num Lock or Alt rather than Shift. */
    int levels = keys_is_character(keysym) ? 2 : 1;
    for (int keycode = FIRST_KEYCODE; keycode <= keymap->layout->max_key_code; keycode++)
        for (int level = 0; level < levels; level++)
            if (keysym_at(keymap, keycode, level) == keysym)
                return (struct stroke){.keycode = (uint8_t)keycode,
                                       .shift = level == 1,
                                       .borrowed = keymap->spares[keycode].keysym != NoSymbol};
    return (struct stroke){0};
}

static int oldest_spare(const struct keymap *keymap, const uint8_t held[KEYCODES])
{
    int oldest = 0;
    for (int keycode = FIRST_KEYCODE; keycode <= keymap->layout->max_key_code; keycode++) {
        uint64_t used = keymap->spares[keycode].used;
        bool spare = keymap->spares[keycode].keysym || !XkbKeyNumGroups(keymap->layout, keycode);
        if (spare && !held[keycode] && !keymap_is_modifier(keymap, keycode) &&
            used <= keymap->uses_read && (!oldest || used < keymap->spares[oldest].used))
            oldest = keycode;
    }
    return oldest;
}

/* With one level, X cannot make a pair of cases of the keysym, and Shift does not matter. */
static bool bind_spare(struct keymap *keymap, int keycode, uint32_t keysym)
{
    int types[XkbNumKbdGroups] = {XkbOneLevelIndex};
    if (XkbChangeTypesOfKey(keymap->layout, keycode, 1, XkbGroup1Mask, types, NULL) != Success)
        return false;
    XkbKeySymEntry(keymap->layout, keycode, 0, 0) = keysym;
    keymap->spares[keycode].keysym = keysym;
    keymap->changed = true;
    return true;
}

struct stroke keymap_claim(struct keymap *keymap, uint32_t keysym, const uint8_t held[KEYCODES])
{
    struct stroke stroke = keymap_find(keymap, keysym);
    if (!stroke.keycode) {
        int keycode = oldest_spare(keymap, held);
        if (keycode && bind_spare(keymap, keycode, keysym))
            stroke = (struct stroke){.keycode = (uint8_t)keycode, .borrowed = true};
    }
    if (stroke.borrowed)
        keymap->spares[stroke.keycode].used = ++keymap->uses;
    return stroke;
}

/* One request for all keys, because every program on the desktop rereads the layout after each.
 * Chromium itself does so only for a new keyboard. The server announces one when a request has
 * another range of keycodes than its own, and never narrows its own. */
static void send_layout(struct keymap *keymap, bool as_new_keyboard)
{
    XkbDescRec layout = *keymap->layout;
    if (as_new_keyboard)
        layout.min_key_code = FIRST_KEYCODE;
    XkbMapChangesRec changes = {
        .changed = XkbKeySymsMask,
        .first_key_sym = FIRST_KEYCODE,
        .num_key_syms = layout.max_key_code - FIRST_KEYCODE + 1,
    };
    XkbChangeMap(keymap->display, &layout, &changes);
    keymap->changed = false;
}

bool keymap_commit(struct keymap *keymap)
{
    if (!keymap->changed)
        return false;
    send_layout(keymap, true);
    return true;
}

void keymap_hide_from_gtk(struct keymap *keymap, int keycode)
{
    bind_spare(keymap, keycode, XK_VoidSymbol);
    send_layout(keymap, false);
}

bool keymap_busy(const struct keymap *keymap)
{
    return keymap->uses > keymap->uses_read;
}

void keymap_mark_read(struct keymap *keymap)
{
    keymap->uses_read = keymap->uses;
}

bool keymap_is_modifier(const struct keymap *keymap, int keycode)
{
    return keycode >= keymap->layout->min_key_code && keycode <= keymap->layout->max_key_code &&
           keymap->layout->map->modmap[keycode] != 0;
}
