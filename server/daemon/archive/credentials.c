#include "server/daemon/archive/credentials.h"

#include "common/clock.h"
#include "common/file.h"
#include "common/limits.h"
#include "common/lock.h"
#include "common/text.h"
#include "server/daemon/curl/curl.h"

#include <ctype.h>

#define ANSWER_MAX (64 * KIB)
#define TIMEOUT_MS 2000
#define RENEW_BEFORE_MS (INT64_C(5) * 60 * 1000)
/* Where AWS's own tools look, unless the same environment variables say otherwise. */
#define CONTAINER_SERVICE "http://169.254.170.2"
#define INSTANCE_SERVICE "http://169.254.169.254"
#define INSTANCE_ROLES "/latest/meta-data/iam/security-credentials/"

struct credentials {
    char *path;
    pthread_mutex_t lock; /* guards the members below */
    json_t *last;
    int64_t renew_ms; /* by the wall clock */
};

static const struct {
    const char *in_file, *member;
} KEYS[] = {
    {"aws_access_key_id", "AccessKeyId"},
    {"aws_secret_access_key", "SecretAccessKey"},
    {"aws_session_token", "Token"},
};

/* Keys go into HTTP headers unescaped, so they must be printable ASCII with no spaces. */
static bool is_one_word(const char *text)
{
    const char *end = text;
    while (isgraph((unsigned char)*end))
        end++;
    return end > text && !*end;
}

static bool has_keys(const json_t *keys)
{
    return is_one_word(json_get_string(keys, "AccessKeyId", "")) &&
           is_one_word(json_get_string(keys, "SecretAccessKey", "")) &&
           is_one_word(json_get_string(keys, "Token", "none"));
}

/* Parses one profile of an AWS credentials file, or the same keys written as environment variables.
 */
static bool parse_file(json_t *keys, char *text, struct error *err)
{
    for (char *line; (line = strsep(&text, "\r\n"));) {
        const char *name = text_trim(strsep(&line, "="), " \t");
        name = text_after(name, "export ") ? name + strlen("export ") : name;
        for (size_t i = 0; line && i < ARRAY_SIZE(KEYS); i++) {
            if (strcasecmp(name, KEYS[i].in_file) != 0)
                continue;
            const char *value = text_trim(line, " \t\"'");
            if (json_object_get(keys, KEYS[i].member))
                return error_set(err, ERROR_BAD_REQUEST, "it has %s twice; keep one profile", name);
            if (!is_one_word(value))
                return error_set(err, ERROR_BAD_REQUEST, "%s must be one word of ASCII", name);
            json_object_set_new(keys, KEYS[i].member, json_string(value));
        }
    }
    return has_keys(keys) ||
           error_set(err, ERROR_BAD_REQUEST,
                     "it needs the lines aws_access_key_id = ... and aws_secret_access_key = ...");
}

static json_t *read_file(const char *path, struct error *err)
{
    AUTO_BUFFER struct buffer file = {0};
    if (!file_read_text(AT_FDCWD, path, MIB, &file, err)) {
        error_prefix(err, "--archive-credentials");
        return NULL;
    }
    AUTO_FREE char *text = xstrdup(buffer_text(&file));
    json_auto_t *keys = json_object();
    return parse_file(keys, text, err) || error_prefix(err, "%s", path) ? STEAL(keys) : NULL;
}

static size_t on_receive(char *data, size_t one, size_t size, void *owner)
{
    return buffer_append_within(owner, data, size, ANSWER_MAX) ? size : 0;
}

