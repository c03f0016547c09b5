/* The database's tables, as the steps that made them. */
#pragma once

#include <stddef.h>

/* The first step makes version 2, the oldest that was released, and each later one the next. A
 * released step never changes. */
extern const char *const MIGRATIONS[];
extern const size_t MIGRATION_COUNT;
