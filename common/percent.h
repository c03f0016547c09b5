/* The percent-encoding of URLs. */
#pragma once

#include "common/buffer.h"

/* What needs no escaping anywhere in a URL, besides letters and digits. */
#define PERCENT_UNRESERVED "-._~"

/* Appends `text` with its %XX decoded. A malformed escape stays as it is. */
void percent_decode(struct buffer *out, const char *text, size_t length);
/* Appends `text`, escaping all but letters, digits and the characters in `keep`. */
void percent_encode(struct buffer *out, const char *text, const char *keep);
