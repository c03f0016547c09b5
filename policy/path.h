/* URL paths, and the patterns that match them.
 *
 * Servers disagree about which spellings name the same thing, so a path has two readings. A rule
 * that restricts applies if either matches, and one that permits only if both do. */
#pragma once

#include "common/buffer.h"
#include "common/error.h"

/* What a path may hold unescaped, besides letters and digits. */
#define PATH_PUNCTUATION "/-._~!$&'()*+,;=:@"

struct path {
    char *plain; /* percent-decoded, with slashes merged and dot segments removed */
    char *loose; /* also decoded again, '\' as '/', without ";parameters" and the final slash */
    bool had_dot_segments;
};

#define AUTO_PATH CLEANUP(path_free)

/* Reads `target` up to its query. Fails on a path that encodes a NUL. */
bool path_parse(const char *target, struct path *path, struct error *err);
void path_free(struct path *path);

/* Checks a pattern that a person wrote and returns its normal form, to be freed. A '*' stands for
 * any text, and a final "/" before a final '*' is optional. */
char *path_pattern_parse(const char *text, struct error *err);
bool path_may_match(const struct path *path, const char *pattern);
bool path_surely_matches(const struct path *path, const char *pattern);
/* Whether `pattern` matches all that `other` does. */
bool path_pattern_covers(const char *pattern, const char *other);
