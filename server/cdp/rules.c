#include "server/cdp/rules.h"

#include "common/json.h"
#include "common/text.h"

#include <ctype.h>
#include <fnmatch.h>
#include <strings.h>

#define LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
#define DIGITS "0123456789"

static bool starts_with(const char *text, const char *prefix)
{
    return !strncasecmp(text, prefix, strlen(prefix));
}

/* Of the rest, file: reads the profile and the spool, and chrome: has pages that quit or hang the
 * browser, which about: and view-source: reach as well. */
static bool is_web_url(const char *url)
{
    return starts_with(url, "http://") || starts_with(url, "https://") ||
           starts_with(url, "data:") ||
           (starts_with(url, "about:blank") && strchr("?#", url[strlen("about:blank")]));
}

static bool check_url(const json_t *params, struct error *err)
{
    const char *url = json_get_string(params, "url", "");
    return !url[0] || is_web_url(url) || starts_with(url, "blob:http") ||
           text_equal(url, "chrome://newtab/") ||
           error_set(err, ERROR_FORBIDDEN,
                     "only http, https, data, blob and about:blank URLs can be opened");
}

static bool check_flat(const json_t *params, struct error *err)
{
    return json_get_boolean(params, "flatten", false) ||
           error_set(err, ERROR_FORBIDDEN, "only flat sessions are served: pass \"flatten\": true");
}

static bool check_auto_attach(const json_t *params, struct error *err)
{
    return !json_get_boolean(params, "autoAttach", true) || check_flat(params, err);
}

static bool check_proxy(const json_t *params, struct error *err)
{
    return !json_get_string(params, "proxyServer", "")[0] ||
           error_set(err, ERROR_FORBIDDEN, "the session's proxy cannot be changed");
}

static bool is_shared_file(const char *path)
{
    return (text_after(path, "/home/user/Downloads/") || text_after(path, "/home/user/Uploads/")) &&
           !strstr(path, "/../") && !text_ends_with(path, "/..");
}

static bool check_files(const json_t *params, struct error *err)
{
    const json_t *files = json_object_get(params, "files");
    for (size_t i = 0; i < json_array_size(files); i++) {
        const char *path = json_string_value(json_array_get(files, i));
        if (!path || !is_shared_file(path))
            return error_set(err, ERROR_FORBIDDEN,
                             "files must be in the guest's /home/user/Uploads or "
                             "/home/user/Downloads; put them there, or send their contents");
    }
    return true;
}

static bool check_drag(const json_t *params, struct error *err)
{
    return check_files(json_object_get(params, "data"), err);
}

/* The first pattern that matches decides, and a method that none matches is refused. */
static const struct rule {
    const char *pattern;
    enum cdp_action action;
    bool (*check)(const json_t *params, struct error *err);
} RULES[] = {
    {"Browser.close", CDP_DISCONNECT, NULL},
    {"Browser.setDownloadBehavior", CDP_SET_DOWNLOADS, NULL},
    {"Browser.get*", CDP_READ, NULL},
    {"Browser.cancelDownload", CDP_CHANGE, NULL},
    {"Browser.*Permission*", CDP_CHANGE, NULL},
    {"Browser.setWindowBounds", CDP_CHANGE, NULL},
    {"Browser.setContentsSize", CDP_CHANGE, NULL},

    {"Target.attachToTarget", CDP_READ, check_flat},
    {"Target.setAutoAttach", CDP_READ, check_auto_attach},
    {"Target.attachToBrowserTarget", CDP_READ, NULL},
    {"Target.autoAttachRelated", CDP_READ, NULL},
    {"Target.detachFromTarget", CDP_READ, NULL},
    {"Target.setDiscoverTargets", CDP_READ, NULL},
    {"Target.get*", CDP_READ, NULL},
    {"Target.activateTarget", CDP_CHANGE, NULL},
    {"Target.createTarget", CDP_CHANGE, check_url},
    {"Target.closeTarget", CDP_CLOSE_TAB, NULL},
    {"Target.createBrowserContext", CDP_CREATE_CONTEXT, check_proxy},
    {"Target.disposeBrowserContext", CDP_CHANGE, NULL},

    {"SystemInfo.get*", CDP_READ, NULL},
    {"Memory.get*", CDP_READ, NULL},

    {"Page.setDownloadBehavior", CDP_SET_DOWNLOADS, NULL},
    {"Page.navigate", CDP_CHANGE, check_url},
    {"Page.close", CDP_CLOSE_TAB, NULL},
    {"Page.crash", CDP_REFUSE, NULL},
    {"Network.loadNetworkResource", CDP_CHANGE, check_url},
    {"DOM.setFileInputFiles", CDP_CHANGE, check_files},
    {"Input.dispatchDragEvent", CDP_CHANGE, check_drag},
    {"Emulation.setFocusEmulationEnabled", CDP_EMULATE_FOCUS, NULL},
    {"Runtime.runIfWaitingForDebugger", CDP_RESUME, NULL},
};

