#include "server/daemon/fleet/settings.h"

#include "common/crypto.h"
#include "common/file.h"
#include "common/text.h"
#include "server/daemon/config/config.h"
#include "server/daemon/fleet/bounds.h"
#include "server/protocol/fields.h"

#define LETTERS_AND_DIGITS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789"

static const struct field FIELDS[] = {
    {"address", FIELD_TEXT, "The URL at which other nodes reach this one", true, .max = 200},
    {"key", FIELD_TEXT, "Random text that every node has", true, .min = 32, 1000},
    {"admin_token", FIELD_TEXT, "The fleet's first admin token", true, .min = 32, 200},
    {"nomad", FIELD_TEXT, "Nomad's API: a URL, or unix:///PATH", true, .max = 200},
    {"nomad_token_file", FIELD_TEXT, "Holds the token for it"},
    {"namespace", FIELD_TEXT, "Nomad's", .min = 1, 128},
    {"variables", FIELD_TEXT, "The path below which the fleet keeps its variables", .min = 1, 60},
    {"ca_file", FIELD_TEXT, "Holds the authorities of Nomad's and the nodes' HTTPS, as PEM"},
    {"cutoff_s", FIELD_INTEGER, "How long a node serves without word from Nomad", .min = 2, 86400},
    {0},
};

static bool check_characters(const json_t *settings, const char *name, const char *others,
                             struct error *err)
{
    AUTO_FREE char *allowed = xasprintf(LETTERS_AND_DIGITS "%s", others);
    const char *value = json_get_string(settings, name, "");
    return !value[strspn(value, allowed)] ||
           error_set(err, ERROR_BAD_REQUEST, "%s may hold only letters, digits and any of %s", name,
                     others);
}

static bool read_url(json_t *settings, const char *name, bool may_be_socket, struct error *err)
{
    const char *url = json_get_string(settings, name, "");
    if (!text_after(url, "http://") && !text_after(url, "https://") &&
        !(may_be_socket && text_after(url, "unix:///")))
        return error_set(err, ERROR_BAD_REQUEST, "%s must start with http://%s, unlike \"%s\"",
                         name, may_be_socket ? ", https:// or unix:///" : " or https://", url);
    if (text_ends_with(url, "/"))
        json_object_set_new(settings, name, json_stringn(url, strlen(url) - 1));
    return true;
}

/* The service user may lack access to the socket's parent folders, so its folder is opened now,
 * before root is given up, and stays open. */
static bool reach_socket(json_t *settings, struct error *err)
{
    const char *path = text_after(json_get_string(settings, "nomad", ""), "unix://");
    if (!path)
        return true;
    const char *name = strrchr(path, '/') + 1;
    AUTO_FREE char *folder = xstrndup(path, (size_t)(name - path));
    int fd = open(folder, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (fd < 0)
        return error_errno(err, "nomad: %s", folder);
    return json_object_set_new(settings, "nomad",
                               json_sprintf("unix:///proc/self/fd/%d/%s", fd, name)) == 0;
}

static bool settings_check(json_t *settings, struct error *err)
{
    if (!fields_check(FIELDS, settings, err))
        return false;
    json_object_update_missing_new(settings,
                                   json_pack("{ss ss si}", "namespace", "default", "variables",
                                             "deskbox", "cutoff_s", FLEET_CUTOFF_DEFAULT_S));
    return read_url(settings, "address", false, err) && read_url(settings, "nomad", true, err) &&
           reach_socket(settings, err) &&
           config_read_named_file(settings, "nomad_token", file_read_secret, err) &&
           config_read_named_file(settings, "ca", crypto_read_certificates, err) &&
           check_characters(settings, "admin_token", "_", err) &&
           check_characters(settings, "nomad_token", "-_.", err) &&
           check_characters(settings, "namespace", "-", err) &&
           check_characters(settings, "variables", "-_/", err);
}

json_t *fleet_settings_read(const char *path, const char *node, struct error *err)
{
    if (!node) {
        error_set(err, ERROR_BAD_REQUEST, "--fleet needs --node, this server's name in the fleet");
        return NULL;
    }
    return config_read_settings(path, settings_check, err);
}
