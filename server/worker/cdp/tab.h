/* The browser's tabs, as Deskbox's own attachment sees them: which is showing, which are loading,
 * and what the replay should hear about. The attachment enables the Page, Network, Console and Log
 * domains and nothing else. */
#pragma once

#include "server/worker/cdp/call.h"
#include "server/worker/cdp/logs.h"

#define CDP_TABS_MAX 1024
/* Longer ones are cut. */
#define CDP_URL_MAX 8192
#define CDP_TITLE_MAX 1024

/* How far a page is from each edge of its window, in pixels. */
struct cdp_margins {
    int left, top, right, bottom;
};

struct cdp_tab {
    struct cdp *cdp;
    TAILQ_ENTRY(cdp_tab) in_cdp;
    char id[CDP_ID_SIZE], session[CDP_ID_SIZE]; /* of the target of type "tab" */
    char name[CDP_ID_SIZE];                     /* the short id that the methods use */
    char context[CDP_ID_SIZE];
    struct cdp_frame page; /* its id is also the page target's; empty until that is attached */
    char *url, *title;

    bool in_window, active; /* parts of Chromium's own interface are tabs too, in no window */
    bool started;           /* we have seen a load begin */
    char pending_loader[CDP_ID_SIZE]; /* the loader of a page that we have not yet seen arrive */
    bool loading, dialog, crashed, closing;
    char dialog_kind[CDP_ID_SIZE];
    char *dialog_text, *dialog_default; /* of the last dialog; the second is a prompt's */
    uint64_t dialog_opened_ns;          /* by uv_hrtime() */
    bool unreachable;                   /* it shows Chromium's error page */
    int status; /* of the last page to arrive since a call began to navigate, or 0 */
    /* Event counters, which a waiter compares to notice the next event. */
    unsigned commits, stops, dialogs;
    struct cdp_margins margins; /* as last measured */

    struct cdp_log console, network;
    bool in_history;           /* it is on its way to a page that may repeat its old messages */
    unsigned resuming;         /* sessions that have yet to repeat their console calls */
    unsigned private_sessions; /* may yet report what happened in a private takeover */

    bool unreported, fetching_title, text_due;
    int64_t reported_ms;
    struct timer report;
    struct cdp_call *call;
    json_t *text; /* the last that was reported */
};

/* For the pipe's own listener. */
void cdp_tabs_attach(struct cdp *cdp);
void cdp_tabs_on_attached(void *owner, struct cdp_session *session, const json_t *params);
void cdp_tabs_on_detached(void *owner, const struct cdp_session *session);
void cdp_tabs_on_event(struct cdp *cdp, const struct cdp_session *session,
                       const struct cdp_message *event);
void cdp_tabs_free(struct cdp *cdp);

/* By the id of either target. */
struct cdp_tab *cdp_tab_find(const struct cdp *cdp, const char *target);
struct cdp_tab *cdp_tab_named(const struct cdp *cdp, const char *name);
/* The tab of a page's session, or of one that was attached through it. */
struct cdp_tab *cdp_tab_of(const struct cdp *cdp, const struct cdp_session *session);
/* Whether what it reports now must stay out of its logs. */
bool cdp_tab_is_private(const struct cdp_tab *tab);
/* Whether Chromium holds back whatever is sent to its page. */
bool cdp_tab_is_blocked(const struct cdp_tab *tab);
/* {url, title} */
json_t *cdp_tab_describe(const struct cdp_tab *tab);
/* From a Target.TargetInfo. */
void cdp_tab_update(struct cdp_tab *tab, const json_t *info);

/* Chromium sends no event when a title changes or another tab comes forward. These are the
 * parameters for Target.getTargets, and what to do with its result: it returns how many tabs are
 * active. */
json_t *cdp_tabs_query(void);
size_t cdp_tabs_update(struct cdp *cdp, const json_t *result);
/* The active tab of the first of `windows` that has one, or else the newest active tab. */
const struct cdp_tab *cdp_tabs_showing(const struct cdp *cdp, const json_t *windows);

/* Gives a name to a tab that is not yet among them. */
void cdp_tabs_name(const struct cdp *cdp, struct cdp_tab *tab);

/* Whether the print dialog is open, as of the last cdp_tabs_update(). */
bool cdp_tabs_printing(const struct cdp *cdp);

/* For a call in the tab that is showing: the tab that `params` names as `tab`, or else that one. If
 * there is none, it fails the call and returns NULL. */
struct cdp_tab *cdp_tab_choose(struct cdp_call *call, const json_t *params);
/* A call whose first step is `act`, for the tab so chosen. `params` is borrowed, and may be NULL.
 */
typedef void cdp_tab_fn(struct cdp_call *call, struct cdp_tab *tab, const json_t *params);
struct cdp_call *cdp_tab_call(struct cdp *cdp, json_t *params, cdp_tab_fn *act, cdp_done_fn *done,
                              void *owner);

/* Chromium exits with its last tab, so this opens a blank one if `target` is about to be that. */
void cdp_tabs_keep_one(struct cdp *cdp, const char *target);
