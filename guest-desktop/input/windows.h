/* The top-level windows, as the window manager lists them. */
#pragma once

#include "guest-desktop/input/x11.h"

/* [{id, title, class, rect, focused, visible}], topmost first, without panels. */
json_t *windows_list(struct x11 *x11);
/* Whether it belongs to another window. */
bool windows_is_dialog(struct x11 *x11, Window window);
