#include "guest-desktop/agent/image.h"

#include "common/file.h"
#include "common/json.h"
#include "common/limits.h"
#include "common/log.h"
#include "common/text.h"

#include <sys/stat.h>

#define SETTINGS_MAX (65 * KIB)

static json_t *settings;

void image_load(const char *path)
{
    struct error err;
    AUTO_BUFFER struct buffer text = {0};
    bool read = file_read(AT_FDCWD, path, SETTINGS_MAX, &text, &err);
    json_replace(&settings, read ? json_parse(text.data, text.length, &err) : NULL);
    if (!settings && err.code != ERROR_NOT_FOUND)
        log_error("cannot read %s: %s", path, err.message);
}

void image_add_variables(json_t *variables, const struct account *account)
{
    const char *name;
    json_t *value;
    json_object_foreach(json_object_get(settings, "env"), name, value) {
        bool is_path = text_equal(name, "PATH");
        const char *first = is_path && account == &account_user ? USER_HOME "/.local/bin:" : "";
        if (json_is_string(value) && (is_path || !json_object_get(variables, name)))
            json_object_set_new(variables, name,
                                json_sprintf("%s=%s%s", name, first, json_string_value(value)));
    }
}

const char *image_workdir(const struct account *account)
{
    const char *path = json_get_string(settings, "workdir", NULL);
    struct stat status;
    return path && stat(path, &status) == 0 && S_ISDIR(status.st_mode) ? path : account->home;
}

char *image_resolve(const struct account *account, const char *path)
{
    if (*path == '/')
        return xstrdup(path);
    bool at_home = text_equal(path, "~") || text_after(path, "~/");
    const char *start = at_home ? account->home : image_workdir(account);
    path = account_relative_path(path);
    return text_equal(path, ".") ? xstrdup(start) : xasprintf("%s/%s", start, path);
}
