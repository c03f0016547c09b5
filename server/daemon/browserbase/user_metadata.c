#include "server/daemon/browserbase/user_metadata.h"

#include "common/text.h"

json_t *user_metadata_parse_query(const char *text, struct error *err)
{
    json_auto_t *path = json_array();
    const char *at = text_after(text, "user_metadata"), *name;
    while (at && (name = text_after(at, "['"))) {
        size_t length = strcspn(name, "'");
        json_array_append_new(path, json_lossy(name, length));
        at = text_after(name + length, "']");
    }
    const char *value = at && json_array_size(path) ? text_after(at, ":'") : NULL;
    if (value && text_ends_with(value, "'") && !strstr(value, "user_metadata['"))
        return json_pack("{sO so}", "path", path, "value", json_lossy(value, strlen(value) - 1));
    error_set(err, ERROR_BAD_REQUEST,
              "q must be one condition of the form user_metadata['run']['id']:'value'");
    return NULL;
}

bool user_metadata_matches(const json_t *metadata, const json_t *query)
{
    const json_t *path = json_object_get(query, "path");
    for (size_t i = 0; i < json_array_size(path); i++)
        metadata = json_object_get(metadata, json_string_value(json_array_get(path, i)));
    return !query || json_equal(metadata, json_object_get(query, "value"));
}
