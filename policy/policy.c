#include "policy/document.h"

#include "common/json.h"
#include "common/text.h"
#include "policy/secret.h"

#include <stdio.h>

#define RULES_MAX 4096
#define APPROVAL_TIMEOUT_DEFAULT_S 300
#define APPROVAL_TIMEOUT_MAX_S 86400
#define LOWER_CASE "abcdefghijklmnopqrstuvwxyz"
#define TYPE_CHARACTERS LOWER_CASE "0123456789!#$&^_.+-"

const char *const POLICY_BUILTIN_NAMES[] = {"offline", "ask", "web", NULL};
static const char *const BUILTIN_DOCUMENTS[] = {
    "{}",
    "{\"ports\": \"ask\", \"egress\": {\"default\": \"ask\"}}",
    ("{\"ports\": \"allow\", \"egress\": {\"default\": \"ask\", \"rules\": "
     "[{\"action\": \"allow\", \"host\": \"*\", \"from\": \"browser\"}]}}"),
};
static const char *const DOWNLOAD_DEFAULTS[] = {[false] = "hold", [true] = "release", NULL};

static bool check_media_type(char *type, struct error *err)
{
    text_make_lower(type);
    const char *slash = type + strspn(type, TYPE_CHARACTERS);
    if (slash > type && slash[0] == '/' && slash[1] &&
        (text_equal(slash, "/*") || !slash[1 + strspn(slash + 1, TYPE_CHARACTERS)]))
        return true;
    return error_set(err, ERROR_BAD_REQUEST,
                     "must be a media type, such as \"application/pdf\" or \"image/*\"");
}

static bool check_method_name(char *name, struct error *err)
{
    text_make_lower(name);
    if (name[0] && !name[strspn(name, LOWER_CASE "_")])
        return true;
    return error_set(err, ERROR_BAD_REQUEST, "must be the name of a method, such as \"exec\"");
}

static bool check_stored_name(char *name, struct error *err)
{
    text_make_lower(name);
    return section_check_name(name, err);
}

static void read_proxy(struct policy *policy, const json_t *object, json_t *problems)
{
    static const char *const KNOWN[] = {"url", "user", "secret", NULL};
    struct section section = section_open(object, "egress.proxy", KNOWN, problems);
    const char *url = section_string(&section, "url");
    text_replace(&policy->proxy_user, section_string(&section, "user"));
    text_replace(&policy->proxy_secret, section_string(&section, "secret"));

    struct error err;
    if (json_object_size(object) && !section_has(&section, "url"))
        section_complain(&section, "url", "is needed, as http://HOST:PORT or socks5://HOST:PORT");
    else if (url && strchr(url, '@'))
        section_complain(&section, "url",
                         "takes no credentials, since operators and replays show a policy; give "
                         "\"user\", and in \"secret\" the name of a stored password");
    else if (url && !upstream_proxy_parse(&policy->proxy, url, &err))
        section_complain(&section, "url", "%s", err.message);

    if (section_has(&section, "user") != section_has(&section, "secret"))
        section_complain(&section, policy->proxy_user ? "secret" : "user",
                         "\"user\" and \"secret\" go together");
    else if (policy->proxy_secret && !check_stored_name(policy->proxy_secret, &err))
        section_complain(&section, "secret", "must name a stored secret: %s", err.message);
}

static void read_egress(struct policy *policy, const json_t *object, json_t *problems)
{
    static const char *const KNOWN[] = {"default", "rules", "proxy", NULL};
    struct section section = section_open(object, "egress", KNOWN, problems);
    policy->fallback = section_choice(&section, "default", EGRESS_ACTION_NAMES, EGRESS_DENY);
    read_proxy(policy, json_object_get(object, "proxy"), problems);

    const json_t *rules = section_array(&section, "rules", RULES_MAX);
    policy->rule_count = json_array_size(rules);
    policy->rules = xcalloc(policy->rule_count + 1, sizeof(*policy->rules));
    for (size_t i = 0; i < policy->rule_count; i++) {
        AUTO_FREE char *place = xasprintf("egress.rules[%zu]", i);
        rule_parse(&policy->rules[i], json_array_get(rules, i), place, problems);
    }
}

