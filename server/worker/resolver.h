/* A worker's copies of the files that name lookups read. A host replaces those by renaming, which a
 * mount of the file itself would not follow. */
#pragma once

#include "common/error.h"

#include <sys/types.h>

/* Makes `folder`, which becomes the worker's /etc, and brings the copies in it up to date. */
bool resolver_copy(const char *folder, struct error *err);
/* Keeps them so until the process `worker` has ended. */
void resolver_follow(const char *folder, pid_t worker);
