/* cdp_evaluate(): runs a caller's script in the page's own world, as the DevTools console would,
 * and gives its value as JSON. */
#include "common/json.h"
#include "common/limits.h"
#include "common/text.h"
#include "server/worker/cdp/tab.h"

#include <stdio.h>

#define VALUE_MAX MIB
#define TOO_LARGE "its value is over 1 MiB; return less"
#define EXCEPTION_MAX 400
/* Chromium stops a script that is still running at its time, and this leaves it time to say so. */
#define STOPPING_MS 1000

/* Awaits a value and makes plain data of it. Chromium's own conversion gives {} for an element, a
 * date or a map, and fails on a cycle. */
static const char CONVERT[] =
    "async function (given) {"
    "  const path = [];"
    "  let left = 200000;"
    "  const plain = (value) => {"
    "    if (--left < 0) throw new RangeError('the value has too many parts; return less');"
    "    if (typeof value == 'number') return Number.isFinite(value) ? value : `${value}`;"
    "    if (['bigint', 'symbol', 'function'].includes(typeof value)) return String(value);"
    "    if (typeof value != 'object' || !value) return value ?? null;"
    "    if (value.window === value) return '[Window]';"
    "    if (value instanceof Node) return value.outerHTML ?? value.nodeValue ?? value.nodeName;"
    "    if (value instanceof Error || value instanceof RegExp) return `${value}`;"
    "    if (path.includes(value)) return '[Circular]';"
    "    if (path.length == 20) return '[Too deep]';"
    "    path.push(value);"
    "    const data = !Array.isArray(value) && value.toJSON ? plain(value.toJSON())"
    "      : value[Symbol.iterator] ? Array.from(value, plain)"
    "      : Object.fromEntries(Object.entries(value).map(([key, item]) => [key, plain(item)]));"
    "    path.pop();"
    "    return data;"
    "  };"
    "  const value = await given;"
    "  return value === undefined ? {type: 'undefined'} : {type: typeof value, value: "
    "plain(value)};"
    "}";

struct evaluation {
    json_t *script;
    bool wrapped; /* in a function */
    int64_t timeout_ms;
    char group[32]; /* names the objects that Chromium holds for this call */
};

static void finish_with_failure(struct cdp_call *call, const char *why)
{
    cdp_call_finish(call, json_pack("{ss}", "exception", why));
}

static bool finish_if_thrown(struct cdp_call *call, const json_t *result)
{
    const json_t *details = json_object_get(result, "exceptionDetails");
    if (!details)
        return false;
    const json_t *thrown = json_object_get(details, "exception");
    const char *key = json_object_get(thrown, "description") ? "description" : "value";
    cdp_call_finish(call, json_pack("{so}", "exception",
                                    json_get_string(thrown, key, NULL)
                                        ? cdp_excerpt(call->cdp, thrown, key, EXCEPTION_MAX)
                                        : cdp_excerpt(call->cdp, details, "text", EXCEPTION_MAX)));
    return true;
}

/* `described` has `type`, and may have `value`, or `description` for what JSON cannot hold. */
static void finish(struct cdp_call *call, const json_t *described)
{
    json_t *value =
        json_object_get(described, "value") ?: json_object_get(described, "description");
    if (value && json_written_size(value) > VALUE_MAX)
        finish_with_failure(call, TOO_LARGE);
    else
        cdp_call_finish(call,
                        json_pack("{so sO*}", "type", cdp_clipped(described, "type", CDP_ID_SIZE),
                                  "value", value));
}

static void on_converted(struct cdp_call *call, json_t *result)
{
    if (!finish_if_thrown(call, result))
        finish(call, json_object_get(json_object_get(result, "result"), "value"));
}

static void begin(struct cdp_call *call, json_t *unused);

/* A script may be written as a function's body. This error has no stack only if it comes from
 * parsing the script itself, so none of that has run. */
static bool retry_as_function(struct cdp_call *call, const json_t *result)
{
    struct evaluation *evaluation = call->state;
    const json_t *thrown =
        json_object_get(json_object_get(result, "exceptionDetails"), "exception");
    if (evaluation->wrapped || !text_equal(json_get_string(thrown, "description", NULL),
                                           "SyntaxError: Illegal return statement"))
        return false;
    evaluation->wrapped = true;
    json_replace(&evaluation->script,
                 json_sprintf("(async () => {%s\n})()", json_string_value(evaluation->script)));
    begin(call, NULL);
    return true;
}

