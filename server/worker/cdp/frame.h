/* A tab's frames, as the scripts that number elements reach them. Chromium gives each CDP session
 * isolated worlds of its own, so these go through the sessions that last as long as the frames. */
#pragma once

#include "server/worker/cdp/call.h"

/* The element that a reference names. */
struct cdp_target {
    char *ref;
    json_t *document; /* as in refs.h */
    int64_t number;
};

/* Moves the call to a child of its frame. Returns false for a malformed id. */
bool cdp_frame_enter(struct cdp_call *call, const char *frame_id);
/* Gives `next` the place of the main frame's viewport on the screen, as the `value` {x, y, width,
 * height, margins}. The margins are those within the window, as {left, top, right, bottom}. It
 * fails the call if the page cannot answer. */
void cdp_frame_measure(struct cdp_call *call, cdp_step_fn *next);
/* The parameters of Page.createIsolatedWorld, for the call's frame. */
json_t *cdp_frame_world(const struct cdp_call *call);
/* The document, as in refs.h, whose script has given `report` in the call's frame. */
json_t *cdp_frame_document(const struct cdp_call *call, json_t *frames, const json_t *report);

/* Looks up `target->ref`, which must be of the tab whose main frame the call is in. */
bool cdp_target_find(const struct cdp_call *call, struct cdp_target *target, struct error *err);
/* Moves the call from that main frame to the target's own. */
bool cdp_target_enter(struct cdp_call *call, const struct cdp_target *target, struct error *err);
/* What a script needs to find the element. */
json_t *cdp_target_for_script(const struct cdp_target *target);
void cdp_target_free(struct cdp_target *target);
