#include "server/cli/config.h"

#include "common/text.h"
#include "server/cli/flags.h"
#include "server/cli/verbs.h"
#include "server/daemon/config/config.h"
#include "server/machine/image/service_user.h"

#include <pwd.h>
#include <unistd.h>

static json_t *with_numbers_quoted(json_t *object)
{
    json_t *copy = json_copy(object), *value;
    const char *name;
    json_object_foreach(object, name, value) {
        AUTO_FREE char *text = json_dumps(value, JSON_ENCODE_ANY);
        if (*name == '#')
            json_object_del(copy, name);
        else if (!json_is_string(value))
            json_object_set_new(copy, name, json_string(text));
    }
    return copy;
}

/* Converts a value to the field's type: one string may stand for a list of one, and a number may be
 * quoted or not. */
static json_t *coerce(const struct field *field, json_t *value)
{
    uint64_t number;
    if (field->types == FIELD_TEXT_OBJECT && json_is_object(value))
        return with_numbers_quoted(value);
    if (!json_is_string(value) || field->types & FIELD_TEXT)
        return json_incref(value);
    if (field->types & FIELD_INTEGER &&
        text_to_unsigned(json_string_value(value), INT64_MAX, &number))
        return json_integer((json_int_t)number);
    return field->types & FIELD_TEXT_LIST ? json_pack("[O]", value) : json_incref(value);
}

static bool take_members(json_t *options, json_t *file, const struct field *fields,
                         struct error *err)
{
    const char *name;
    json_t *value;
    json_object_foreach(file, name, value) {
        /* JSON has no comments, so a member whose name starts with '#' serves as one. */
        if (*name == '#')
            continue;
        const struct field *field = flags_find(fields, name, err);
        if (!field)
            return false;
        if (text_equal(field->name, "config"))
            return error_set(err, ERROR_BAD_REQUEST, "one file cannot name another");
        if (json_object_get(options, field->name))
            return error_set(err, ERROR_BAD_REQUEST, "%s is there twice", field->name);
        json_object_set_new(options, field->name, coerce(field, value));
    }
    return fields_check(fields, options, err);
}

json_t *config_read(const char *path, const struct field *fields, struct error *err)
{
    json_auto_t *file = json_object();
    json_auto_t *options = json_object();
    if (!verbs_read_body(file, path, err))
        return NULL;
    if (config_take_version(file, err) && take_members(options, file, fields, err))
        return STEAL(options);
    error_prefix(err, "%s", path);
    return NULL;
}

char *config_default_data_folder(void)
{
    const char *home = getenv("HOME");
    const struct passwd *user = getpwuid(geteuid());
    if (geteuid() == 0 || !home || (user && text_equal(user->pw_name, SERVICE_USER)))
        return xstrdup("/var/lib/deskbox");
    return xasprintf("%s/.local/share/deskbox", home);
}
