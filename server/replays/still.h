/* A still picture of a replay's screen, drawn by the code that draws screenshots. */
#pragma once

#include "server/screen/screenshot.h"

struct still {
    struct screenshot_options options;
    struct cursor cursor;
};

bool still_is_screenshot(const json_t *event);
/* Takes the options and the cursor of a screenshot's event, which may be hostile. */
bool still_from_event(struct still *still, const json_t *event, struct error *err);
