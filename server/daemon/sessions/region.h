/* A session's time zone and locale. */
#pragma once

#include "server/protocol/session_record.h"

/* Checks a new record's `timezone` and `locale`, and leaves their proper spellings. */
bool region_check(struct session_record *record, struct error *err);
