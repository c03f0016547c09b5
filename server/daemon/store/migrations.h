/* The database's tables, as the steps that made them. */
#pragma once

#include <stddef.h>

/* Step N takes the file from version N to N + 1. A released step never changes. */
extern const char *const MIGRATIONS[];
extern const size_t MIGRATION_COUNT;
