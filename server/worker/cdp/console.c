/* The Runtime domain would report all of this, but a page can tell that it is enabled, and runs
 * slower for it. So console calls come from the Console domain, Chromium's own messages from the
 * Log domain, and uncaught errors, which neither reports, from a listener in each document. */
#include "server/worker/cdp/console.h"

#include "common/json.h"
#include "common/limits.h"
#include "common/text.h"

/* A longer message is not parsed. */
#define EVENT_MAX (256 * KIB)
#define ERROR_MARK "deskbox-uncaught:"

/* An isolated world is not told of the page's errors, so this runs in the page's own, where it
 * leaves no name behind. Its mark ends with the CDP session, since a cloned guest's documents still
 * have the listeners of the original's. */
#define ERROR_SCRIPT                                                                      \
    "{const {debug} = console, {stringify} = JSON, {isError} = Error;"                    \
    "const tell = (text, url, line) =>"                                                   \
    "    debug('" ERROR_MARK "%s' + stringify({__proto__: null, text, url, line}));"      \
    "const describe = (reason) => {"                                                      \
    "    try { return isError(reason) ? `${reason}` : stringify(reason) }"                \
    "    catch { return typeof reason }};"                                                \
    "addEventListener('error', (event) => event.isTrusted && tell("                       \
    "    event.filename || event.error ? event.message :"                                 \
    "    'Uncaught error in a script of another origin', event.filename, event.lineno));" \
    "addEventListener('unhandledrejection', (event) => event.isTrusted &&"                \
    "    tell('Uncaught (in promise) ' + describe(event.reason)))}"

static const char *const LEVELS[] = {"debug", "info", "warning", "error"};

/* Any other name, such as Chromium's "log", counts as info. */
static size_t rank_of(const char *level)
{
    for (size_t i = 0; i < ARRAY_SIZE(LEVELS); i++)
        if (text_equal(LEVELS[i], level))
            return i;
    return text_equal(level, "verbose") ? 0 : 1;
}

void cdp_console_discard(struct cdp *cdp, const char *session)
{
    cdp_pipe_tell(cdp->pipe, session, "Log.clear", NULL);
    cdp_pipe_tell(cdp->pipe, session, "Runtime.discardConsoleEntries", NULL);
}

void cdp_console_attach(struct cdp *cdp, const struct cdp_session *session, bool has_frames,
                        bool returning)
{
    if (returning)
        cdp_console_discard(cdp, session->id);
    cdp_pipe_tell(cdp->pipe, session->id, "Console.enable", NULL);
    cdp_pipe_tell(cdp->pipe, session->id, "Log.enable", NULL);
    /* A worker's errors go on to its document. */
    if (!has_frames)
        return;
    cdp_pipe_tell(cdp->pipe, session->id, "Page.addScriptToEvaluateOnNewDocument",
                  json_pack("{so sb}", "source", json_sprintf(ERROR_SCRIPT, session->id),
                            "runImmediately", true));
}

bool cdp_console_is_own(const struct cdp_message *event)
{
    static const char START[] = "\"" ERROR_MARK;
    return (text_equal(event->method, "Runtime.consoleAPICalled") ||
            text_equal(event->method, "Console.messageAdded")) &&
           memmem(event->body.text, event->body.length, START, strlen(START));
}

/* `message` has `text`, and may have `url`. A line of 0 is unknown. */
static void add(struct cdp_tab *tab, const char *level, const json_t *message, json_int_t line)
{
    bool placed = json_get_string(message, "url", "")[0];
    cdp_log_add(&tab->console, NULL,
                json_pack("{ss so so* so*}", "level", LEVELS[rank_of(level)], "text",
                          cdp_excerpt(tab->cdp, message, "text", CDP_LOG_TEXT_MAX), "url",
                          placed ? cdp_excerpt(tab->cdp, message, "url", CDP_LOG_TEXT_MAX) : NULL,
                          "line", placed && line > 0 ? json_integer(line) : NULL));
}

static void on_console_call(struct cdp_tab *tab, const char *session, const json_t *message)
{
    const char *marked = text_after(json_get_string(message, "text", ""), ERROR_MARK);
    const char *report = marked ? text_after(marked, session) : NULL;
    if (!marked) {
        add(tab, json_get_string(message, "level", NULL), message,
            json_get_integer(message, "line", 0));
    } else if (report) {
        struct error err;
        struct cdp_message inner = {.body_name = "params", .body = {report, strlen(report)}};
        json_auto_t *error = cdp_message_body(&inner, &err);
        add(tab, "error", error, json_get_integer(error, "line", 0));
    }
}

static void on_browser_message(struct cdp_tab *tab, const json_t *entry)
{
    const char *request = json_get_string(entry, "networkRequestId", NULL);
    /* A worker's messages come through its own session too. A request that is not in the log may
     * have been made in private. */
    if (text_equal(json_get_string(entry, "source", NULL), "worker") ||
        (request && !cdp_log_find(&tab->network, request)))
        return;
    json_int_t line = json_get_integer(entry, "lineNumber", -1);
    add(tab, json_get_string(entry, "level", NULL), entry, MIN(line, INT32_MAX) + 1);
}

void cdp_console_on_event(struct cdp *cdp, const struct cdp_session *session,
                          const struct cdp_message *event)
{
    bool call = text_equal(event->method, "Console.messageAdded");
    struct cdp_tab *tab =
        call || text_equal(event->method, "Log.entryAdded") ? cdp_tab_of(cdp, session) : NULL;
    if (!tab || cdp_tab_is_private(tab) || tab->in_history)
        return;

    struct error err;
    json_auto_t *params = event->body.length <= EVENT_MAX ? cdp_message_body(event, &err) : NULL;
    if (!params)
        cdp_log_add(&tab->console, NULL,
                    json_pack("{ss so}", "level", "info", "text",
                              json_sprintf("(a message of %zu bytes)", event->body.length)));
    else if (call)
        on_console_call(tab, session->id, json_object_get(params, "message"));
    else
        on_browser_message(tab, json_object_get(params, "entry"));
}

static void on_flushed(void *owner, json_t *result, const struct error *err)
{
    ((struct cdp_tab *)owner)->private_sessions--;
}

/* What happened in private may still be on its way here. A session's events come before its next
 * reply, so a tab's logs stay closed until each of its sessions has replied. */
void cdp_set_private(struct cdp *cdp, bool private)
{
    bool ends = cdp->private && !private;
    cdp->private = private;
    const struct cdp_session *session;
    TAILQ_FOREACH(session, cdp_pipe_sessions(cdp->pipe), in_pipe) {
        struct cdp_tab *tab = ends && session->owner == cdp ? cdp_tab_of(cdp, session) : NULL;
        if (!tab)
            continue;
        cdp_console_discard(cdp, session->id);
        tab->private_sessions++;
        cdp_pipe_ask(cdp->pipe, session->id, "Runtime.getIsolateId", NULL, on_flushed, tab);
    }
}

static bool is_wanted(const json_t *item, const json_t *query)
{
    return rank_of(json_get_string(item, "level", NULL)) >=
           rank_of(json_get_string(query, "level", "debug"));
}

static void read_console(struct cdp_call *call, struct cdp_tab *tab, const json_t *query)
{
    cdp_call_finish(call, cdp_log_read(&tab->console, query, is_wanted));
}

struct cdp_call *cdp_console(struct cdp *cdp, json_t *query, cdp_done_fn *done, void *owner)
{
    return cdp_tab_call(cdp, query, read_console, done, owner);
}
