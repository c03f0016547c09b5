#include "server/daemon/sessions/options.h"

#include "server/daemon/sessions/sessions.h"

#include <string.h>

static size_t count_fields(const struct field *fields)
{
    size_t count = 0;
    while (fields[count].name)
        count++;
    return count;
}

struct field *options_fields(const struct field *own)
{
    size_t first = count_fields(own), rest = count_fields(SESSION_FIELDS);
    struct field *all = xcalloc(first + rest + 1, sizeof(*all));
    memcpy(all, own, first * sizeof(*all));
    memcpy(all + first, SESSION_FIELDS, rest * sizeof(*all));
    return all;
}

json_t *options_for_session(const struct field *own, const json_t *options)
{
    json_t *fields = json_deep_copy(options);
    for (; own->name; own++)
        json_object_del(fields, own->name);
    return fields;
}

bool options_check(const struct field *own, json_t *options, const struct limits *limits,
                   struct error *err)
{
    AUTO_FREE struct field *all = options_fields(own);
    if (!fields_check_within(all, options, limits, err))
        return false;
    json_auto_t *fields = options_for_session(own, options);
    if (json_object_get(options, "session") && json_object_size(fields))
        return error_set(err, ERROR_BAD_REQUEST,
                         "%s is for opening a session, and this connection has one already",
                         json_object_iter_key(json_object_iter(fields)));
    return true;
}
