#include "server/worker/cdp/rules.h"

#include "common/json.h"
#include "common/percent.h"
#include "common/text.h"

#include <ctype.h>
#include <fnmatch.h>
#include <strings.h>

#define LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
#define DIGITS "0123456789"
#define HOME "/home/user"
#define OWN_FILES "files in " HOME ", /tmp and /var/tmp"

static bool starts_with(const char *text, const char *prefix)
{
    return !strncasecmp(text, prefix, strlen(prefix));
}

/* Other schemes are refused: chrome: has pages that quit or hang the browser, and about: and
 * view-source: can reach those too. */
static bool is_web_url(const char *url)
{
    return starts_with(url, "http://") || starts_with(url, "https://") ||
           starts_with(url, "data:") ||
           (starts_with(url, "about:blank") && strchr("?#", url[strlen("about:blank")]));
}

/* The unescaped path of a file: URL on this host, or NULL. */
static char *path_of_url(const char *url)
{
    if (!starts_with(url, "file:/"))
        return NULL;
    url += strlen(starts_with(url, "file://localhost/") ? "file://localhost" : "file:");
    if (strspn(url, "/") == 2)
        return NULL;
    AUTO_BUFFER struct buffer path = {0};
    percent_decode(&path, url, strcspn(url, "?#"));
    return strlen(buffer_text(&path)) == path.length ? xstrdup(buffer_text(&path)) : NULL;
}

/* The file: URL of `path` with dot segments resolved, or NULL if it is outside the agent's folders.
 * The guest itself keeps symbolic links from leading to the browser's files. */
static char *url_of_own_path(const char *path)
{
    AUTO_BUFFER struct buffer url = {0};
    for (size_t length; *path; path += length) {
        path += strspn(path, "/");
        length = strcspn(path, "/");
        if (length == 2 && !strncmp(path, "..", 2)) {
            const char *text = buffer_text(&url), *slash = strrchr(text, '/');
            url.length = slash ? (size_t)(slash - text) : 0;
        } else if (length != 1 || *path != '.') {
            AUTO_FREE char *segment = xstrndup(path, length);
            buffer_put_u8(&url, '/');
            percent_encode(&url, segment, PERCENT_UNRESERVED "!$&'()*+,=:@");
        }
    }
    static const char *const FOLDERS[] = {HOME, "/tmp", "/var/tmp"};
    for (size_t i = 0; i < ARRAY_SIZE(FOLDERS); i++) {
        const char *rest = text_after(buffer_text(&url), FOLDERS[i]);
        if (rest && strchr("/", *rest))
            return xasprintf("file://%s", buffer_text(&url));
    }
    return NULL;
}

/* A client's URL is passed on as it is, so it must have nothing that Chromium would resolve. */
static bool is_own_file_url(const char *url)
{
    AUTO_FREE char *path = path_of_url(url);
    if (!path || strpbrk(url, "\\\t\r\n") || strstr(path, "/.."))
        return false;
    AUTO_FREE char *own = url_of_own_path(path);
    return own != NULL;
}

static bool check_url(const json_t *params, struct error *err)
{
    const char *url = json_get_string(params, "url", "");
    return !url[0] || is_web_url(url) || starts_with(url, "blob:http") ||
           text_equal(url, "chrome://newtab/") ||
           error_set(err, ERROR_FORBIDDEN,
                     "only http, https, data, blob and about:blank URLs can be opened");
}

static bool check_page(const json_t *params, struct error *err)
{
    return is_own_file_url(json_get_string(params, "url", "")) || check_url(params, err) ||
           error_set(err, ERROR_FORBIDDEN,
                     "only http, https, data, blob and about:blank URLs can be opened, "
                     "and " OWN_FILES);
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
    return (text_after(path, "/home/user/Downloads/") || text_after(path, "/home/user/Uploads/") ||
            text_after(path, "/tmp/.uploads/")) &&
           !strstr(path, "/../") && !text_ends_with(path, "/..");
}

bool cdp_rules_check_files(const json_t *params, struct error *err)
{
    const json_t *files = json_object_get(params, "files");
    for (size_t i = 0; i < json_array_size(files); i++) {
        const char *path = json_string_value(json_array_get(files, i));
        if (!path || !is_shared_file(path))
            return error_set(err, ERROR_FORBIDDEN,
                             "files must be in the guest's /home/user/Uploads or "
                             "/home/user/Downloads; put them there, or use `deskbox connect`, "
                             "which uploads local files");
    }
    return true;
}

