/* A session's time zone and locale. */
#pragma once

#include "common/json.h"

/* Checks a new record's `timezone` and `locale`, and leaves their proper spellings. */
bool region_check(json_t *record, struct error *err);