/* Returns the answer's text, to be freed. The header is left out if `value` is NULL. */
static char *ask(const char *verb, const char *base, const char *path, const char *header,
                 const char *value, struct error *err)
{
    AUTO_BUFFER struct buffer answer = {0};
    AUTO_FREE char *url = xasprintf("%s%s", base, path);
    AUTO_FREE char *line = xasprintf("%s: %s", header, value ? value : "");
    text_make_printable(line);
    AUTO_CURL_LIST struct curl_slist *headers = value ? curl_slist_append(NULL, line) : NULL;
    AUTO_CURL CURL *curl = curl_easy_init();
    curl_prepare(curl, &(struct curl_options){verb, url, headers, on_receive, &answer,
                                              .timeout_ms = TIMEOUT_MS, .no_proxy = true});
    curl_easy_setopt(curl, CURLOPT_FAILONERROR, 1L);
    CURLcode outcome = curl_easy_perform(curl);
    if (outcome == CURLE_OK)
        return xstrdup(buffer_text(&answer));
    error_set(err, ERROR_UNAVAILABLE, "%s: %s", url, curl_easy_strerror(outcome));
    return NULL;
}

/* Asks the container credentials service of ECS, or of EKS with Pod Identity. */
static char *ask_container(const char *base, const char *path, struct error *err)
{
    const char *file = getenv("AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE");
    AUTO_BUFFER struct buffer token = {0};
    if (file && !file_read_text(AT_FDCWD, file, ANSWER_MAX, &token, err))
        return NULL;
    return ask("GET", base, path, "Authorization",
               file ? buffer_text(&token) : getenv("AWS_CONTAINER_AUTHORIZATION_TOKEN"), err);
}

/* Asks version 2 of EC2's instance metadata service. */
static char *ask_instance(struct error *err)
{
    static const char HEADER[] = "X-aws-ec2-metadata-token";
    const char *given = getenv("AWS_EC2_METADATA_SERVICE_ENDPOINT");
    AUTO_FREE char *endpoint = xstrdup(given ? given : INSTANCE_SERVICE);
    const char *base = text_trim(endpoint, "/");
    AUTO_FREE char *token =
        ask("PUT", base, "/latest/api/token", "X-aws-ec2-metadata-token-ttl-seconds", "60", err);
    AUTO_FREE char *role = token ? ask("GET", base, INSTANCE_ROLES, HEADER, token, err) : NULL;
    AUTO_FREE char *path = role ? xasprintf(INSTANCE_ROLES "%s", text_trim(role, "\r\n")) : NULL;
    return path ? ask("GET", base, path, HEADER, token, err) : NULL;
}

static json_t *fetch_role(struct error *err)
{
    const char *path = getenv("AWS_CONTAINER_CREDENTIALS_RELATIVE_URI");
    const char *url = getenv("AWS_CONTAINER_CREDENTIALS_FULL_URI");
    AUTO_FREE char *text = path  ? ask_container(CONTAINER_SERVICE, path, err)
                           : url ? ask_container(url, "", err)
                                 : ask_instance(err);
    json_auto_t *keys = text ? json_parse(text, strlen(text), err) : NULL;
    if (has_keys(keys))
        return STEAL(keys);
    if (text)
        error_set(err, ERROR_UNAVAILABLE, "the answer has none");
    error_prefix(err, "the keys of the archive's role cannot be had");
    return NULL;
}

struct credentials *credentials_new(const char *path)
{
    struct credentials *credentials = NEW(struct credentials);
    *credentials = (struct credentials){path ? xstrdup(path) : NULL, PTHREAD_MUTEX_INITIALIZER};
    return credentials;
}

void credentials_free(struct credentials *credentials)
{
    if (!credentials)
        return;
    json_decref(credentials->last);
    free(credentials->path);
    free(credentials);
}

json_t *credentials_get(struct credentials *credentials, struct error *err)
{
    HOLD(&credentials->lock);
    json_t *keys = credentials->path                          ? read_file(credentials->path, err)
                   : clock_wall_ms() >= credentials->renew_ms ? fetch_role(err)
                                                              : NULL;
    if (keys) {
        int64_t ends_ms = 0;
        clock_parse(json_get_string(keys, "Expiration", ""), &ends_ms);
        credentials->renew_ms = ends_ms - RENEW_BEFORE_MS;
        json_replace(&credentials->last, keys);
    }
    return json_deep_copy(credentials->last);
}

void credentials_invalidate(struct credentials *credentials)
{
    HOLD(&credentials->lock);
    credentials->renew_ms = 0;
}