static bool check_drag(const json_t *params, struct error *err)
{
    return cdp_rules_check_files(json_object_get(params, "data"), err);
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
    {"Browser.cancelDownload", CDP_CANCEL_DOWNLOAD, NULL},
    {"Browser.*Permission*", CDP_CHANGE, NULL},
    {"Browser.setWindowBounds", CDP_SET_WINDOW, NULL},
    {"Browser.setContentsSize", CDP_CHANGE, NULL},

    {"Target.attachToTarget", CDP_READ, check_flat},
    {"Target.setAutoAttach", CDP_READ, check_auto_attach},
    {"Target.attachToBrowserTarget", CDP_READ, NULL},
    {"Target.autoAttachRelated", CDP_READ, NULL},
    {"Target.detachFromTarget", CDP_READ, NULL},
    {"Target.setDiscoverTargets", CDP_READ, NULL},
    {"Target.get*", CDP_READ, NULL},
    {"Target.activateTarget", CDP_CHANGE, NULL},
    {"Target.createTarget", CDP_CHANGE, check_page},
    {"Target.closeTarget", CDP_CLOSE_TAB, NULL},
    {"Target.createBrowserContext", CDP_CREATE_CONTEXT, check_proxy},
    {"Target.disposeBrowserContext", CDP_CHANGE, NULL},

    {"Deskbox.carryDownloads", CDP_CARRY_DOWNLOADS, NULL},
    {"Deskbox.finishDownload", CDP_FINISH_DOWNLOAD, NULL},

    {"Extensions.getExtensions", CDP_EXTENSIONS, NULL},
    {"Extensions.loadUnpacked", CDP_EXTENSIONS, NULL},

    {"SystemInfo.get*", CDP_READ, NULL},
    {"Memory.get*", CDP_READ, NULL},

    {"Page.setDownloadBehavior", CDP_SET_DOWNLOADS, NULL},
    {"Page.navigate", CDP_CHANGE, check_page},
    {"Page.close", CDP_CLOSE_TAB, NULL},
    {"Page.crash", CDP_REFUSE, NULL},
    {"Network.loadNetworkResource", CDP_CHANGE, check_url},
    {"DOM.setFileInputFiles", CDP_CHANGE, cdp_rules_check_files},
    {"Input.dispatchDragEvent", CDP_CHANGE, check_drag},
    {"Emulation.setFocusEmulationEnabled", CDP_EMULATE_FOCUS, NULL},
    {"Runtime.runIfWaitingForDebugger", CDP_RESUME, NULL},
};

/* These domains affect only pages, so any of their methods that RULES does not list is
 * forwarded. */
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

/* Methods of those domains that begin with one of these only read, and are not recorded. */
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

/* True for port 80 and for the guest's own servers, which have no trusted certificate. */
static bool expects_http(const char *address)
{
    AUTO_FREE char *host = xstrndup(address, strcspn(address, "/?#\\"));
    if (text_ends_with(host, ":80") || text_after(host, "[::1]"))
        return true;
    char *port = strrchr(host, ':');
    if (port)
        *port = '\0';
    const char *dot = strrchr(host, '.');
    return !strcasecmp(dot ? dot + 1 : host, "localhost") || text_equal(host, "0.0.0.0") ||
           (text_after(host, "127.") && !host[strspn(host, DIGITS ".")]);
}

static char *complete_file(const char *typed, struct error *err)
{
    bool is_url = starts_with(typed, "file:");
    AUTO_FREE char *path = is_url            ? path_of_url(typed)
                           : typed[0] == '~' ? xasprintf(HOME "%s", typed + 1)
                                             : xstrdup(typed);
    AUTO_FREE char *url = path ? url_of_own_path(path) : NULL;
    if (url)
        return xasprintf("%s%s", url, is_url ? typed + strcspn(typed, "?#") : "");
    error_set(err, ERROR_BAD_REQUEST, "\"url\" can name only " OWN_FILES);
    return NULL;
}

char *cdp_rules_complete_url(const char *typed, bool *guessed_https, struct error *err)
{
    typed += strspn(typed, " \t\r\n");
    size_t length = strlen(typed);
    while (length > 0 && isspace((unsigned char)typed[length - 1]))
        length--;
    AUTO_FREE char *url = xstrndup(typed, length);

    size_t host = strcspn(url, "/?#\\");
    *guessed_https = false;
    if (is_web_url(url))
        return STEAL(url);
    if (starts_with(url, "file:") || url[0] == '/' || text_after(url, "~/"))
        return complete_file(url, err);
    if (has_scheme(url)) {
        error_set(err, ERROR_BAD_REQUEST, "\"url\" must be http, https, file, data or about:blank");
    } else if (host == 0 || strcspn(url, " \t\r\n") < host) {
        error_set(err, ERROR_BAD_REQUEST, "\"url\" must be a URL, such as https://example.com/");
    } else {
        *guessed_https = !expects_http(url);
        return xasprintf("%s://%s", *guessed_https ? "https" : "http", url);
    }
    return NULL;
}

bool cdp_rules_nothing_listens(const char *refusal)
{
    static const char *const REASONS[] = {
        ": Connection refused",
        ": No route to host",
        ": no answer within",
        ": TLS failed (wrong version number)", /* what listens does not speak TLS */
        "the upstream proxy: it answered 50",  /* its own refusals are 403 and 407 */
    };
    for (size_t i = 0; i < ARRAY_SIZE(REASONS); i++)
        if (text_after(refusal, "Cannot reach ") && strstr(refusal, REASONS[i]))
            return true;
    return false;
}
