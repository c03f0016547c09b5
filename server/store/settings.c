#include "server/store/settings.h"

#define SETTINGS_VERSION 1

bool settings_take_version(json_t *file, struct error *err)
{
    json_auto_t *version = json_incref(json_object_get(file, "version"));
    json_object_del(file, "version");
    if (json_integer_value(version) > SETTINGS_VERSION)
        return error_set(err, ERROR_BAD_REQUEST,
                         "it has version %jd, for a newer Deskbox; upgrade this one",
                         (intmax_t)json_integer_value(version));
    return !version || json_integer_value(version) > 0 ||
           error_set(err, ERROR_BAD_REQUEST, "version must be the number %d", SETTINGS_VERSION);
}
