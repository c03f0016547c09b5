/* References to elements, such as "ref_7". Each document numbers its own elements, in
 * scripts/world.js, and this gives those numbers names that are unique in the session. No name is
 * ever given twice, so an old one can only be stale. Pure. */
#pragma once

#include "common/error.h"

/* A document takes its references in blocks. Past this many, the oldest block becomes stale. */
#define REFS_BLOCK_SIZE 100
#define REFS_BLOCKS_MAX 10000

struct refs;

struct refs *refs_new(void);
void refs_free(struct refs *refs);

/* How many blocks have been used. A table that follows another in one session skips those. */
int64_t refs_used(const struct refs *refs);
void refs_skip(struct refs *refs, int64_t used);

/* `document` is {session, world, frames}: the CDP session and the id of the isolated world that
 * numbered the element, and the ids of the frames from the tab's down to its own. It is kept, and
 * must not change. Gives NULL for a number that no script would give. */
json_t *refs_name(struct refs *refs, json_t *document, int64_t number);
/* Gives the document, which is borrowed until the next refs_name(), and the element's number. */
json_t *refs_find(const struct refs *refs, const char *ref, int64_t *number, struct error *err);
/* Says that `ref` is stale because its "page" or its "element" has `gone`. Returns false. */
bool refs_stale(struct error *err, const char *ref, const char *gone);
