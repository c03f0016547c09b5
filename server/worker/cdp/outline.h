/* The list that `accessibility` gives for a page. Its items come from scripts in the guest, so each
 * is built anew here from the members that are known, within their limits. Pure. */
#pragma once

#include "common/memory.h"

#include <jansson.h>

/* In bytes, for a role, a name or a value. */
#define OUTLINE_TEXT_MAX 500

/* In screen pixels. */
struct box {
    int x, y, width, height;
};

struct outline {
    json_t *items; /* {role, name, value?, rect}, and each state that is true */
    size_t max_items;
    size_t max_text; /* of a name or a value, if more than OUTLINE_TEXT_MAX */
    bool truncated;
};

/* Reads [x, y, width, height]. Whatever that holds, every edge fits a screen's coordinates. */
struct box box_read(const json_t *rect);
json_t *box_write(struct box box);

/* Parses the JSON text that a script returned, or gives NULL. */
json_t *outline_parse_report(const json_t *text);
/* Appends the `items` of a report, and takes note of its `truncated`. */
void outline_add(struct outline *outline, const json_t *report);
/* For a window above the page. An item whose centre is under it shrinks, or else goes. */
void outline_cover(struct outline *outline, struct box window);
