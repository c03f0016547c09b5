/* The folders that Chromium can read and must neither show nor upload: its home, which holds the
 * profile, the spool of downloads, and /proc. Paths are compared as they are written. */
#pragma once

#include <stdbool.h>

/* Whether `path` is such a folder, or lies in one. */
bool private_contains(const char *path);
/* The same, for the home alone. */
bool private_in_home(const char *path);
/* Whether such a folder lies in `folder`. */
bool private_lies_in(const char *folder);