static void on_evaluated(struct cdp_call *call, json_t *result)
{
    const json_t *value = json_object_get(result, "result");
    const char *object = json_get_string(value, "objectId", NULL);
    if (retry_as_function(call, result) || finish_if_thrown(call, result))
        return;
    if (!object || text_equal(json_get_string(value, "type", NULL), "symbol"))
        finish(call, value);
    else
        cdp_call_ask(call, call->frame.session, "Runtime.callFunctionOn",
                     json_pack("{ss ss s[{ss}] sb sb sb}", "functionDeclaration", CONVERT,
                               "objectId", object, "arguments", "objectId", object, "awaitPromise",
                               true, "returnByValue", true, "silent", true),
                     on_converted);
}

/* The script goes on once the dialog is answered, and its value is not waited for. */
static void on_tabs_changed(struct cdp_call *call, json_t *unused)
{
    const struct cdp_tab *tab = cdp_tab_find(call->cdp, call->frame.id);
    if (tab && tab->dialog)
        cdp_call_finish(call, json_pack("{ss sb}", "type", "undefined", "dialog", true));
    else
        cdp_call_fail_if_stopped(call);
}

static void begin(struct cdp_call *call, json_t *unused)
{
    const struct evaluation *evaluation = call->state;
    if (cdp_call_fail_if_stopped(call))
        return;
    call->on_tabs_changed = on_tabs_changed;
    cdp_call_ask(call, call->frame.session, "Runtime.evaluate",
                 json_pack("{sO ss sI sb sb sb sb}", "expression", evaluation->script,
                           "objectGroup", evaluation->group, "timeout",
                           (json_int_t)evaluation->timeout_ms, "replMode", true, "userGesture",
                           true, "silent", true, "disableBreaks", true),
                 on_evaluated);
}

static void on_timeout(struct cdp_call *call)
{
    const struct evaluation *evaluation = call->state;
    cdp_call_fail(call, ERROR(ERROR_TIMEOUT, "the script gave no value within %lld ms",
                              (long long)evaluation->timeout_ms));
}

static void on_error(struct cdp_call *call, const struct error *err)
{
    if (strstr(err->message, "terminated") || strstr(err->message, "Internal error"))
        on_timeout(call);
    else if (strstr(err->message, "navigated") || strstr(err->message, "context"))
        finish_with_failure(call, "its page was left before it ended");
    else if (err->code == ERROR_TOO_LARGE || strstr(err->message, "reply is over"))
        finish_with_failure(call, TOO_LARGE);
    else
        cdp_call_fail(call, err);
}

static void clean_up(struct cdp_call *call)
{
    const struct evaluation *evaluation = call->state;
    json_decref(evaluation->script);
    if (call->frame.session[0])
        cdp_pipe_tell(call->cdp->pipe, call->frame.session, "Runtime.releaseObjectGroup",
                      json_pack("{ss}", "objectGroup", evaluation->group));
}

struct cdp_call *cdp_evaluate(struct cdp *cdp, const json_t *params, cdp_done_fn *done, void *owner)
{
    static const struct cdp_call_kind KIND = {.begin = begin,
                                              .in_showing_tab = true,
                                              .on_timeout = on_timeout,
                                              .clean_up = clean_up,
                                              .state_size = sizeof(struct evaluation),
                                              .on_error = on_error};
    int64_t timeout_ms = json_get_integer(params, "timeout_ms", CDP_CALL_TIMEOUT_MS);
    struct cdp_call *call =
        cdp_call_new(cdp, &KIND, (uint64_t)timeout_ms + STOPPING_MS, done, owner);
    struct evaluation *evaluation = call->state;
    evaluation->script = json_incref(json_object_get(params, "script"));
    evaluation->timeout_ms = timeout_ms;
    snprintf(evaluation->group, sizeof(evaluation->group), "deskbox-script-%u", cdp->evaluations++);
    return call;
}
