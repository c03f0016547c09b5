/* The manifest of an exported set of replays: the hash of each file and what the set lacks, under
 * the server's signature. docs/replay-format.md describes it. */
#pragma once

#include "recorder/format/verify.h"

#define MANIFEST_VERSION 1
#define MANIFEST_FILE "manifest.json"
#define MANIFEST_SIGNATURE_FILE "manifest.sig"

/* Hashes a whole file. */
bool manifest_hash(int fd, struct sha256_hex *hash, struct error *err);

/* Checks an unpacked set, and each replay in it. Returns {verdict, message, replays, lacks}, or
 * NULL if it cannot be read. A set that lacks something is VERDICT_UNSEALED, and is called
 * "incomplete". */
json_t *manifest_verify(int folder, const struct key_set *keys, enum verdict *verdict,
                        struct error *err);
