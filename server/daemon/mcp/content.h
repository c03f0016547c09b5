/* A call's outcome as a tool's result: text, with any picture or file as a block of its own. */
#pragma once

#include "server/daemon/mcp/console.h"

/* The default of the option `max_bytes`. Claude Desktop refuses a result over 1 MiB, and this much
 * in base64 leaves room for the text. */
#define CONTENT_BYTES_DEFAULT 700000
/* The most bytes of one text, such as a command's output. More would crowd out the model's
 * conversation. */
#define CONTENT_TEXT_LIMIT 30000

/* A tool's result, while it is made. */
struct content {
    json_t *blocks;
    struct console console;
    int64_t max_bytes; /* of a picture */
};

/* Adds blocks for a method's result, which comes from a worker and so may be anything. It may
 * change the result. */
typedef void render_fn(struct content *content, json_t *result);

/* `body` is what the HTTP API would answer: a result, or {"error"}. It is changed. `preface` is a
 * list of texts that come first, and is stolen. `render` may be NULL, for JSON. `content` needs no
 * `blocks`. */
json_t *content_of(struct content content, json_t *body, json_t *preface, render_fn *render);
json_t *content_of_error(const struct error *err);
json_t *content_of_text(const char *text);

/* Moves the `notices` of a result or an error to a list of texts. */
void content_take_notices(json_t *texts, json_t *holder);
/* Steals `text`, which may be NULL. */
void content_add_text(struct content *content, json_t *text);
/* Cuts the middle out of a string that is over the limit, and returns it. */
json_t *content_shorten(json_t *string);
render_fn content_add_json;
