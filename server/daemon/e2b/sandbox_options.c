#include "server/daemon/e2b/sandbox_options.h"

#include "common/limits.h"
#include "common/percent.h"
#include "common/text.h"
#include "policy/firewall.h"
#include "server/daemon/sessions/create.h"

#include <inttypes.h>

#define ALL_TRAFFIC "0.0.0.0/0"

/* clang-format off */
#define EGRESS_FIELDS \
    {"allowOut", FIELD_TEXT_LIST}, {"denyOut", FIELD_TEXT_LIST}, {"rules", FIELD_OBJECT}, \
    {"egressProxy", FIELD_OBJECT}, {"dnsServers", FIELD_TEXT_LIST}

static const struct field CREATE_FIELDS[] = {
    {"templateID", FIELD_TEXT, .min = 1, LIMIT_LABEL}, {"timeout", FIELD_INTEGER},
    {"metadata", FIELD_TEXT_OBJECT}, {"envVars", FIELD_TEXT_OBJECT}, {"secure", FIELD_BOOLEAN},
    {"allow_internet_access", FIELD_BOOLEAN}, {"network", FIELD_OBJECT},
    {"autoPause", FIELD_BOOLEAN}, {"autoPauseMemory", FIELD_BOOLEAN}, {"autoResume", FIELD_OBJECT},
    {"volumeMounts", FIELD_LIST}, {"mcp", FIELD_OBJECT}, {"iam", FIELD_OBJECT}, {0}};
static const struct field RESUME_FIELDS[] = {{"enabled", FIELD_BOOLEAN, .required = true}, {0}};
static const struct field NETWORK_FIELDS[] = {
    EGRESS_FIELDS, {"allowPublicTraffic", FIELD_BOOLEAN}, {"maskRequestHost", FIELD_TEXT},
    {"httpsPorts", FIELD_LIST}, {0}};
static const struct field UPDATE_FIELDS[] = {
    EGRESS_FIELDS, {"allow_internet_access", FIELD_BOOLEAN}, {0}};

/* Each is refused unless it is empty. */
static const char *const LACKING[][2] = {
    {"rules", "to add a credential to requests, an admin stores it with PUT /v1/secrets/NAME and "
              "names it in the policy's `secrets`"},
    {"egressProxy", "an admin sets `egress.proxy` in the token's policy"},
    {"dnsServers", "no DNS leaves the guest; the server looks up the names that the policy allows"},
    {"httpsPorts", "serve plain HTTP in the guest, or open the port with \"protocol\": \"tcp\""},
    {"iam", "it mints no workload identities; an admin stores a credential with PUT "
            "/v1/secrets/NAME and names it in the policy's `secrets`"},
    {"mcp", "it has no MCP gateway; its own tools are at /mcp, and other servers go in an image "
            "(`deskbox image build`)"},
};
/* clang-format on */

static bool check_supported(const json_t *options, struct error *err)
{
    for (size_t i = 0; i < ARRAY_SIZE(LACKING); i++) {
        const json_t *value = json_object_get(options, LACKING[i][0]);
        /* Even an empty `mcp` makes the SDK start the gateway. */
        if (json_object_size(value) || json_array_size(value) ||
            (value && text_equal(LACKING[i][0], "mcp")))
            return error_set(err, ERROR_UNSUPPORTED, "Deskbox lacks the option %s: %s",
                             LACKING[i][0], LACKING[i][1]);
    }
    return true;
}

bool sandbox_options_check_memory(const json_t *body, const char *name, struct error *err)
{
    return !json_is_false(json_object_get(body, name)) ||
           error_set(err, ERROR_UNSUPPORTED,
                     "Deskbox keeps and restores a sandbox's memory with its files, so leave out "
                     "`mode`, `keepMemory` and `onResume`; a volume keeps files alone");
}

int64_t sandbox_options_timeout_s(const json_t *body, const char *name, const struct limits *limits,
                                  struct error *err)
{
    int64_t seconds =
        json_get_integer(body, name, MIN(SANDBOX_TIMEOUT_DEFAULT_S, limits->session_ttl_s));
    if (seconds >= 0 && seconds <= limits->session_ttl_s)
        return MAX(seconds, 1);
    error_set(err, ERROR_BAD_REQUEST, "%s must be from 0 to %" PRId64 " s (limit session_ttl_s)",
              name, limits->session_ttl_s);
    return 0;
}

static json_t *firewall_of(const json_t *network, bool has_internet, struct error *err)
{
    json_t *allow = json_object_get(network, "allowOut"),
           *deny = json_object_get(network, "denyOut");
    /* On E2B an empty `allowOut` closes nothing. */
    json_auto_t *firewall =
        json_pack("{sO* so*}", "allow", json_array_size(allow) ? allow : NULL, "deny",
                  has_internet ? json_incref(deny) : json_pack("[s]", ALL_TRAFFIC));
    if (firewall_check(firewall, err))
        return STEAL(firewall);
    error_prefix(err, "allowOut and denyOut");
    return NULL;
}

json_t *sandbox_options_firewall(json_t *body, struct error *err)
{
    return fields_check(UPDATE_FIELDS, body, err) && check_supported(body, err)
               ? firewall_of(body, json_get_boolean(body, "allow_internet_access", true), err)
               : NULL;
}