static void read_downloads(struct policy *policy, const json_t *object, json_t *problems)
{
    static const char *const KNOWN[] = {"default", "release", NULL};
    struct section section = section_open(object, "downloads", KNOWN, problems);
    policy->releases_all = section_choice(&section, "default", DOWNLOAD_DEFAULTS, false);
    policy->released_types = section_strings(&section, "release", check_media_type);
}

struct policy *policy_read(const json_t *document, json_t *problems)
{
    static const char *const KNOWN[] = {"egress",     "downloads", "confirm", "secrets",
                                        "extensions", "shell",     "sudo",    "approval_timeout_s",
                                        "ports",      NULL};
    struct section section = section_open(document ? document : json_null(), "", KNOWN, problems);
    AUTO_POLICY struct policy *policy = policy_ref(NEW(struct policy));

    read_egress(policy, json_object_get(document, "egress"), problems);
    read_downloads(policy, json_object_get(document, "downloads"), problems);
    policy->confirm = section_strings(&section, "confirm", check_method_name);
    policy->secrets = section_strings(&section, "secrets", check_stored_name);
    policy->extensions = section_strings(&section, "extensions", check_stored_name);
    policy->approval_timeout_s = section_integer(
        &section, "approval_timeout_s", APPROVAL_TIMEOUT_MAX_S, APPROVAL_TIMEOUT_DEFAULT_S);
    policy->ports = section_choice(&section, "ports", EGRESS_ACTION_NAMES, EGRESS_DENY);
    policy->shell = section_boolean(&section, "shell", true);
    policy->sudo = section_boolean(&section, "sudo", false);
    return json_array_size(problems) ? NULL : STEAL(policy);
}

struct policy *policy_parse(const json_t *document, struct error *err)
{
    json_auto_t *problems = json_array();
    struct policy *policy = policy_read(document, problems);
    section_passed(problems, err);
    return policy;
}

struct policy *policy_parse_behind(const json_t *document, const json_t *firewall,
                                   struct error *err)
{
    AUTO_POLICY struct policy *policy = policy_parse(document, err);
    return policy && firewall_parse(&policy->firewall, firewall, err) ? STEAL(policy) : NULL;
}

struct policy *policy_builtin(const char *name)
{
    for (size_t i = 0; POLICY_BUILTIN_NAMES[i]; i++) {
        if (text_equal(name, POLICY_BUILTIN_NAMES[i])) {
            json_auto_t *document = json_loads(BUILTIN_DOCUMENTS[i], 0, NULL);
            return policy_parse(document, &(struct error){0});
        }
    }
    return NULL;
}

bool policy_check_name(const char *name, struct error *err)
{
    AUTO_POLICY struct policy *builtin = policy_builtin(name);
    if (builtin)
        return error_set(err, ERROR_BAD_REQUEST, "\"%s\" is built in; choose another name", name);
    if (text_after(name, "deskbox-"))
        return error_set(err, ERROR_BAD_REQUEST, "names that start with \"deskbox-\" are reserved");
    return section_check_name(name, err);
}

struct policy *policy_ref(struct policy *policy)
{
    policy->references++;
    return policy;
}

void policy_unref(struct policy *policy)
{
    if (!policy || --policy->references > 0)
        return;
    for (size_t i = 0; i < policy->rule_count; i++)
        rule_free(&policy->rules[i]);
    free(policy->rules);
    firewall_free(&policy->firewall);
    free(policy->proxy_user);
    free(policy->proxy_secret);
    json_decref(policy->released_types);
    json_decref(policy->confirm);
    json_decref(policy->secrets);
    json_decref(policy->extensions);
    free(policy);
}

static json_t *proxy_to_json(const struct policy *policy)
{
    if (policy->proxy.protocol == UPSTREAM_NONE)
        return NULL;
    AUTO_FREE char *url = upstream_proxy_url(&policy->proxy);
    return json_pack("{ss ss* ss*}", "url", url, "user", policy->proxy_user, "secret",
                     policy->proxy_secret);
}

