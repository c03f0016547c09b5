/* Undoes the escaping that text gets on its way to a site, so that a search finds it as it was
 * typed. No I/O happens here. */
#pragma once

#include "common/buffer.h"

#define UNESCAPE_LAYERS_MAX 3 /* as for JSON in a form, in the address of a redirect */

/* Appends `text` less one layer of percent-encoding, JSON's escapes and HTML's common references,
 * and says whether it had any. The result is UTF-8 with no NUL: a byte that is not is taken for
 * Latin-1, in which older sites take their forms. */
bool unescape(struct buffer *out, const char *text);
