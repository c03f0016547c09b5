#include "server/daemon/archive/settings.h"

#include "common/crypto.h"
#include "common/file.h"
#include "common/text.h"
#include "server/daemon/archive/credentials.h"

#define NAME_CHARACTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789._-"
#define NAME_LENGTH_MAX 200
#define DEFAULT_REGION "us-east-1"

/* These names go into URLs and signatures unescaped, so only safe characters are allowed. */
static bool check_name(const char *flag, const char *name, const char *characters,
                       struct error *err)
{
    size_t length = strspn(name, characters);
    if (name[length] || length > NAME_LENGTH_MAX || *name == '.' || strstr(name, "/.") ||
        strstr(name, "//"))
        return error_set(err, ERROR_BAD_REQUEST,
                         "%s takes up to %d letters, digits, -, _ and inner dots, not \"%s\"", flag,
                         NAME_LENGTH_MAX, name);
    return true;
}

static bool read_place(struct archive_settings *settings, json_t *options, struct error *err)
{
    AUTO_FREE char *endpoint_text = xstrdup(json_get_string(options, "archive_endpoint", ""));
    AUTO_FREE char *prefix_text = xstrdup(json_get_string(options, "archive_prefix", ""));
    const char *endpoint = text_trim(endpoint_text, "/"), *prefix = text_trim(prefix_text, "/");
    const char *bucket = json_get_string(options, "archive_bucket", "");
    settings->region = json_get_string(options, "archive_region", DEFAULT_REGION);

    const char *host = strstr(endpoint, "://");
    if ((strncasecmp(endpoint, "http://", 7) != 0 && strncasecmp(endpoint, "https://", 8) != 0) ||
        host[3 + strspn(host + 3, NAME_CHARACTERS ":[]")])
        return error_set(
            err, ERROR_BAD_REQUEST,
            "--archive-endpoint takes https://HOST or http://HOST, with a port if need "
            "be and no path");
    if (!check_name("--archive-bucket", bucket, NAME_CHARACTERS, err) ||
        !check_name("--archive-prefix", prefix, NAME_CHARACTERS "/", err) ||
        !check_name("--archive-region", settings->region, NAME_CHARACTERS, err))
        return false;
    settings->bucket_url =
        json_keep_string(options, "archive bucket", xasprintf("%s/%s", endpoint, bucket));
    settings->prefix =
        json_keep_string(options, "archive prefix", xasprintf("%s%s", prefix, *prefix ? "/" : ""));
    return true;
}

/* A file is read here too, so that a mistake in it stops the server from starting. */
static bool read_credentials(struct archive_settings *settings, json_t *options, struct error *err)
{
    const char *path = settings->credentials_path =
        json_get_string(options, "archive_credentials", NULL);
    if (!path)
        return true;
    struct credentials *credentials = credentials_new(path);
    json_auto_t *keys = credentials_get(credentials, err);
    credentials_free(credentials);
    return keys;
}

static bool read_ca(struct archive_settings *settings, json_t *options, struct error *err)
{
    const char *path = json_get_string(options, "archive_ca", NULL);
    AUTO_BUFFER struct buffer file = {0};
    if (!path)
        return true;
    if (!crypto_read_certificates(path, &file, err))
        return error_prefix(err, "--archive-ca");
    settings->ca = json_keep_string(options, "archive ca", xstrdup(buffer_text(&file)));
    return true;
}

bool archive_settings_read(struct archive_settings *settings, json_t *options, struct error *err)
{
    *settings = (struct archive_settings){0};
    bool wanted = false;
    const char *name;
    json_t *value;
    json_object_foreach(options, name, value)
        wanted |= text_after(name, "archive_") != NULL;
    if (!wanted)
        return true;
    if (!*json_get_string(options, "archive_endpoint", "") ||
        !*json_get_string(options, "archive_bucket", "") ||
        !json_object_get(options, "archive_credentials") ==
            !json_get_boolean(options, "archive_role", false))
        return error_set(err, ERROR_BAD_REQUEST,
                         "an archive needs --archive-endpoint, --archive-bucket, and either "
                         "--archive-credentials or --archive-role");
    return read_place(settings, options, err) && read_credentials(settings, options, err) &&
           read_ca(settings, options, err);
}
