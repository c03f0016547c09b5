/* The list that `accessibility` gives for a page. Its items come from scripts in the guest, so each
 * is built anew here from the members that are known, within their limits. Pure. */
#pragma once

#include "common/picture.h"

#include <jansson.h>

/* In bytes, for a role, a name or a value. */
#define OUTLINE_TEXT_MAX 500

/* The members that an item has only if they are true. The list ends with NULL. */
extern const char *const OUTLINE_STATES[];

struct outline {
    json_t *items; /* {role, name, value?, ref?, rect?, ...}, and each state that is true */
    size_t max_items;
    size_t max_text; /* of a name or a value, if more than OUTLINE_TEXT_MAX */
    bool truncated;
    bool unplaced; /* its items need not be in view, and have no `rect` */
    struct refs
        *refs; /* with `document`, these name the next report's elements; both may be NULL */
    json_t *document;
    size_t size; /* of the texts so far */
};

/* Reads [x, y, width, height], clamping each to 16 bits. */
struct rect rect_from_json(const json_t *rect);
json_t *rect_to_json(struct rect box);

/* Parses the JSON text that a script returned, or gives NULL. */
json_t *outline_parse_report(const json_t *text);
/* Appends the `items` of a report, and takes note of its `truncated`. */
void outline_add(struct outline *outline, const json_t *report);
/* The same, but puts them behind the item `after`, as a frame's belong behind its element. */
void outline_insert(struct outline *outline, const json_t *after, const json_t *report);
/* Keeps the `count` items with the highest `score`, best first, and drops that member. */
void outline_rank(struct outline *outline, size_t count);
/* Accounts for a window that covers the page: an item whose centre is under it is cut to its
 * largest visible part, or removed. */
void outline_cover(struct outline *outline, struct rect window);
