#include "server/daemon/volumes/mounts.h"

#include "common/guest_folders.h"
#include "common/limits.h"
#include "common/text.h"
#include "server/daemon/sealed/names.h"
#include "server/protocol/fields.h"

#define HOME "/home/user"
#define PATH_LENGTH_MAX 255

static const struct field MOUNT_FIELDS[] = {
    {"name", FIELD_TEXT, "", true},
    {"path", FIELD_TEXT, "", true, 1, PATH_LENGTH_MAX},
    {"read_only", FIELD_BOOLEAN},
    {0},
};

static bool is_within(const char *path, const char *folder)
{
    const char *rest = text_after(path, folder);
    return rest && (!*rest || *rest == '/');
}

/* A volume belongs to `user`, who must not get to write where root or the browser looks. */
static bool is_the_systems(const char *path)
{
    static const char *const FOLDERS[] = {GUEST_SYSTEM_FOLDERS};
    for (size_t i = 0; i < ARRAY_SIZE(FOLDERS); i++)
        if (is_within(path, FOLDERS[i]))
            return !is_within(path, HOME);
    return !*path;
}

char *mounts_plain_path(const char *given)
{
    AUTO_BUFFER struct buffer path = {0};
    AUTO_FREE char *copy = xstrdup(given);
    for (char *rest = copy, *part; (part = strsep(&rest, "/"));) {
        if (text_equal(part, ".."))
            return NULL;
        if (*part && !text_equal(part, "."))
            buffer_printf(&path, "/%s", part);
    }
    return xstrdup(buffer_text(&path));
}

static json_t *parse_path(const char *given, struct error *err)
{
    AUTO_FREE char *copy = is_within(given, "~") ? xasprintf(HOME "%s", given + 1) : xstrdup(given);
    AUTO_FREE char *printable = xstrdup(copy);
    text_make_printable(printable);
    AUTO_FREE char *path =
        *copy == '/' && text_equal(copy, printable) ? mounts_plain_path(copy) : NULL;
    if (!path)
        error_set(err, ERROR_BAD_REQUEST,
                  "path must start with / or ~, and have no .. and no control character");
    else if (is_the_systems(path))
        error_set(err, ERROR_BAD_REQUEST,
                  "%s belongs to the system; use " HOME ", a folder in it, or one such as /data",
                  printable);
    else
        return json_string(path);
    return NULL;
}

static bool check_apart(const json_t *mounts, const char *name, const char *path, struct error *err)
{
    for (size_t i = 0; i < json_array_size(mounts); i++) {
        const char *other = json_get_string(json_array_get(mounts, i), "path", "");
        if (text_equal(name, json_get_string(json_array_get(mounts, i), "name", "")))
            return error_set(err, ERROR_BAD_REQUEST, "\"%s\" is named twice", name);
        if (is_within(path, other) || is_within(other, path))
            return error_set(err, ERROR_BAD_REQUEST,
                             "%.200s and %.200s overlap; no volume may be inside another", other,
                             path);
    }
    return true;
}

static bool add_mount(json_t *mounts, json_t *given, struct error *err)
{
    json_auto_t *fields = json_deep_copy(given);
    if (json_array_size(mounts) == LIMIT_VOLUMES)
        return error_set(err, ERROR_TOO_LARGE, "a session may have %d at most", LIMIT_VOLUMES);
    if (!json_is_object(fields))
        return error_set(err, ERROR_BAD_REQUEST,
                         "each must be {name, path, read_only} or \"NAME:PATH[:ro]\"");
    if (!fields_check(MOUNT_FIELDS, fields, err))
        return false;
    const char *name = json_get_string(fields, "name", "");
    if (strchr(name, '/') || *name == '.')
        return error_set(err, ERROR_BAD_REQUEST,
                         "a folder of the host cannot be mounted; name a volume, and put the "
                         "files there through a session");
    json_auto_t *path = names_check("volume", name, err)
                            ? parse_path(json_get_string(fields, "path", ""), err)
                            : NULL;
    return path && check_apart(mounts, name, json_string_value(path), err) &&
           json_array_append_new(
               mounts, json_pack("{ss sO sb sn}", "name", name, "path", path, "read_only",
                                 json_get_boolean(fields, "read_only", false), "save")) == 0;
}

static bool add_text(json_t *mounts, const char *text, struct error *err)
{
    AUTO_FREE char *copy = xstrdup(text);
    for (char *rest = copy, *mode; (mode = strsep(&rest, ","));) {
        const char *name = strsep(&mode, ":"), *path = strsep(&mode, ":");
        if (!path || (mode && !text_equal(mode, "ro") && !text_equal(mode, "rw")))
            return error_set(err, ERROR_BAD_REQUEST,
                             "write each as NAME:PATH or NAME:PATH:ro, such as work:" HOME);
        json_auto_t *fields = json_pack("{ss ss sb}", "name", name, "path", path, "read_only",
                                        text_equal(mode, "ro"));
        if (!add_mount(mounts, fields, err))
            return false;
    }
    return true;
}

json_t *mounts_parse(json_t *given, struct error *err)
{
    json_auto_t *list = json_is_array(given) ? json_incref(given) : json_pack("[O]", given);
    json_auto_t *mounts = json_array();
    size_t index;
    json_t *item;
    json_array_foreach(list, index, item)
        if (!(json_is_string(item) ? add_text(mounts, json_string_value(item), err)
                                   : add_mount(mounts, item, err))) {
            error_prefix(err, "volumes");
            return NULL;
        }
    return STEAL(mounts);
}
