/* What each role is shown of a session's events, on a control socket and on /v1/events alike.
 * docs/api.md has the same table. The replay has every event whole. */
#pragma once

#include "server/protocol/token.h"

/* A new reference to the event itself, to a copy with less in it, or NULL if it is not shown. */
json_t *visibility_of_event(enum role role, json_t *event);
/* The same for what an event of that type would carry, such as an approval or a download. */
json_t *visibility_of_data(enum role role, const char *type, json_t *data);
/* Applies visibility_of_data() to each item of a list's page, which may be NULL, and returns the
 * page. */
json_t *visibility_of_page(enum role role, const char *type, json_t *page);
/* A new reference to a session's record, or to a copy with less in it. */
json_t *visibility_of_session(enum role role, json_t *record);
/* A copy of a tab's {url, title}. */
json_t *visibility_of_tab(enum role role, json_t *page);
/* Whether the role may ask for the events from before it connected. */
bool visibility_has_past(enum role role);
