/* The Runtime domain would report all of this, but a page can tell that it is enabled, and runs
 * slower for it. So console calls come from the Console domain, Chromium's own messages from the
 * Log domain, and uncaught errors, which neither reports, from a listener in each document. */
#include "server/worker/cdp/console.h"

#include "common/json.h"
#include "common/limits.h"
#include "common/text.h"

/* A longer message is not parsed. */
#define EVENT_MAX (256 * KIB)
/* A page that logs without end would fill the pipe that every call shares. So a session is paused
 * after this many console calls that nobody has read. Chromium keeps the last 1,000, more than a
 * log holds, and repeats them when the session is resumed. */
#define UNREAD_MAX 1500
#define RESUME_WAIT_MS 10000
#define ERROR_MARK "deskbox-uncaught:"

/* An isolated world is not told of the page's errors, so this runs in the page's own, where it
 * leaves no name behind. Its mark ends with the CDP session, since a cloned guest's documents still
 * have the listeners of the original's. A report without a text says that the page is back from the
 * cache, and so ends the old messages that Chromium repeats then. */
#define ERROR_SCRIPT                                                                      \
    "{const {debug} = console, {stringify} = JSON, {isError} = Error;"                    \
    "const tell = (text, url, line) =>"                                                   \
    "    debug('" ERROR_MARK "%s' + stringify({__proto__: null, text, url, line}));"      \
    "const describe = (reason) => {"                                                      \
    "    try { return isError(reason) ? `${reason}` : `${stringify(reason)}` }"           \
    "    catch { return typeof reason }};"                                                \
    "addEventListener('error', (event) => event.isTrusted && tell("                       \
    "    event.filename || event.error ? event.message :"                                 \
    "    'Uncaught error in a script of another origin', event.filename, event.lineno));" \
    "addEventListener('resume', (event) => event.isTrusted && tell(), true);"             \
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

/* Has Chromium forget the messages that it keeps for whoever attaches later. */
static void discard(struct cdp *cdp, const char *session)
{
    cdp_pipe_tell(cdp->pipe, session, "Log.clear", NULL);
    cdp_pipe_tell(cdp->pipe, session, "Runtime.discardConsoleEntries", NULL);
}

void cdp_console_attach(struct cdp *cdp, const struct cdp_session *session, bool has_frames,
                        bool returning)
{
    if (returning)
        discard(cdp, session->id);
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
    if (tab->in_history)
        return;
    bool placed = json_get_string(message, "url", "")[0];
    cdp_log_add(&tab->console, NULL,
                json_pack("{ss so so* so*}", "level", LEVELS[rank_of(level)], "text",
                          cdp_excerpt(tab->cdp, message, "text", CDP_LOG_TEXT_MAX), "url",
                          placed ? cdp_excerpt(tab->cdp, message, "url", CDP_LOG_TEXT_MAX) : NULL,
                          "line", placed && line > 0 ? json_integer(line) : NULL));
}

