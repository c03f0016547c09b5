/* A still picture of a replay's screen, drawn by the code that draws screenshots. */
#pragma once

#include "common/json.h"
#include "server/imaging/screenshot.h"

struct recorded_screenshot {
    struct screenshot_options options;
    struct cursor cursor;
};

bool recorded_screenshot_is(const json_t *event);
/* Takes the options and the cursor of a screenshot's event, which may be hostile. */
bool recorded_screenshot_read(struct recorded_screenshot *recorded, const json_t *event,
                              struct error *err);
