/* The `volumes` of a request to create a session. Nothing here does I/O. */
#pragma once

#include "common/json.h"

/* Takes a list of {name, path, read_only} and of "NAME:PATH[:ro]", or one such text; a text may
 * hold several, with commas between. Returns the list that the session's record keeps, of
 * {name, path, read_only, save}, where each path is absolute and plain. */
json_t *mounts_parse(json_t *given, struct error *err);
/* `given` as "/a/b", with no "." and no needless slash, to be freed. The top is "". NULL if it has
 * "..". */
char *mounts_plain_path(const char *given);
