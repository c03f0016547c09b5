/* From key names and text to X keysyms. No X connection is needed here. */
#pragma once

#include "common/error.h"

#define CHORD_KEYS_MAX 8
#define CHORDS_MAX 64

/* Keys that go down in this order and come up in the reverse. */
struct chord {
    uint32_t keysyms[CHORD_KEYS_MAX];
    size_t count;
};

struct chords {
    struct chord items[CHORDS_MAX];
    size_t count;
};

/* "ctrl+shift+t", or several such with spaces between. */
bool keys_parse(const char *text, struct chords *chords, struct error *err);
/* A list of names, one chord as a string, or NULL for none. */
bool keys_parse_modifiers(const json_t *value, struct chord *chord, struct error *err);
/* Whether one of the chords is Ctrl+C or Ctrl+X, with or without Shift. */
bool keys_include_copy(const struct chords *chords);
/* One keysym for each key that types `text`, to be freed, or NULL if some of it cannot be typed. */
uint32_t *keys_from_text(const char *text, size_t *count, struct error *err);
/* Whether the keysym stands for a visible character, which Shift could turn into another. */
bool keys_is_character(uint32_t keysym);
/* GTK 3 looks for dead keys in only the low 16 bits of a keysym, so it swallows some characters,
 * such as U+FF20, the wide "@". */
bool keys_gtk_mistakes(uint32_t keysym);
