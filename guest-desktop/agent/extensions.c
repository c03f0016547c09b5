#include "guest-desktop/agent/extensions.h"

#include "common/file.h"
#include "common/guest_extensions.h"
#include "common/json.h"
#include "common/text.h"

#include <stdio.h>
#include <sys/stat.h>

#define POLICY "/etc/chromium/policies/managed/deskbox-extensions.json"
/* Chromium would read a draft that lay beside it. */
#define POLICY_DRAFT "/etc/chromium/policies/deskbox-extensions.draft"
/* No such host exists. Blocking it closes chrome.debugger, as the script `chromium` explains. */
#define BLOCKED_HOST "*://debugger.invalid"

static bool check_id(const char *id, struct error *err)
{
    return (strlen(id) == EXTENSION_ID_LENGTH && !id[strspn(id, "abcdefghijklmnop")]) ||
           error_set(err, ERROR_BAD_REQUEST, "\"%.64s\" is not an extension's id", id);
}

/* Receiving a package */

struct package {
    struct stream *stream;
    int fd;
};

static void on_close(void *owner, json_t *result, const struct error *err)
{
    AUTO_FREE struct package *package = owner;
    fd_close(&package->fd);
}

static void on_data(void *owner, const uint8_t *data, size_t size, bool last)
{
    struct package *package = owner;
    if (!file_write_all(package->fd, data, size)) {
        stream_fail(package->stream, ERROR(ERROR_TOO_LARGE, "the guest has no room for it"));
        on_close(package, NULL, NULL);
    }
}

static void on_end(void *owner)
{
    struct package *package = owner;
    stream_close(package->stream, NULL);
    on_close(package, NULL, NULL);
}

static int create_package(const char *id, struct error *err)
{
    if (!check_id(id, err) || !file_make_folder(EXTENSIONS_FOLDER, 0755, err))
        return -1;
    AUTO_FREE char *path = xasprintf(EXTENSIONS_FOLDER "/%s.crx", id);
    int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0644);
    if (fd < 0)
        error_errno(err, "cannot write %s", path);
    return fd;
}

void extensions_put(struct stream *stream, const json_t *head)
{
    static const struct stream_ops OPS = {
        .on_data = on_data, .on_end = on_end, .on_close = on_close};
    struct error err;
    int fd = create_package(json_get_string(head, "id", ""), &err);
    if (fd < 0) {
        stream_fail(stream, &err);
        return;
    }
    struct package *package = NEW(struct package);
    *package = (struct package){stream, fd};
    stream_accept(stream, &OPS, package);
}

/* The policy */

/* Chromium installs only from an update manifest, which here points at the package. */
static bool add_setting(json_t *settings, const json_t *item, struct error *err)
{
    const char *id = json_get_string(item, "id", "");
    AUTO_FREE char *path = xasprintf(EXTENSIONS_FOLDER "/%s.xml", id);
    AUTO_FREE char *manifest =
        xasprintf("<gupdate xmlns='http://www.google.com/update2/response' protocol='2.0'>"
                  "<app appid='%s'><updatecheck codebase='file://" EXTENSIONS_FOLDER "/%s.crx'"
                  " version='%s'/></app></gupdate>\n",
                  id, id, json_get_string(item, "version", ""));
    if (!check_id(id, err) || !file_replace(AT_FDCWD, path, 0644, manifest, strlen(manifest), err))
        return false;
    /* "force_installed" would give it more powers, and keep CDP clients from it. */
    json_object_set_new(settings, id,
                        json_pack("{ss so sb s[s]}", "installation_mode", "normal_installed",
                                  "update_url", json_sprintf("file://%s", path),
                                  "override_update_url", true, "runtime_blocked_hosts",
                                  BLOCKED_HOST));
    return true;
}

/* Chromium waits for 5 s before it reads its policies if the newest of their files has a new time.
 * So this file is always an old one. */
static bool write_policy(json_t *settings, struct error *err)
{
    static const struct timespec LONG_AGO[] = {{0}, {0}};
    json_auto_t *policy = json_pack("{sO}", "ExtensionSettings", settings);
    AUTO_BUFFER struct buffer text = {0};
    json_write(&text, policy);
    return file_replace(AT_FDCWD, POLICY_DRAFT, 0644, text.data, text.length, err) &&
           ((utimensat(AT_FDCWD, POLICY_DRAFT, LONG_AGO, 0) == 0 &&
             rename(POLICY_DRAFT, POLICY) == 0) ||
            error_errno(err, "cannot write " POLICY));
}

static json_t *replace_settings(struct extensions *extensions, const json_t *items,
                                struct error *err)
{
    json_auto_t *settings = json_object(), *removed = json_array();
    size_t index;
    json_t *each;
    json_array_foreach(items, index, each)
        if (!add_setting(settings, each, err))
            return NULL;
    const char *id;
    json_object_foreach(extensions->settings, id, each)
        if (!json_object_get(settings, id))
            json_array_append_new(removed, json_string(id));
    if ((json_object_size(settings) > 0 || json_array_size(removed) > 0) &&
        !write_policy(settings, err))
        return NULL;
    json_replace(&extensions->settings, STEAL(settings));
    return json_pack("{sO}", "removed", removed);
}

void extensions_set(struct extensions *extensions, struct stream *stream, const json_t *head)
{
    struct error err;
    json_t *result = replace_settings(extensions, json_object_get(head, "items"), &err);
    if (result)
        stream_close(stream, result);
    else
        stream_fail(stream, &err);
}
