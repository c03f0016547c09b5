/* A session's `userMetadata`, and the queries that find sessions by it. No I/O happens here. */
#pragma once

#include "common/json.h"

#define USER_METADATA_BYTES 4096

/* Reads user_metadata['a']['b']:'value' as {path: ["a", "b"], value}. */
json_t *user_metadata_parse_query(const char *text, struct error *err);
/* A NULL `query` matches everything. */
bool user_metadata_matches(const json_t *metadata, const json_t *query);
