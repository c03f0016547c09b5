/* A WHERE clause that has only the conditions that were asked for. SQLite can use no index for one
 * that is written once for all cases, as in `? IS NULL OR state = ?`. */
#pragma once

#include "common/json.h"

/* Zeroed, it lets every row pass. */
struct filter {
    struct buffer sql;
    json_t *arguments;
    bool is_narrow;
};

void filter_free(struct filter *filter);
#define AUTO_FILTER CLEANUP(filter_free)

/* `column` is SQL of our own. A NULL `value` adds nothing. */
void filter_add(struct filter *filter, const char *column, const char *value);
/* The same for a column in which few rows share a value. Its index is the one to use, so it comes
 * before the others. */
void filter_add_narrow(struct filter *filter, const char *column, const char *value);

const char *filter_sql(struct filter *filter);
