/* A page's elements: reading them, and asking about the one that a reference names. These are
 * calls as in cdp.h, in the tab that is showing. Their JSON arguments are borrowed. */
#pragma once

#include "server/worker/cdp/cdp.h"

enum cdp_reading {
    CDP_READ_VIEW,    /* what is in view, with each item's `rect` in screen pixels */
    CDP_READ_PAGE,    /* all of the page */
    CDP_READ_TEXT,    /* its text, as the names of items, for excerpt_of_text() */
    CDP_READ_MATCHES, /* what fits the `query`, best first */
};

/* Gives {items, truncated, url, title}, or {pdf: true} if only what is in view can be read.
 * `options` may have the `ref` of the element to read, and whatever the reading's script takes.
 * `most` counts items, or characters of text. */
struct cdp_call *cdp_read(struct cdp *cdp, enum cdp_reading reading, json_t *options, size_t most,
                          cdp_done_fn *done, void *owner);
/* What is in view, with long texts whole and no references. It fails rather than wait for the
 * page. */
struct cdp_call *cdp_text_in_view(struct cdp *cdp, cdp_done_fn *done, void *owner);

/* Puts a question to scripts/element.js, which `request` names as `ask`, and gives its answer. That
 * comes from the guest; only its `element` and `cover`, which are {ref, role, name}, have been
 * checked. A stale reference is an error. */
struct cdp_call *cdp_element(struct cdp *cdp, const char *ref, json_t *request, cdp_done_fn *done,
                             void *owner);

/* Gives the guest's files at `paths` to a file input. For any other element it calls `press`, once,
 * and gives them to the file chooser that opens next. It then has no deadline worth waiting for. */
struct cdp_call *cdp_upload(struct cdp *cdp, const char *ref, json_t *paths,
                            void (*press)(void *owner), cdp_done_fn *done, void *owner);
/* Inserts text where the focus is, all at once and with no keys, as an input method does. */
struct cdp_call *cdp_insert_text(struct cdp *cdp, const char *text, cdp_done_fn *done, void *owner);

/* The table of references, for refs_used() and refs_skip(). */
struct refs *cdp_refs(struct cdp *cdp);