static bool check_create(json_t *body, struct error *err)
{
    if (!fields_check(CREATE_FIELDS, body, err) || !check_supported(body, err) ||
        !sandbox_options_check_memory(body, "autoPauseMemory", err))
        return false;
    json_t *network = json_object_get(body, "network"),
           *resume = json_object_get(body, "autoResume");
    json_t *metadata = json_object_get(body, "metadata");
    if (metadata && json_written_size(metadata) > SANDBOX_METADATA_BYTES)
        return error_set(err, ERROR_TOO_LARGE, "metadata may have %d bytes at most",
                         SANDBOX_METADATA_BYTES);
    return (!resume || fields_check(RESUME_FIELDS, resume, err)) &&
           (!network ||
            (fields_check(NETWORK_FIELDS, network, err) && check_supported(network, err)));
}

json_t *sandbox_options_translate(json_t *body, const struct limits *limits, struct error *err)
{
    int64_t ttl_s =
        check_create(body, err) ? sandbox_options_timeout_s(body, "timeout", limits, err) : 0;
    json_t *network = json_object_get(body, "network");
    json_t *metadata = json_object_get(body, "metadata");
    bool has_internet = json_get_boolean(body, "allow_internet_access", true);
    json_auto_t *firewall = ttl_s ? firewall_of(network, has_internet, err) : NULL;
    if (!firewall)
        return NULL;
    json_t *kept =
        json_pack("{ss sO* s{sO* sO*}}", "template", json_get_string(body, "templateID", "base"),
                  "allowInternetAccess", json_object_get(body, "allow_internet_access"), "network",
                  "allowPublicTraffic", json_object_get(network, "allowPublicTraffic"),
                  "maskRequestHost", json_object_get(network, "maskRequestHost"));
    json_object_set(kept, "display", json_object_get(json_object_get(body, "envVars"), "DISPLAY"));
    /* No idle timeout comes before the end of the longest life. And without lists of its own, a
     * snapshot's child keeps its parent's: older SDKs say `allow_internet_access` unasked. */
    return json_pack("{sI sI ss sb sO* sO* so sO* sO* so}", "ttl_s", (json_int_t)ttl_s,
                     "idle_timeout_s", (json_int_t)limits->session_ttl_s, "on_ttl",
                     json_get_boolean(body, "autoPause", false) ? "suspend" : "end", "auto_resume",
                     json_get_boolean(json_object_get(body, "autoResume"), "enabled", false), "env",
                     json_object_get(body, "envVars"), "user_metadata", metadata, "labels",
                     session_labels_of(metadata), "firewall",
                     json_object_size(firewall) ? firewall : NULL, "volumes",
                     json_object_get(body, "volumeMounts"), "e2b", kept);
}

json_t *sandbox_options_metadata(const struct session_record *record)
{
    return record->e2b && record->user_metadata ? record->user_metadata : record->labels;
}

json_t *sandbox_options_describe(const struct session_record *record)
{
    json_t *allow = json_object_get(record->firewall, "allow");
    json_t *deny = json_object_get(record->firewall, "deny");
    json_t *network = json_pack("{sO* sO*}", "allowOut", allow, "denyOut", deny);
    json_object_update(network, json_object_get(record->e2b, "network"));

    json_t *internet = json_object_get(record->e2b, "allowInternetAccess");
    if (json_array_has_string(deny, ALL_TRAFFIC) && !json_array_size(allow))
        internet = json_false();
    else if (json_is_false(internet) && !json_array_has_string(deny, ALL_TRAFFIC))
        internet = json_true();

    json_t *mounts = json_array(), *volume;
    size_t index;
    json_array_foreach(record->volumes, index, volume)
        json_array_append_new(mounts, json_pack("{sO sO}", "name", json_object_get(volume, "name"),
                                                "path", json_object_get(volume, "path")));
    return json_pack("{sO s{ss sb} so sO* so}", "metadata", sandbox_options_metadata(record),
                     "lifecycle", "onTimeout", record->on_ttl == TTL_SUSPEND ? "pause" : "kill",
                     "autoResume", session_record_wakes(record), "network", network,
                     "allowInternetAccess", internet, "volumeMounts", mounts);
}

static json_t *unescape_twice(const char *text, size_t length)
{
    AUTO_FREE char *spaced = xstrndup(text, length);
    for (char *plus = spaced; (plus = strchr(plus, '+'));)
        *plus = ' ';
    AUTO_BUFFER struct buffer once = {0}, twice = {0};
    percent_decode(&once, spaced, length);
    percent_decode(&twice, buffer_text(&once), once.length);
    return json_lossy(buffer_text(&twice), twice.length);
}

json_t *sandbox_options_parse_filter(const char *text, struct error *err)
{
    json_auto_t *filter = json_object();
    while (*text) {
        size_t length = strcspn(text, "&"), name_length = strcspn(text, "=&");
        if (name_length == length) {
            error_set(err, ERROR_BAD_REQUEST, "metadata must be NAME=VALUE pairs with & between");
            return NULL;
        }
        json_auto_t *name = unescape_twice(text, name_length);
        json_object_set_new(filter, json_string_value(name),
                            unescape_twice(text + name_length + 1, length - name_length - 1));
        text += length + (text[length] != '\0');
    }
    return STEAL(filter);
}

bool sandbox_options_match(const json_t *metadata, json_t *filter)
{
    const char *name;
    json_t *value;
    json_object_foreach(filter, name, value)
        if (!json_equal(json_object_get(metadata, name), value))
            return false;
    return true;
}
