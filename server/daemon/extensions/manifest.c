#include "server/daemon/extensions/manifest.h"

#include "common/json.h"
#include "common/text.h"

#include <regex.h>
#include <strings.h>

#define MANIFEST_MAX MIB
#define TITLE_MAX 200
#define LISTED_MAX 1000

/* These act only on pages, tabs and the extension's own data. The guest's policy leaves `debugger`
 * nothing but its list of targets. Whatever is not here is refused. */
static const char *const PERMISSIONS[] = {
    "activeTab",
    "alarms",
    "bookmarks",
    "clipboardWrite",
    "contextMenus",
    "cookies",
    "debugger",
    "declarativeContent",
    "declarativeNetRequest",
    "declarativeNetRequestFeedback",
    "declarativeNetRequestWithHostAccess",
    "idle",
    "notifications",
    "offscreen",
    "scripting",
    "sidePanel",
    "storage",
    "tabGroups",
    "tabs",
    "unlimitedStorage",
    "webNavigation",
    "webRequest",
    "webRequestAuthProvider",
    NULL,
};

static const struct {
    const char *permission, *reason;
} REASONS[] = {
    {"proxy", "the session's proxy cannot be changed"},
    {"downloads", "it would manage files that belong to the quarantine"},
    {"nativeMessaging", "it would start programs as the browser's user"},
    {"management", "it would turn other extensions on and off"},
    {"history", "it would read what a person did in a private takeover"},
    {"desktopCapture", "it would watch the screen outside the browser"},
};

/* Members of a manifest that give powers without a permission. */
static const char *const REFUSED_MEMBERS[] = {
    "app", "automation", "chrome_settings_overrides", "devtools_page", "export", "import", NULL};

static bool is_among(const char *const *names, const char *name)
{
    while (*names && !text_equal(*names, name))
        names++;
    return *names;
}

/* Chromium allows comments in these files, and Jansson does not. */
static void blank_comments(char *text)
{
    while (*text) {
        size_t length = 1;
        const char *end;
        if (*text == '"') {
            while (text[length] && text[length] != '"')
                length += text[length] == '\\' && text[length + 1] ? 2 : 1;
            length += text[length] != '\0';
        } else if (text_after(text, "//")) {
            memset(text, ' ', length = strcspn(text, "\n"));
        } else if (text_after(text, "/*") && (end = strstr(text + 2, "*/"))) {
            for (length = 0; text + length < end + 2; length++)
                text[length] = text[length] == '\n' ? '\n' : ' ';
        } else if (text_after(text, "/*")) {
            return;
        }
        text += length;
    }
}

static bool refuse_missing(const struct package *package, const char *path, struct error *err)
{
    AUTO_FREE char *ending = xasprintf("/%s", path);
    const char *nearest = NULL;
    for (size_t i = 0; i < package->count; i++) {
        const char *each = package->files[i].path;
        if (text_ends_with(each, ending) && (!nearest || strlen(each) < strlen(nearest)))
            nearest = each;
    }
    if (!nearest)
        return error_set(err, ERROR_BAD_REQUEST, "it needs a %s, and has none", path);
    return error_set(err, ERROR_BAD_REQUEST,
                     "it needs a %s in its top folder; give the folder \"%.*s\" alone", path,
                     (int)(strlen(nearest) - strlen(ending)), nearest);
}

static json_t *read_json(const struct package *package, const char *path, struct error *err)
{
    const struct buffer *content = package_find(package, path);
    if (!content) {
        refuse_missing(package, path, err);
        return NULL;
    }
    if (content->length > MANIFEST_MAX) {
        error_set(err, ERROR_BAD_REQUEST, "its %s may have %d KiB at most", path,
                  (int)(MANIFEST_MAX / KIB));
        return NULL;
    }
    AUTO_BUFFER struct buffer text = {0};
    buffer_append(&text, content->data, content->length);
    blank_comments((char *)buffer_text(&text));
    json_t *json = json_parse(buffer_text(&text), text.length, err);
    if (!json)
        error_prefix(err, "%s", path);
    return json;
}

/* A name of the form __MSG_key__ is in the default locale's messages, whose keys have no case. */
static json_t *title_of(const struct package *package, const json_t *manifest, const char *name)
{
    AUTO_FREE char *path =
        xasprintf("_locales/%.32s/messages.json", json_get_string(manifest, "default_locale", ""));
    json_auto_t *messages =
        text_after(name, "__MSG_") ? read_json(package, path, &(struct error){0}) : NULL;
    const char *key, *title = name;
    json_t *message;
    json_object_foreach(messages, key, message) {
        AUTO_FREE char *reference = xasprintf("__MSG_%s__", key);
        if (strcasecmp(reference, name) == 0)
            title = json_get_string(message, "message", name);
    }
    return json_stringn(title, text_fitting(title, TITLE_MAX));
}

static bool is_version(const char *text)
{
    regex_t pattern;
    if (regcomp(&pattern, "^[0-9]{1,9}(\\.[0-9]{1,9}){0,3}$", REG_EXTENDED | REG_NOSUB) != 0)
        return false;
    bool matches = regexec(&pattern, text, 0, NULL, 0) == 0;
    regfree(&pattern);
    return matches;
}

