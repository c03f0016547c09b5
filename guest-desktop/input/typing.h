/* Makes given characters arrive, whatever the layout has and whatever is held or locked. */
#pragma once

#include "guest-desktop/input/keyboard.h"

/* `text` may be a part of a longer one. An error then counts the characters `before` and `after`.
 */
bool typing_text(struct keyboard *keyboard, const char *text, size_t before, size_t after,
                 struct error *err);
/* A key of the person's own keyboard, whose layout may be any. */
bool typing_person(struct keyboard *keyboard, uint32_t keysym, bool down, struct error *err);
