/* The browser as Anthropic's browser toolset describes it to the model: its tabs, which of them is
 * active, and what has changed. What was last described is kept in the session's memory. */
#pragma once

#include "server/worker/dialect/vendor.h"

/* The member of the toolset's memory with that name, made with `make` if there is none. Borrowed.
 */
json_t *browser_memory(const struct options *options, const char *name, json_t *(*make)(void));

/* These take a result of `tabs`. The item with that id, or NULL. */
const json_t *browser_tab_find(const json_t *tabs, const char *id);
const char *browser_tab_showing(const json_t *tabs);
/* Input reaches only the tab that is showing, so a call with a `tab_id` shows that tab. To the
 * model the tab that it left is still the active one, for as long as no third comes forward. */
const char *browser_tab_active(const struct options *options, const json_t *tabs);
/* Notes that `shown` is about to be showing while `active` is active. Both may be NULL. */
void browser_tab_visit(const struct options *options, const char *active, const char *shown);

/* Adds the steps that browser_state_block() needs. */
void browser_state_gather(struct script *script, bool with_viewport);
/* Whether the downloads are listed to their end. If not, it adds a step that goes on. */
bool browser_state_gathered(struct script *script, const struct outcome *outcome);
/* The browser_state block, or NULL if the tabs could not be listed or the call's new tab is not the
 * active one. Each change of a download is given once. */
json_t *browser_state_block(const struct outcome *outcome);

/* A new string of at most `limit` bytes, with a space for each run of characters that would break
 * or reorder a line. The vendor refuses those in a block's fields. */
json_t *browser_one_line(const char *text, size_t limit);
