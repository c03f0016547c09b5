/* Chromium's package of an extension, CRX version 3: a header with a signature, and then a zip
 * file. An extension's id is a hash of the key that signed it. Each package here has a key of its
 * own, which is then thrown away, so its id can never stand for other files. */
#pragma once

#include "common/buffer.h"
#include "common/error.h"
#include "common/guest_extensions.h"

bool crx_write(struct buffer *out, const struct buffer *zip, char id[EXTENSION_ID_LENGTH + 1],
               struct error *err);
