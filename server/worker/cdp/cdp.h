/* A session's browser, as the worker sees it: Chromium's one DevTools pipe, shared among clients,
 * and the few things that Deskbox itself asks of pages. docs/cdp.md describes the behaviour.
 *
 * Callbacks come only from the event loop, except on_client_gone, which cdp_detach_all()
 * calls before it returns. They may call anything here but cdp_free(). Every
 * `json_t *` that a callback gets is borrowed. */
#pragma once

#include "common/link.h"
#include "server/worker/cdp/requests.h"

struct cdp;
struct cdp_call;

/* All but `mask` and `on_use` are required. */
struct cdp_ops {
    /* "page.navigated" {url, title}, "page.text" {url, text}, "page.dialog" {url, kind, text},
     * "page.crashed" {url}, "page.popup_blocked" {url} and "browser.restarted" {}. */
    void (*on_event)(void *owner, const char *type, json_t *data);
    /* A client's command that may change something is about to be forwarded. `command` is
     * {method, params}, or {method, params_head, size, sha256} for a long one. Returning false
     * refuses it, and the client gets `err`. */
    bool (*on_command)(void *owner, void *client, json_t *command, struct error *err);
    /* Comes once for each client that was attached, whoever ended it. */
    void (*on_client_gone)(void *owner, void *client);
    /* A request or a load that was being waited for has ended. */
    void (*on_request)(void *owner, enum requests_change change);
    /* Chromium began a download that it will spool as `guid`, or gave it up if `name` and `url` are
     * NULL. Pass either to downloads_announce(). */
    void (*on_download)(void *owner, const char *guid, const char *name, const char *url);
    /* Steals an array of strings, and returns it or a copy with secrets' values masked. */
    json_t *(*mask)(void *owner, json_t *texts);
    /* A client has attached or sent something. Returning false makes it wait for cdp_proceed(). */
    bool (*on_use)(void *owner, void *client);
};

struct cdp *cdp_new(uv_loop_t *loop, const struct cdp_ops *ops, void *owner);
/* Overrides the default limits. `message_bytes` applies to clients, and can only be lowered. */
void cdp_set_limits(struct cdp *cdp, size_t clients, size_t message_bytes);
/* Opens the guest's `cdp` stream, now and whenever Chromium restarts. Call it once the guest has
 * answered `hello`. */
void cdp_connect(struct cdp *cdp, struct link *guest);
/* Lets go of the guest's link, before or right after that is freed. Clients and calls end with
 * `why`, and new ones wait for the next cdp_connect(). Any callback may come from inside. */
void cdp_disconnect(struct cdp *cdp, const struct error *why);
/* Call it before freeing either link. Clients are closed and calls dropped, with no callback. */
void cdp_free(struct cdp *cdp);

/* Takes over `stream`, which carries one CDP message in each message. An error that it is closed
 * with is the WebSocket's close reason; a plain close follows Browser.close. On failure
 * (too many clients) the stream is still the caller's. */
bool cdp_attach(struct cdp *cdp, struct stream *stream, void *client, struct error *err);
/* The same for a client of one target, which an entry of json/list names by `id`. */
bool cdp_attach_target(struct cdp *cdp, const char *target, struct stream *stream, void *client,
                       struct error *err);
/* Disconnects every client, as for a takeover. The caller must refuse new ones meanwhile. */
void cdp_detach_all(struct cdp *cdp, const struct error *why);
/* Lets the clients that on_use held back go on, or refuses what they have sent with `refusal`. */
void cdp_proceed(struct cdp *cdp, const struct error *refusal);
/* Whether a client waits for the answer to a command. */
bool cdp_has_open_commands(const struct cdp *cdp);

/* These are requests_watch(), requests_unwatch() and requests_list(), for all pages. */
void cdp_watch_requests(struct cdp *cdp, bool new_action);
void cdp_unwatch_requests(struct cdp *cdp, bool given_up);
void cdp_list_requests(struct cdp *cdp, json_t *list, size_t most);

