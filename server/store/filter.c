#include "server/store/filter.h"

void filter_free(struct filter *filter)
{
    buffer_free(&filter->sql);
    json_decref(filter->arguments);
}

void filter_add(struct filter *filter, const char *column, const char *value)
{
    if (!value)
        return;
    if (!filter->arguments)
        filter->arguments = json_array();
    /* A unary plus keeps SQLite from using the column's index. */
    buffer_printf(&filter->sql, "%s%s(%s) = ?", filter->sql.length ? " AND " : "",
                  filter->is_narrow ? "+" : "", column);
    json_array_append_new(filter->arguments, json_string(value));
}

void filter_add_narrow(struct filter *filter, const char *column, const char *value)
{
    filter_add(filter, column, value);
    filter->is_narrow |= value != NULL;
}

const char *filter_sql(struct filter *filter)
{
    return filter->sql.length ? buffer_text(&filter->sql) : "true";
}