static void on_console_call(struct cdp_tab *tab, const char *session, const json_t *message)
{
    const char *text = json_get_string(message, "text", "");
    /* When Chromium repeats a session's calls, it adds these for its errors. */
    if (text_equal(text, "Uncaught") || text_equal(text, "Uncaught (in promise)"))
        return;
    const char *marked = text_after(text, ERROR_MARK);
    const char *report = marked ? text_after(marked, session) : NULL;
    if (!marked) {
        add(tab, json_get_string(message, "level", NULL), message,
            json_get_integer(message, "line", 0));
    } else if (report) {
        struct error err;
        struct cdp_message inner = {.body_name = "params", .body = {report, strlen(report)}};
        json_auto_t *error = cdp_message_body(&inner, &err);
        if (json_object_get(error, "text"))
            add(tab, "error", error, json_get_integer(error, "line", 0));
        else
            tab->in_history = false;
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

static void on_resumed(void *owner, json_t *result, const struct error *err)
{
    struct cdp_tab *tab = owner;
    tab->resuming--;
    cdp_calls_wake(tab->cdp);
}

static void resume(struct cdp_tab *tab, struct cdp_session *session)
{
    if (session->console_calls >= UNREAD_MAX) {
        tab->resuming++;
        cdp_pipe_ask(tab->cdp->pipe, session->id, "Console.enable", NULL, on_resumed, tab);
    }
    session->console_calls = 0;
}

void cdp_console_on_commit(struct cdp_tab *tab, bool restored)
{
    struct cdp_session *session = cdp_pipe_session(tab->cdp->pipe, tab->page.session);
    if (restored)
        discard(tab->cdp, tab->page.session);
    if (session)
        resume(tab, session);
}

static void on_history_left(void *owner, json_t *result, const struct error *err)
{
    struct cdp_tab *tab = owner;
    tab->in_history &= tab->loading;
}

/* A move in the history may have been given up. Or it reached a cached page, whose repeated
 * messages come after the end of its load, but before its next reply. */
void cdp_console_on_stop(struct cdp_tab *tab)
{
    if (tab->in_history)
        cdp_pipe_ask(tab->cdp->pipe, tab->page.session, "Runtime.getIsolateId", NULL,
                     on_history_left, tab);
}

void cdp_console_on_event(struct cdp *cdp, struct cdp_session *session,
                          const struct cdp_message *event)
{
    bool call = text_equal(event->method, "Console.messageAdded");
    struct cdp_tab *tab =
        call || text_equal(event->method, "Log.entryAdded") ? cdp_tab_of(cdp, session) : NULL;
    if (!tab || (call && session->console_calls >= UNREAD_MAX))
        return;
    if (call && !tab->resuming && ++session->console_calls == UNREAD_MAX)
        cdp_pipe_tell(cdp->pipe, session->id, "Console.disable", NULL);
    if (cdp_tab_is_private(tab))
        return;

    struct error err;
    json_auto_t *params = event->body.length <= EVENT_MAX ? cdp_message_body(event, &err) : NULL;
    if (!params) {
        params =
            json_pack("{so}", "text", json_sprintf("(a message of %zu bytes)", event->body.length));
        add(tab, "info", params, 0);
    } else if (call) {
        on_console_call(tab, session->id, json_object_get(params, "message"));
    } else {
        on_browser_message(tab, json_object_get(params, "entry"));
    }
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
        discard(cdp, session->id);
        tab->private_sessions++;
        cdp_pipe_ask(cdp->pipe, session->id, "Runtime.getIsolateId", NULL, on_flushed, tab);
    }
}

static bool is_wanted(const json_t *item, const json_t *query)
{
    return rank_of(json_get_string(item, "level", NULL)) >=
           rank_of(json_get_string(query, "level", "debug"));
}

struct reading {
    json_t *query;
};

static void finish(struct cdp_call *call)
{
    const struct reading *reading = call->state;
    const struct cdp_tab *tab = cdp_tab_find(call->cdp, call->frame.id);
    if (tab)
        cdp_call_finish(call, cdp_log_read(&tab->console, reading->query, is_wanted));
    else
        cdp_call_fail(call, ERROR(ERROR_WRONG_STATE, "the tab did not answer, or was closed"));
}

static void await_resumed(struct cdp_call *call, json_t *unused)
{
    const struct cdp_tab *tab = cdp_tab_find(call->cdp, call->frame.id);
    if (tab && tab->resuming > 0 && !cdp_tab_is_blocked(tab))
        cdp_call_wait(call, await_resumed);
    else
        finish(call);
}

static void begin(struct cdp_call *call, json_t *unused)
{
    struct cdp_tab *tab = cdp_tab_choose(call, ((struct reading *)call->state)->query);
    if (!tab)
        return;
    struct cdp_session *session;
    TAILQ_FOREACH(session, cdp_pipe_sessions(call->cdp->pipe), in_pipe)
        if (session->console_calls > 0 && cdp_tab_of(call->cdp, session) == tab)
            resume(tab, session);
    call->frame = tab->page;
    timer_start(&call->deadline, RESUME_WAIT_MS);
    await_resumed(call, NULL);
}

static void clean_up(struct cdp_call *call)
{
    json_decref(((struct reading *)call->state)->query);
}

struct cdp_call *cdp_console(struct cdp *cdp, json_t *query, cdp_done_fn *done, void *owner)
{
    static const struct cdp_call_kind KIND = {.begin = begin,
                                              .in_showing_tab = true,
                                              .on_timeout = finish,
                                              .clean_up = clean_up,
                                              .state_size = sizeof(struct reading)};
    struct cdp_call *call = cdp_call_new(cdp, &KIND, CDP_CALL_TIMEOUT_MS, done, owner);
    ((struct reading *)call->state)->query = json_incref(query);
    return call;
}