/* While a takeover is private, nothing enters the tabs' logs. */
void cdp_set_private(struct cdp *cdp, bool private);

/* Calls. `done` comes once, with a result or an error, unless the call is cancelled first; either
 * way the call is then gone. Each has a deadline of its own. */
typedef void cdp_done_fn(void *owner, json_t *result, const struct error *err);

void cdp_cancel(struct cdp_call *call);

/* The object of json/version, less `webSocketDebuggerUrl`. */
struct cdp_call *cdp_version(struct cdp *cdp, cdp_done_fn *done, void *owner);
/* {items: [{id, type, title, url, description}]}: the entries of json/list, less their URLs. */
struct cdp_call *cdp_list(struct cdp *cdp, cdp_done_fn *done, void *owner);

/* Borrows {url} or {history: "back" | "forward" | "reload"}, with an optional timeout_ms, and acts
 * in the tab that is showing. Gives {url, title, loaded}; `loaded` is false for a page that arrived
 * but was still loading when the time ran out. */
struct cdp_call *cdp_navigate(struct cdp *cdp, const json_t *params, cdp_done_fn *done,
                              void *owner);
/* Ends once pages are in the time zone `name`, a string that is borrowed. */
struct cdp_call *cdp_await_timezone(struct cdp *cdp, const json_t *name, uint64_t timeout_ms,
                                    cdp_done_fn *done, void *owner);
/* {url, title} of the tab that is showing. */
struct cdp_call *cdp_page(struct cdp *cdp, cdp_done_fn *done, void *owner);
/* [x, y, width, height] of that tab's page, in screen pixels. Part of it may be off the screen. */
struct cdp_call *cdp_viewport(struct cdp *cdp, cdp_done_fn *done, void *owner);

/* These do the work of the methods in docs/pages.md, and borrow their checked parameters. */
struct cdp_call *cdp_tab_list(struct cdp *cdp, cdp_done_fn *done, void *owner);
/* The new tab is blank. */
struct cdp_call *cdp_tab_open(struct cdp *cdp, cdp_done_fn *done, void *owner);
struct cdp_call *cdp_tab_switch(struct cdp *cdp, json_t *params, cdp_done_fn *done, void *owner);
struct cdp_call *cdp_tab_close(struct cdp *cdp, json_t *params, cdp_done_fn *done, void *owner);
struct cdp_call *cdp_answer_dialog(struct cdp *cdp, json_t *params, cdp_done_fn *done, void *owner);
struct cdp_call *cdp_console(struct cdp *cdp, json_t *query, cdp_done_fn *done, void *owner);
struct cdp_call *cdp_network(struct cdp *cdp, json_t *query, cdp_done_fn *done, void *owner);
/* Gives {exception}, a text, if the script failed. */
struct cdp_call *cdp_evaluate(struct cdp *cdp, const json_t *params, cdp_done_fn *done,
                              void *owner);

/* Ends once the page that is showing has handled its input and drawn a frame. Gives {focused,
 * wait_ms, after_action_ms}: whether it has the keyboard, and until when it may yet react, counted
 * from now and from the end of the action. Or gives {buttons_only} if the page cannot answer:
 * whether that is because of a dialog that takes no text. */
struct cdp_call *cdp_flush(struct cdp *cdp, int64_t action_age_ms, int pause_ms, cdp_done_fn *done,
                           void *owner);
/* Whether a page is showing a dialog that it opened since that uv_hrtime(). */
bool cdp_dialog_opened_since(const struct cdp *cdp, uint64_t time_ns);
/* {url, origin} of the frame that keys would go to. ERROR_WRONG_STATE if they would go to no page:
 * to the address bar, say, or to another program. Decide by `origin`, which is "null" if opaque. */
struct cdp_call *cdp_focused_frame(struct cdp *cdp, cdp_done_fn *done, void *owner);