json_t *policy_to_json(const struct policy *policy)
{
    json_t *rules = json_array();
    for (size_t i = 0; i < policy->rule_count; i++)
        json_array_append_new(rules, rule_to_json(&policy->rules[i]));
    json_t *egress = json_pack("{ss so so*}", "default", EGRESS_ACTION_NAMES[policy->fallback],
                               "rules", rules, "proxy", proxy_to_json(policy));
    json_t *downloads = json_pack("{ss so}", "default", DOWNLOAD_DEFAULTS[policy->releases_all],
                                  "release", json_copy(policy->released_types));
    json_t *extensions = json_array_size(policy->extensions) ? json_copy(policy->extensions) : NULL;
    const char *ports = policy_allows_ports(policy) ? EGRESS_ACTION_NAMES[policy->ports] : NULL;
    return json_pack("{so so so so so* si sb sb ss*}", "egress", egress, "downloads", downloads,
                     "confirm", json_copy(policy->confirm), "secrets", json_copy(policy->secrets),
                     "extensions", extensions, "approval_timeout_s", policy->approval_timeout_s,
                     "shell", policy->shell, "sudo", policy->sudo, "ports", ports);
}

bool policy_confirms(const struct policy *policy, const char *method)
{
    return json_array_has_string(policy->confirm, method);
}

const json_t *policy_confirm_list(const struct policy *policy)
{
    return policy->confirm;
}

const json_t *policy_secrets(const struct policy *policy)
{
    return policy->secrets;
}

json_t *policy_needed_secrets(const struct policy *policy)
{
    json_t *names = json_copy(policy->secrets);
    if (policy->proxy_secret)
        json_array_append_new(names, json_string(policy->proxy_secret));
    return names;
}

bool policy_check_secrets(const struct policy *policy, const json_t *secrets, struct error *err)
{
    for (size_t i = 0; i < json_array_size(policy->secrets); i++) {
        const char *name = json_string_value(json_array_get(policy->secrets, i));
        if (secret_is_for_proxy(json_object_get(secrets, name)))
            return error_set(err, ERROR_BAD_REQUEST,
                             "secrets[%zu]: %s is a proxy's password, which no agent may use; name "
                             "it in egress.proxy.secret alone",
                             i, name);
    }
    CLEANUP(upstream_proxy_free) struct upstream_proxy proxy;
    return policy_upstream_proxy(policy, secrets, &proxy, err);
}

bool policy_upstream_proxy(const struct policy *policy, const json_t *secrets,
                           struct upstream_proxy *proxy, struct error *err)
{
    *proxy = policy->proxy;
    const char *name = policy->proxy_secret;
    if (!name)
        return true;
    const json_t *document = json_object_get(secrets, name);
    CLEANUP(secret_free) struct secret secret;
    if (!secret_parse(&secret, name, document, err) || !secret_is_for_proxy(document) ||
        !endpoint_equal(&secret.endpoint, &proxy->endpoint))
        return error_set(err, ERROR_BAD_REQUEST,
                         "egress.proxy.secret: %s is not stored as this proxy's password; store it "
                         "with \"host\": \"%s\", \"port\": %u and \"proxy\": true",
                         name, proxy->endpoint.host.name, proxy->endpoint.port);
    return upstream_proxy_sign_in(proxy, policy->proxy_user, secret.value, err) ||
           error_prefix(err, "egress.proxy");
}

const json_t *policy_extensions(const struct policy *policy)
{
    return policy->extensions;
}

bool policy_allows_shell(const struct policy *policy)
{
    return policy->shell;
}

bool policy_allows_sudo(const struct policy *policy)
{
    return policy->sudo;
}

bool policy_allows_ports(const struct policy *policy)
{
    return policy->ports != EGRESS_DENY;
}

bool policy_confirms_ports(const struct policy *policy)
{
    return policy->ports == EGRESS_ASK;
}

unsigned policy_approval_timeout_s(const struct policy *policy)
{
    return policy->approval_timeout_s;
}

bool policy_releases_download(const struct policy *policy, const char *type)
{
    AUTO_FREE char *family = xasprintf("%.*s/*", (int)strcspn(type, "/"), type);
    return policy->releases_all || json_array_has_string(policy->released_types, type) ||
           json_array_has_string(policy->released_types, family);
}

bool policy_releases_all_downloads(const struct policy *policy)
{
    return policy->releases_all;
}
