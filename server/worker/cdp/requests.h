/* The pages' requests in flight, and which of them the current action is waiting for. Chromium does
 * not say what caused a request, so this goes by when it began, and sets aside those that a page is
 * known to make by itself. No I/O happens here, and the caller gives the time. */
#pragma once

#include "common/memory.h"

#include <jansson.h>

/* Further ones are not waited for. */
#define REQUESTS_MAX 1024

struct requests;

/* What an event did to the requests that are waited for. */
enum requests_change {
    REQUESTS_SAME,
    REQUESTS_POLLED, /* one ended that the page keeps repeating, which is no progress */
    REQUESTS_ENDED,
    REQUESTS_SUBMITTED, /* one ended that sent something to the page's own origin */
    REQUESTS_LOADED,    /* a tab finished loading */
};

/* Where an event came from. */
struct requests_source {
    const char *session;
    const char *top_frame; /* NULL unless the session is a tab's page */
    int64_t now_ms;
};

struct requests *requests_new(void);
void requests_free(struct requests *requests);

/* Requests that begin from now on are waited for. A new action, unlike a longer wait for the last
 * one, forgets those that were given up on. */
void requests_watch(struct requests *requests, bool new_action, int64_t now_ms);
/* Requests that begin from now on are background, and are not waited for. */
void requests_unwatch(struct requests *requests, bool given_up);

/* Whether requests_on_event() has any use for this CDP event. */
bool requests_wants(const char *method);
enum requests_change requests_on_event(struct requests *requests, struct requests_source source,
                                       const char *method, const json_t *params);
/* The tab with this top frame has begun or finished loading. Repeating either is harmless. */
enum requests_change requests_set_loading(struct requests *requests, struct requests_source source,
                                          bool loading);
/* The session's page, frame or worker has gone, and no more will be heard of its requests. */
enum requests_change requests_drop_session(struct requests *requests, const char *session);

/* Appends {type, url?} for each that is waited for, until `list` has `most` items. The type is
 * "navigation", "load" or "request", and a URL has no query. */
void requests_list(struct requests *requests, int64_t now_ms, json_t *list, size_t most);
