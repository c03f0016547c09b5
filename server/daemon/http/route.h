/* An HTTP request as a route's handler sees it. By then its Host, Origin, token and role have been
 * checked. The handler answers once, before it returns or later on the loop; a request stays valid
 * until it is answered, even if its client has left. Every `json_t *` passed in is stolen. */
#pragma once

#include "server/protocol/limits.h"

struct request;

enum route_body {
    BODY_NONE,
    BODY_JSON,   /* an object, read before the handler runs; but for a PUT, none is {} */
    BODY_STREAM, /* the handler calls request_limit_body(), and takes it with request_watch() */
    BODY_SOCKET, /* a WebSocket; the handler calls socket_accept() */
};

/* For routes whose clients speak another product's protocol. Any member may be NULL. */
struct route_dialect {
    const char *token_header; /* in lower case, with its colon */
    /* Steals a JSON answer on its way to the client, and returns what to send. */
    json_t *(*translate)(struct request *request, int status, json_t *body);
    /* Returns true if it has taken the request, to refuse it in a way of its own. */
    bool (*refuse)(void *owner, struct request *request, const struct error *err);
    /* Sets the request's token, in place of the usual check of `secret`, which may be NULL. */
    bool (*authenticate)(void *owner, struct request *request, const char *secret,
                         struct error *err);
    bool any_origin; /* its address is its only credential, so any site's page may call it */
};

/* A table of routes ends with a zeroed entry. */
struct route {
    const char *verb;
    const char *pattern; /* "/v1/replays/{id}/events" */
    unsigned roles;
    void (*handle)(void *owner, struct request *request); /* as given to http_add_routes() */
    enum route_body body;
    const char *summary;
    const struct field *fields; /* if given, a JSON body is checked against them */
    const struct route_dialect *dialect;
};

const struct limits *request_limits(const struct request *request);
const struct token *request_token(const struct request *request);
/* Whether its token, if it has one, is still good. */
bool request_check_token(const struct request *request, struct error *err);
/* The path segment that stood for "{name}", decoded. */
const char *request_part(const struct request *request, const char *name);
/* A query parameter, decoded, or NULL. */
const char *request_query(const struct request *request, const char *name);
/* All of them: an object with an array of strings for each name. Borrowed. */
json_t *request_queries(const struct request *request);
/* The same as it would follow "?" in an address. The caller frees it. */
char *request_query_string(const struct request *request);
/* Leaves `value` alone if the parameter is absent. */
bool request_query_number(const struct request *request, const char *name, uint64_t maximum,
                          uint64_t *value, struct error *err);
/* ?limit=, or its default. */
bool request_list_limit(const struct request *request, size_t *limit, struct error *err);
/* ?cursor= and ?limit=. */
bool request_page(const struct request *request, struct page *page, struct error *err);
/* Borrowed. */
json_t *request_body(const struct request *request);
/* The project that the request acts in: the token's, or ?project= for the first admin token. */
const char *request_project(const struct request *request);

/* The Idempotency-Key header, or NULL. */
const char *request_key(const struct request *request);
/* "http://host:port", or the public URL: how the client reaches this server. */
const char *request_base_url(const struct request *request);
/* Of the body, or -1 if it is chunked. */
int64_t request_length(const struct request *request);
/* Refuses a length over `most` now, and a chunked body when it gets there. Without this, a chunked
 * one may have call_bytes. `limit_name` is the name in /v1/info, or NULL. */
bool request_limit_body(struct request *request, uint64_t most, const char *limit_name,
                        struct error *err);
/* Lets the client send nothing for longer than socket_dead_s. TCP keepalives still check on it. */
void request_allow_silence(struct request *request);

/* Any of these may be NULL, except that on_body needs on_leave. None comes once the request is
 * answered. */
struct request_ops {
    /* For BODY_STREAM: a piece of the body; or none, once it is whole. */
    void (*on_body)(void *owner, const void *data, size_t size);
    /* The answer was congested and is no longer. */
    void (*on_drain)(void *owner);
    /* The client has left, or its chunks are malformed or too many. It comes once, and the request
     * still needs its answer. */
    void (*on_leave)(void *owner);
};

void request_watch(struct request *request, const struct request_ops *ops, void *owner);
/* For on_leave. If the body was at fault, this also takes the place of any error in JSON. */
const struct error *request_why_left(const struct request *request);
/* Stops reading the body, or goes on. */
void request_pause(struct request *request, bool paused);

/* Adds a header to the coming answer. */
void respond_header(struct request *request, const char *name, const char *value);
/* Makes the coming answer a download that a browser neither sniffs nor runs. */
void respond_as_attachment(struct request *request, const char *file_name);

void respond_json(struct request *request, int status, json_t *body);
void respond_error(struct request *request, const struct error *err);
void respond_bytes(struct request *request, const char *content_type, const void *data,
                   size_t size);
/* The first `size` bytes of a file, at the client's pace. Takes over `fd`. */
void respond_file(struct request *request, const char *content_type, int fd, uint64_t size);
/* Answers with `body` and 200, or with `err` if `body` is NULL. */
void respond_outcome(struct request *request, json_t *body, const struct error *err);

/* An answer in pieces: start, write, and finish with `whole` false if it was cut short. `size` is
 * -1 if it is not known. */
void respond_start(struct request *request, int status, const char *content_type, int64_t size);
void respond_write(struct request *request, const void *data, size_t size);
bool respond_congested(const struct request *request);
void respond_finish(struct request *request, bool whole);
