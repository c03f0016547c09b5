/* An operation of Deskbox's own on the browser, run as asynchronous steps. Each step ends by
 * calling exactly one of the functions below, after which it must not touch the call. */
#pragma once

#include "server/worker/cdp/internal.h"

#define CDP_CALL_TIMEOUT_MS 30000

/* `result` is borrowed. */
typedef void cdp_step_fn(struct cdp_call *call, json_t *result);

struct cdp_frame {
    char session[CDP_ID_SIZE], id[CDP_ID_SIZE];
};

struct cdp_call_kind {
    /* Runs once the browser is ready. */
    cdp_step_fn *begin;
    bool in_showing_tab; /* do cdp_call_find_showing() before `begin` */
    /* Must end the call. By default it fails with ERROR_TIMEOUT. */
    void (*on_timeout)(struct cdp_call *call);
    /* Releases what `state` refers to. */
    void (*clean_up)(struct cdp_call *call);
    size_t state_size;
    /* Takes an error from Chromium, which by default fails the call. */
    void (*on_error)(struct cdp_call *call, const struct error *err);
};

struct cdp_call {
    struct cdp *cdp;
    void *state;            /* zeroed at first, and freed with the call */
    struct cdp_frame frame; /* where the call is looking */

    const struct cdp_call_kind *kind;
    TAILQ_ENTRY(cdp_call) in_cdp;
    cdp_done_fn *done;
    void *owner;
    struct timer deadline, wake;
    cdp_step_fn *next, *after;    /* `after` follows an operation that has steps of its own */
    cdp_step_fn *on_tabs_changed; /* runs while a reply is awaited; it may end the call */
    bool waiting, ignore_error;
    json_t *script;
    struct stream *windows;
    struct error *refusal;
};

struct cdp_call *cdp_call_new(struct cdp *cdp, const struct cdp_call_kind *kind,
                              uint64_t timeout_ms, cdp_done_fn *done, void *owner);
/* Starts the call, or starts it over, from the loop. */
void cdp_call_start(struct cdp_call *call, uint64_t delay_ms);
/* A call that does nothing but fail, from the loop. */
struct cdp_call *cdp_call_refused(struct cdp *cdp, const struct error *err, cdp_done_fn *done,
                                  void *owner);

/* An error from Chromium fails the call. */
void cdp_call_ask(struct cdp_call *call, const char *session, const char *method, json_t *params,
                  cdp_step_fn *next);
/* An error from Chromium gives `next` a NULL result. */
void cdp_call_try(struct cdp_call *call, const char *session, const char *method, json_t *params,
                  cdp_step_fn *next);
/* Runs `next` when the state of any tab changes. */
void cdp_call_wait(struct cdp_call *call, cdp_step_fn *next);
/* Fails the call, and returns true, if its page has crashed or shows a dialog, and so would not
 * reply before the deadline. */
bool cdp_call_fail_if_stopped(struct cdp_call *call);
/* Evaluates in the frame, in an isolated world that the page's scripts can neither see nor alter.
 * The result is a Runtime.RemoteObject. */
void cdp_call_evaluate(struct cdp_call *call, const char *expression, bool by_value,
                       cdp_step_fn *next);
/* Moves to a child of the frame, which may be in another process. */
void cdp_call_enter(struct cdp_call *call, const char *frame_id, cdp_step_fn *next);
/* Moves to the main frame of the tab that is showing. */
void cdp_call_find_showing(struct cdp_call *call, cdp_step_fn *next);

void cdp_call_finish(struct cdp_call *call, json_t *result);
void cdp_call_fail(struct cdp_call *call, const struct error *err);

/* Resumes the waiting calls at the next turn of the loop. */
void cdp_calls_wake(struct cdp *cdp);
/* Fails every call, at the next turn of the loop. */
void cdp_calls_fail(struct cdp *cdp, const struct error *why);
