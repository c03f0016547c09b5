/* The key store that Debian's Java takes its CAs from, since it reads neither the system's bundle
 * nor a variable. It is written directly, because keytool would add seconds to a session's start.
 */
#pragma once

#include "common/buffer.h"
#include "common/error.h"

/* Fills the empty `out` with a JKS file with the entries of `old` and then `certificates`, which is
 * a list of base64 texts. Each takes the place of an earlier entry of the same `alias` and
 * position. Returns false if `old` is neither empty nor such a file. No I/O happens here. */
bool java_trust_extend(const struct buffer *old, const char *alias, const json_t *certificates,
                       struct buffer *out);
/* Adds `own` to the store. If there is none, it starts with the certificates of `system`. */
bool java_trust_install(const json_t *system, const json_t *own, struct error *err);
