/* The top-level windows, as the window manager lists them. */
#pragma once

#include "guest-desktop/input/desk.h"

/* [{id, title, class, rect, focused, visible}], topmost first, without panels. */
json_t *windows_list(struct desk *desk);
/* Whether it belongs to another window. */
bool windows_is_dialog(struct desk *desk, Window window);
