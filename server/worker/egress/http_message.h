/* Reads one HTTP/1 message, and writes its head again. The proxy never passes on the framing that
 * it received, so the two ends cannot disagree about where a message stops. No I/O happens here. */
#pragma once

#include "common/buffer.h"
#include "common/error.h"
#include "common/reader.h"

#include <http_parser.h>

#define HTTP_HEAD_MAX ((size_t)64 * 1024)
#define HTTP_HEADERS_MAX 256
#define HTTP_TARGET_MAX ((size_t)32 * 1024)

enum http_framing {
    HTTP_FRAMING_NONE, /* no body, or for a response one that ends with the connection */
    HTTP_FRAMING_LENGTH,
    HTTP_FRAMING_CHUNKED,
};

struct http_header {
    char *name, *value;
    bool has_secret;
};

struct http_message {
    const char *method; /* static */
    char *target;
    unsigned status;
    char *reason;
    struct http_header *headers;
    size_t header_count;
    bool is_http11;
    bool keep_alive;
    bool is_websocket;     /* it asks for, or agrees to, that upgrade */
    bool accepts_trailers; /* "TE: trailers" */
    enum http_framing framing;
    uint64_t length;
    bool head_done, done;
    bool is_bodiless;              /* it was done with its head */
    struct http_message *trailers; /* only headers; NULL if there are none */

    /* The rest is private. */
    http_parser parser;
    bool answers_head;
    size_t scanned;
    struct buffer *body;
    struct buffer trailer_lines;
    bool in_trailer_value;
};

/* Frees what a zeroed or used message holds and makes it ready to read. For a response, `method` is
 * that of its request; for a request it is NULL. */
void http_message_expect(struct http_message *message, const char *method);
void http_message_free(struct http_message *message);

/* These consume from `input`. A message without a body is `done` with its head. */
enum parse_status http_message_read_head(struct http_message *message, struct buffer *input,
                                         struct error *err);
/* Appends the body, without its framing, to `out`. `ended` says that no more input will come. */
enum parse_status http_message_read_body(struct http_message *message, struct buffer *input,
                                         bool ended, struct buffer *out, struct error *err);
/* Sets the trailers from header lines, less those that may stand only in a head. */
bool http_message_read_trailers(struct http_message *message, const struct buffer *lines,
                                struct error *err);

/* Copies both texts, and checks neither. */
struct http_header *http_message_add(struct http_message *message, const char *name,
                                     const char *value);
/* The first value, or NULL. Names match in any case. */
const char *http_message_get(const struct http_message *message, const char *name);
size_t http_message_count(const struct http_message *message, const char *name);
/* Whether the header is `value` in any case, leaving aside what follows a semicolon. */
bool http_message_is(const struct http_message *message, const char *name, const char *value);
void http_message_remove(struct http_message *message, const char *name);
/* Removes framing and the other headers that concern only one connection. */
void http_message_strip_hops(struct http_message *message);

/* Appends the headers and those for the given framing, but not the empty line. */
void http_message_write_headers(const struct http_message *message, enum http_framing framing,
                                struct buffer *out);
/* Appends a piece of a body, which `last` ends. */
void http_message_write_body(enum http_framing framing, const struct buffer *piece, bool last,
                             struct buffer *out);