static bool check_members(const json_t *manifest, struct error *err)
{
    if (json_get_integer(manifest, "manifest_version", 0) != 3)
        return error_set(
            err, ERROR_BAD_REQUEST,
            "its \"manifest_version\" must be 3; Chromium no longer runs older extensions");
    if (!json_get_string(manifest, "name", "")[0])
        return error_set(err, ERROR_BAD_REQUEST, "its manifest has no \"name\"");
    if (!is_version(json_get_string(manifest, "version", "")))
        return error_set(err, ERROR_BAD_REQUEST,
                         "its \"version\" must be one to four numbers, with dots between");
    for (const char *const *member = REFUSED_MEMBERS; *member; member++)
        if (json_object_get(manifest, *member))
            return error_set(err, ERROR_BAD_REQUEST,
                             "an extension whose manifest has \"%s\" cannot be approved", *member);
    return true;
}

/* Adds the strings of a list, if there is one, that `into` lacks. */
static bool gather(json_t *into, const json_t *object, const char *member, struct error *err)
{
    const json_t *list = json_object_get(object, member);
    bool valid = !list || json_is_array(list);
    for (size_t i = 0; valid && i < json_array_size(list); i++) {
        json_t *item = json_array_get(list, i);
        valid = json_is_string(item) && json_array_size(into) < LISTED_MAX;
        if (valid && !json_array_has_string(into, json_string_value(item)))
            json_array_append(into, item);
    }
    return valid ||
           error_set(err, ERROR_BAD_REQUEST, "its \"%s\" must be a list of at most %d strings",
                     member, LISTED_MAX);
}

/* It names all that are refused, so that an author need not find them one by one. */
static bool check_permissions(const json_t *permissions, struct error *err)
{
    const char *first = NULL, *reason = "Deskbox cannot hold it to the session's rules";
    AUTO_BUFFER struct buffer others = {0};
    for (size_t i = 0; i < json_array_size(permissions); i++) {
        const char *name = json_string_value(json_array_get(permissions, i));
        if (is_among(PERMISSIONS, name))
            continue;
        if (first)
            buffer_printf(&others, "%s\"%.*s\"", others.length ? ", " : "; nor can ",
                          (int)text_fitting(name, 64), name);
        first = first ?: name;
    }
    for (size_t i = 0; i < ARRAY_SIZE(REASONS); i++)
        if (text_equal(first, REASONS[i].permission))
            reason = REASONS[i].reason;
    return !first ||
           error_set(err, ERROR_BAD_REQUEST, "the permission \"%.*s\" cannot be approved: %s%s",
                     (int)text_fitting(first, 64), first, reason, buffer_text(&others));
}

/* Chromium reads these as addresses. One that is not a plain path is left for it to judge. */
static bool check_script(const struct package *package, const char *address, struct error *err)
{
    const char *path = text_after(address, "./") ?: text_after(address, "/") ?: address;
    return strpbrk(path, "?#%\\") || strstr(path, "./") || strstr(address, "//") ||
           package_find(package, path) ||
           error_set(err, ERROR_BAD_REQUEST,
                     "its manifest names \"%.*s\", which is not among its files",
                     (int)text_fitting(path, EXTENSION_PATH_MAX), path);
}

/* Without one of these, every session that has the extension would fail to start. */
static bool check_scripts(const struct package *package, const json_t *manifest, struct error *err)
{
    json_auto_t *paths = json_array();
    size_t index;
    json_t *each;
    json_array_append(paths,
                      json_object_get(json_object_get(manifest, "background"), "service_worker"));
    json_array_foreach(json_object_get(manifest, "content_scripts"), index, each) {
        json_array_extend(paths, json_object_get(each, "js"));
        json_array_extend(paths, json_object_get(each, "css"));
    }
    json_array_foreach(paths, index, each)
        if (json_is_string(each) && !check_script(package, json_string_value(each), err))
            return false;
    return true;
}

json_t *manifest_check(const struct package *package, struct error *err)
{
    json_auto_t *manifest = read_json(package, "manifest.json", err);
    json_auto_t *permissions = json_array(), *hosts = json_array();
    if (!manifest || !check_members(manifest, err) ||
        !gather(permissions, manifest, "permissions", err))
        return NULL;
    const json_t *scripts = json_object_get(manifest, "content_scripts");
    bool injects = json_array_size(scripts) > 0 &&
                   json_array_has_string(permissions, "scripting") &&
                   json_get_string(json_object_get(manifest, "background"), "service_worker", NULL);
    if (!gather(permissions, manifest, "optional_permissions", err) ||
        !gather(hosts, manifest, "host_permissions", err) ||
        !gather(hosts, manifest, "optional_host_permissions", err))
        return NULL;
    size_t index;
    json_t *each;
    json_array_foreach(scripts, index, each)
        if (!gather(hosts, each, "matches", err))
            return NULL;
    if (!check_permissions(permissions, err) || !check_scripts(package, manifest, err))
        return NULL;
    return json_pack("{so sO sO sO sb}", "title",
                     title_of(package, manifest, json_get_string(manifest, "name", "")), "version",
                     json_object_get(manifest, "version"), "permissions", permissions, "hosts",
                     hosts, "injects", injects);
}
