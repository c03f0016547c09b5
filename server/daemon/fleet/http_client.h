/* JSON over HTTP, from the server's loop and without blocking it: libcurl's multi interface. */
#pragma once

#include "common/json.h"

#include <uv.h>

struct http_client_request {
    const char *verb, *url;
    const char *socket; /* a Unix socket to use in place of the URL's host, or NULL */
    const char *header; /* one more line, or NULL */
    const json_t *body; /* or NULL */
    long timeout_ms;
};

struct http_answer {
    int status;          /* 0 if there was no answer */
    const char *problem; /* why there was no answer, or else the body's text */
    json_t *body;        /* NULL unless it is JSON */
    uint64_t index;      /* X-Nomad-Index */
};

typedef void http_done(void *owner, const struct http_answer *answer);

/* `ca_pem`, which may be NULL, takes the place of the system's authorities. It is borrowed. */
struct http_client *http_client_new(uv_loop_t *loop, const char *ca_pem);
/* Every call, now and from now on, fails. Free it once the loop is idle. */
void http_client_close(struct http_client *http);
void http_client_free(struct http_client *http);

/* `done` comes exactly once, and never from inside a function of this file. */
struct http_call *http_client_send(struct http_client *http,
                                   const struct http_client_request *request, http_done *done,
                                   void *owner);
/* Hangs up. `done` still comes, with no answer and the literal `why` as the problem. */
void http_client_cancel(struct http_call *call, const char *why);
