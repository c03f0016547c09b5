/* What the guest gets in place of a site's reply: a page for the browser, a line for the rest. */
#pragma once

#include "common/buffer.h"

enum refusal_kind {
    REFUSAL_NONE,
    REFUSAL_MALFORMED,
    REFUSAL_DENIED,
    REFUSAL_QUARANTINED,
    REFUSAL_TOO_LARGE,
    REFUSAL_UNREACHABLE,
    REFUSAL_BUSY,
};

enum refusal_body {
    REFUSAL_AS_TEXT,
    REFUSAL_AS_PAGE,
    REFUSAL_AS_HEAD,
};

/* Appends a whole response, which announces that the connection closes. `message` is printable
 * UTF-8. */
void refusal_write(struct buffer *out, enum refusal_kind kind, const char *message,
                   enum refusal_body form);
