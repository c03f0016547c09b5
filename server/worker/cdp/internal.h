/* What the files of this folder share. Nothing outside it includes this. */
#pragma once

#include "common/timer.h"
#include "server/worker/cdp/cdp.h"
#include "server/worker/cdp/pipe.h"

struct cdp {
    uv_loop_t *loop;
    struct link *guest; /* NULL while disconnected */
    const struct cdp_ops *ops;
    void *owner;
    struct cdp_pipe *pipe;
    size_t client_limit, message_limit;
    bool ready; /* Chromium has answered, and downloads go to the spool */
    bool restarted;
    bool private; /* a private takeover is under way */
    char default_context[CDP_ID_SIZE];

    TAILQ_HEAD(, cdp_client) clients;
    TAILQ_HEAD(, cdp_call) calls;
    TAILQ_HEAD(cdp_tab_list, cdp_tab) tabs; /* oldest first */
    struct requests *requests;
    struct cdp_extensions *extensions; /* NULL until cdp_extensions_set() */
    unsigned focus_searches, evaluations;
    struct refs *refs;
};

/* Points the downloads of a browser context, or of the default one for NULL, at the spool. */
void cdp_spool_downloads(struct cdp *cdp, const char *context);
/* Like cdp_clipped(), but masks secrets first: the part of one that a cut leaves is not recognised.
 */
json_t *cdp_excerpt(const struct cdp *cdp, const json_t *object, const char *key, size_t limit);
/* Whether a cdp_navigate() call is under way. */
bool cdp_navigating(const struct cdp *cdp);
