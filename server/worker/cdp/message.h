/* One CDP message, taken apart only as far as routing needs. No I/O happens here.
 *
 * Jansson cannot carry messages through: they reach 100 MiB, and Chromium's strings may hold lone
 * surrogates and NULs. So the envelope is found by a check of the syntax that builds nothing, and
 * written anew around the untouched bytes of its body. The check is strict JSON, which is narrower
 * than what Chromium reads, so the two never disagree about where a value ends. */
#pragma once

#include "common/buffer.h"
#include "common/error.h"

/* Room for a session's, target's, frame's or download's id. */
#define CDP_ID_SIZE 65
#define CDP_METHOD_SIZE 128

struct cdp_span {
    const char *text;
    size_t length;
};

struct cdp_message {
    bool has_id;
    int32_t id;
    char method[CDP_METHOD_SIZE]; /* empty in a reply */
    char session[CDP_ID_SIZE];    /* empty for the connection's own session */
    const char *body_name;        /* "params", "result" or "error"; NULL if there is no body */
    struct cdp_span body;         /* an object, within the text that was parsed; or empty */
};

/* Unknown members are dropped. After a failure `message` holds what came before the fault. */
bool cdp_message_parse(struct cdp_message *message, const void *text, size_t length,
                       struct error *err);
/* The message is `head`, then its body, then `tail`. */
void cdp_message_frame(const struct cdp_message *message, struct buffer *head, struct buffer *tail);

/* The body as an object, with U+FFFD for each lone surrogate and NUL. */
json_t *cdp_message_body(const struct cdp_message *message, struct error *err);

/* Copies an id, which is made of letters, digits, dots, dashes and underscores. */
bool cdp_id_copy(char id[CDP_ID_SIZE], const char *text);
/* The string at `key`, cut to `limit` bytes at a character's edge. Never NULL. */
json_t *cdp_clipped(const json_t *object, const char *key, size_t limit);
