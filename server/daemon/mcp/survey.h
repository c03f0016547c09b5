/* Finding out what waits for a person in a peer's session. The database knows the approvals, and
 * the worker is asked for its downloads, a page at a time. */
#pragma once

#include "server/daemon/mcp/peer.h"

enum survey_scope {
    SURVEY_NO_DOWNLOADS,
    SURVEY_HELD, /* lists the downloads only if one is held */
    SURVEY_ALL,
};

/* Embed it in its owner, and set the first two members. */
struct survey {
    /* `items` are those of waiting.h, the most urgent first. Both are borrowed. It may free the
     * survey. */
    void (*on_done)(void *owner, json_t *items, json_t *downloads);
    void *owner;

    struct peer *peer;
    struct worker_call listing;
    json_t *downloads;
};

/* It may be done before it returns. In a session that does not run, nothing waits. */
void survey_start(struct survey *survey, struct peer *peer, enum survey_scope scope);
bool survey_is_under_way(const struct survey *survey);
/* Harmless if it is not under way. */
void survey_stop(struct survey *survey);
