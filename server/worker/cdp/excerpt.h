/* A page as text for a model, a part at a time. It is made from items whose secrets have been
 * masked already, because a value that was quoted or cut in two could no longer be found. Pure. */
#pragma once

#include <jansson.h>
#include <stdbool.h>

/* In characters, with the last line, which says that there is more. */
#define EXCERPT_USUAL 50000
#define EXCERPT_MIN 1000

struct excerpt {
    size_t offset, max_chars; /* `max_chars` is at least EXCERPT_MIN */
    bool incomplete;          /* the items are not all that the page has */
    const char *url;          /* of the page, whose links are given without its origin; or NULL */
};

/* Both give {text, truncated, next?}, where `next` is the offset of the next part. */

/* One indented line for each item. The offset counts items. */
json_t *excerpt_of_items(const json_t *items, struct excerpt excerpt);
/* The items' names, with what scripts/markdown.js has marked escaped. The offset counts
 * characters. */
json_t *excerpt_of_text(const json_t *items, struct excerpt excerpt);
