#include "server/daemon/browserbase/settings.h"

#include "common/limits.h"
#include "common/text.h"
#include "server/daemon/browserbase/user_metadata.h"
#include "server/daemon/sessions/create.h"
#include "server/protocol/fields.h"

#define NO_DISGUISE "the browser does not disguise itself"
#define NO_SOLVER "a person can solve a captcha in a takeover"
#define ALWAYS_RECORDED "every session is recorded; an admin can erase a replay"

struct lacking {
    const char *name;
    const char *harmless[2]; /* the values, as JSON, that ask for what Deskbox does anyway */
    const char *alternative;
};

static const struct lacking LACKING[] = {
    {"proxies", {"false", "[]"}, "an admin gives the policy an upstream proxy"},
    {"proxySettings", {"{}", "{\"caCertificates\":[]}"}, "start the server with --upstream-ca"},
    {"region", {0}, "a session runs where the server does; leave it out"},
    {0},
};

static const struct lacking LACKING_IN_BROWSER[] = {
    {"advancedStealth", {"false"}, NO_DISGUISE},
    {"verified", {"false"}, NO_DISGUISE},
    {"fingerprint", {"{}"}, NO_DISGUISE},
    {"os", {"\"linux\""}, NO_DISGUISE},
    {"allowedDomains", {"[]"}, "an admin lists hosts in a policy, which riskPolicyId names"},
    {"blockAds", {"false"}, "an admin can deny hosts in the policy"},
    {"solveCaptchas", {"false"}, NO_SOLVER},
    {"captchaImageSelector", {0}, NO_SOLVER},
    {"captchaInputSelector", {0}, NO_SOLVER},
    {"ignoreCertificateErrors", {"false"}, "start the server with --upstream-ca"},
    {"logSession", {"true"}, ALWAYS_RECORDED},
    {"recordSession", {"true"}, ALWAYS_RECORDED},
    {0},
};

static const struct field CREATE[] = {
    {"projectId", FIELD_TEXT},
    {"browserSettings", FIELD_OBJECT},
    {"extensionId", FIELD_TEXT, .min = 1, 63},
    {"keepAlive", FIELD_BOOLEAN},
    {"timeout", FIELD_INTEGER, .min = 1, LIMIT_SESSION_TTL_S, .limit = "session_ttl_s"},
    {"userMetadata", FIELD_OBJECT},
    {0},
};

static const struct field BROWSER[] = {
    {"context", FIELD_OBJECT},
    {"viewport", FIELD_OBJECT},
    {"extensionId", FIELD_TEXT, .min = 1, 63},
    {"riskPolicyId", FIELD_TEXT, .min = 1, 63},
    {0},
};

static const struct field CONTEXT[] = {
    {"id", FIELD_TEXT, .required = true, .min = 1, 63},
    {"persist", FIELD_BOOLEAN},
    {0},
};

static const struct field VIEWPORT[] = {
    {"width", FIELD_INTEGER, .min = 640, LIMIT_SCREEN_WIDTH, .limit = "screen_width"},
    {"height", FIELD_INTEGER, .min = 480, LIMIT_SCREEN_HEIGHT, .limit = "screen_height"},
    {0},
};

/* Removes those of `lacking` that are harmless. */
static bool check_lacking(const struct lacking *lacking, json_t *object, struct error *err)
{
    for (; lacking->name; lacking++) {
        const json_t *value = json_object_get(object, lacking->name);
        AUTO_FREE char *text = json_dumps(value, JSON_COMPACT | JSON_ENCODE_ANY);
        if (value && !json_is_null(value) && !text_equal(text, lacking->harmless[0]) &&
            !text_equal(text, lacking->harmless[1]))
            return error_set(err, ERROR_UNSUPPORTED, "Deskbox lacks the option %s: %s",
                             lacking->name, lacking->alternative);
        json_object_del(object, lacking->name);
    }
    return true;
}

static bool check_member(const json_t *object, const char *name, const struct field *fields,
                         const struct limits *limits, struct error *err)
{
    json_t *member = json_object_get(object, name);
    return !member || fields_check_within(fields, member, limits, err) ||
           error_prefix(err, "%s", name);
}

static bool check_body(json_t *body, const struct limits *limits, struct error *err)
{
    if (!check_lacking(LACKING, body, err) || !fields_check_within(CREATE, body, limits, err))
        return false;
    json_t *browser = json_object_get(body, "browserSettings");
    const json_t *metadata = json_object_get(body, "userMetadata");
    if (metadata && json_written_size(metadata) > USER_METADATA_BYTES)
        return error_set(err, ERROR_BAD_REQUEST, "userMetadata may have %d bytes",
                         USER_METADATA_BYTES);
    return check_lacking(LACKING_IN_BROWSER, browser, err) &&
           check_member(body, "browserSettings", BROWSER, limits, err) &&
           check_member(browser, "context", CONTEXT, limits, err) &&
           check_member(browser, "viewport", VIEWPORT, limits, err);
}

json_t *settings_translate(json_t *body, const struct limits *limits, struct error *err)
{
    if (!check_body(body, limits, err))
        return NULL;
    const json_t *browser = json_object_get(body, "browserSettings");
    const json_t *context = json_object_get(browser, "context");
    json_t *timeout = json_object_get(body, "timeout");
    json_t *metadata = json_object_get(body, "userMetadata");
    json_t *extensions = json_array();
    json_array_append(extensions, json_object_get(body, "extensionId"));
    json_array_append(extensions, json_object_get(browser, "extensionId"));

    json_t *fields =
        json_pack("{sO* sO* sO* so sO* sO* so sb}", "ttl_s", timeout, "idle_timeout_s", timeout,
                  "user_metadata", metadata, "labels", session_labels_of(metadata), "policy",
                  json_object_get(browser, "riskPolicyId"), "profile",
                  json_object_get(context, "id"), "extensions", extensions, "keep_downloads", true);
    json_object_update(fields, json_object_get(browser, "viewport"));
    if (context && !json_get_boolean(context, "persist", false))
        json_object_set(fields, "profile_read_only", json_true());
    if (!json_get_boolean(body, "keepAlive", false))
        json_object_set_new(fields, "linger_s", json_integer(0));
    return fields;
}