/* These reach no further than pages do, so whatever else they offer is forwarded. */
static const char *const PAGE_DOMAINS[] = {
    "Accessibility",
    "Animation",
    "Audits",
    "Autofill",
    "BackgroundService",
    "CSS",
    "CacheStorage",
    "Console",
    "DOM",
    "DOMDebugger",
    "DOMSnapshot",
    "DOMStorage",
    "Debugger",
    "DeviceAccess",
    "DeviceOrientation",
    "Emulation",
    "EventBreakpoints",
    "FedCm",
    "Fetch",
    "HeapProfiler",
    "IO",
    "IndexedDB",
    "Input",
    "Inspector",
    "LayerTree",
    "Log",
    "Media",
    "Network",
    "Overlay",
    "Page",
    "Performance",
    "PerformanceTimeline",
    "Preload",
    "Profiler",
    "Runtime",
    "Schema",
    "Security",
    "ServiceWorker",
    "Storage",
    "Tracing",
    "WebAudio",
    "WebAuthn",
    "WebMCP",
};

/* How the commands of those domains begin if they are not worth a place in the record. */
static const char *const READING_VERBS[] = {
    "get",
    "enable",
    "disable",
    "describe",
    "query",
    "resolve",
    "request",
    "capture",
    "release",
    "read",
    "screencastFrameAck",
    "setLifecycleEventsEnabled",
};

static enum cdp_action decide_by_domain(const char *method)
{
    for (size_t i = 0; i < ARRAY_SIZE(PAGE_DOMAINS); i++) {
        const char *rest = text_after(method, PAGE_DOMAINS[i]);
        if (!rest || rest[0] != '.')
            continue;
        /* An auditor wants to know who read the cookies, or began to intercept requests. */
        if (strstr(rest, "Cookies") || text_equal(method, "Fetch.enable"))
            return CDP_CHANGE;
        for (size_t j = 0; j < ARRAY_SIZE(READING_VERBS); j++)
            if (text_after(rest + 1, READING_VERBS[j]))
                return CDP_READ;
        return CDP_CHANGE;
    }
    return CDP_REFUSE;
}

enum cdp_action cdp_rules_decide(const struct cdp_message *command, struct error *err)
{
    const struct rule *rule = RULES, *end = RULES + ARRAY_SIZE(RULES);
    while (rule < end && fnmatch(rule->pattern, command->method, 0) != 0)
        rule++;

    enum cdp_action action = rule < end ? rule->action : decide_by_domain(command->method);
    if (action == CDP_REFUSE)
        error_set(err, ERROR_FORBIDDEN, "it is not among the methods that clients may use");
    if (rule == end || !rule->check)
        return action;
    json_auto_t *params = cdp_message_body(command, err);
    return params && rule->check(params, err) ? action : CDP_REFUSE;
}

/* In "example.com:8443/a", what looks like a scheme is a host. */
static bool has_scheme(const char *url)
{
    const char *colon = url + strspn(url, LETTERS DIGITS "+-.");
    if (*colon != ':')
        return false;
    size_t port = strspn(colon + 1, DIGITS);
    return port == 0 || !strchr("/?#", colon[1 + port]);
}

char *cdp_rules_complete_url(const char *typed, struct error *err)
{
    typed += strspn(typed, " \t\r\n");
    size_t length = strlen(typed);
    while (length > 0 && isspace((unsigned char)typed[length - 1]))
        length--;
    AUTO_FREE char *url = xstrndup(typed, length);

    size_t host = strcspn(url, "/?#\\");
    if (is_web_url(url))
        return STEAL(url);
    if (has_scheme(url))
        error_set(err, ERROR_BAD_REQUEST, "\"url\" must be http, https, data or about:blank");
    else if (host == 0 || strcspn(url, " \t\r\n") < host)
        error_set(err, ERROR_BAD_REQUEST, "\"url\" must be a URL, such as https://example.com/");
    else
        return xasprintf("https://%s", url);
    return NULL;
}
