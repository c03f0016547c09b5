/* cdp_upload(). Chromium would give a page a file that does not exist, so the paths are first tried
 * on an input that is in no page. */
#include "common/json.h"
#include "common/text.h"
#include "server/worker/cdp/elements.h"
#include "server/worker/cdp/frame.h"
#include "server/worker/cdp/outline.h"
#include "server/worker/cdp/refs.h"
#include "server/worker/cdp/rules.h"
#include "server/worker/cdp/script.h"

/* Room for the owner to press the element, whose own deadline is shorter. */
#define UPLOAD_TIMEOUT_MS (3 * CDP_CALL_TIMEOUT_MS)
#define REFUSAL_MAX 200

struct upload {
    struct cdp_target target;
    json_t *paths;
    void (*press)(void *owner);
    json_int_t world;
    json_t *object;            /* {objectId} of the input that was last asked for */
    char chooser[CDP_ID_SIZE]; /* the call's own session, which stops intercepting as it ends */
    bool chosen;
};

static void release_object(struct cdp_call *call)
{
    struct upload *upload = call->state;
    if (upload->object)
        cdp_pipe_tell(call->cdp->pipe, call->frame.session, "Runtime.releaseObject",
                      STEAL(upload->object));
}

static bool keep_object(struct cdp_call *call, const json_t *result)
{
    struct upload *upload = call->state;
    const char *id = json_get_string(json_object_get(result, "result"), "objectId", NULL);
    release_object(call);
    upload->object = id ? json_pack("{ss}", "objectId", id) : NULL;
    return id;
}

static void ask_script(struct cdp_call *call, const char *what, cdp_step_fn *next)
{
    const struct upload *upload = call->state;
    json_t *arguments = json_pack("[{s{ss so sI}} O*]", "value", "ask", what, "target",
                                  cdp_target_for_script(&upload->target), "count",
                                  (json_int_t)json_array_size(upload->paths), upload->object);
    cdp_call_ask(call, call->frame.session, "Runtime.callFunctionOn",
                 script_call(SCRIPT_ELEMENT, upload->world, arguments), next);
}

/* Steals `input`, which names the node. */
static void set_files(struct cdp_call *call, const char *session, json_t *input, cdp_step_fn *next)
{
    const struct upload *upload = call->state;
    json_object_set(input, "files", upload->paths);
    cdp_call_ask(call, session, "DOM.setFileInputFiles", input, next);
}

static void on_given(struct cdp_call *call, json_t *unused)
{
    cdp_call_finish(call, json_object());
}

/* A file chooser */

static void on_event(void *owner, struct cdp_session *session, const struct cdp_message *event)
{
    struct cdp_call *call = owner;
    struct upload *upload = call->state;
    if (upload->chosen || !text_equal(event->method, "Page.fileChooserOpened"))
        return;
    struct error err;
    json_auto_t *chooser = cdp_message_body(event, &err);
    json_t *input = json_object_get(chooser, "backendNodeId");
    bool single = text_equal(json_get_string(chooser, "mode", NULL), "selectSingle");
    upload->chosen = true;
    if (!input || !text_equal(json_get_string(chooser, "frameId", NULL), call->frame.id))
        cdp_call_fail(call, ERROR(ERROR_WRONG_STATE,
                                  "%s opens a chooser that belongs to no file input of its frame; "
                                  "click it, then type the path and press Enter",
                                  upload->target.ref));
    else if (single && json_array_size(upload->paths) > 1)
        cdp_call_fail(call, ERROR(ERROR_BAD_REQUEST, "%s takes only one file", upload->target.ref));
    else
        set_files(call, upload->chooser, json_pack("{sO}", "backendNodeId", input), on_given);
}

static void on_intercepting(struct cdp_call *call, json_t *unused)
{
    const struct upload *upload = call->state;
    upload->press(call->owner);
}

static void on_attached(void *owner, json_t *result, const struct error *err)
{
    struct cdp_call *call = owner;
    struct upload *upload = call->state;
    if (err) {
        cdp_call_fail(call, err);
        return;
    }
    cdp_id_copy(upload->chooser, json_get_string(result, "sessionId", NULL));
    cdp_pipe_tell(call->cdp->pipe, upload->chooser, "Page.enable", NULL);
    cdp_call_ask(call, upload->chooser, "Page.setInterceptFileChooserDialog",
                 json_pack("{sb}", "enabled", true), on_intercepting);
}

/* The call */

static void on_input(struct cdp_call *call, json_t *result)
{
    static const struct cdp_listener LISTENER = {.on_event = on_event};
    const struct upload *upload = call->state;
    const struct cdp_session *session = cdp_pipe_session(call->cdp->pipe, call->frame.session);
    if (keep_object(call, result))
        set_files(call, call->frame.session, json_copy(upload->object), on_given);
    else
        cdp_pipe_attach(call->cdp->pipe, session ? session->target : "", &LISTENER, on_attached,
                        call);
}

static bool check_answer(const struct upload *upload, const json_t *result, struct error *err)
{
    json_auto_t *answer =
        outline_parse_report(json_object_get(json_object_get(result, "result"), "value"));
    const char *stale = json_get_string(answer, "stale", NULL);
    const char *refusal = json_get_string(answer, "refusal", NULL);
    const char *unreadable = json_string_value(
        json_array_get(upload->paths, (size_t)json_get_integer(answer, "unreadable", -1)));
    if (!answer)
        return !script_failure(err, result);
    if (stale)
        return refs_stale(err, upload->target.ref, stale);
    if (refusal)
        return error_set(err, ERROR_BAD_REQUEST, "%s %.*s", upload->target.ref,
                         (int)text_fitting(refusal, REFUSAL_MAX), refusal);
    return !unreadable ||
           error_set(err, ERROR_NOT_FOUND, "%.*s is not a file that the browser can read",
                     (int)text_fitting(unreadable, REFUSAL_MAX), unreadable);
}

static void on_checked(struct cdp_call *call, json_t *result)
{
    struct error err;
    if (check_answer(call->state, result, &err))
        ask_script(call, "input", on_input);
    else
        cdp_call_fail(call, &err);
}

static void on_probe_set(struct cdp_call *call, json_t *unused)
{
    ask_script(call, "files", on_checked);
}

static void on_probe(struct cdp_call *call, json_t *result)
{
    const struct upload *upload = call->state;
    if (keep_object(call, result))
        set_files(call, call->frame.session, json_copy(upload->object), on_probe_set);
    else
        cdp_call_fail(call, script_failure(&(struct error){0}, result));
}

static void on_world(struct cdp_call *call, json_t *result)
{
    struct upload *upload = call->state;
    upload->world = json_get_integer(result, "executionContextId", 0);
    ask_script(call, "probe", on_probe);
}

static void begin(struct cdp_call *call, json_t *unused)
{
    struct upload *upload = call->state;
    json_auto_t *params = json_pack("{sO}", "files", upload->paths);
    struct error err;
    if (cdp_rules_check_files(params, &err) && cdp_target_find(call, &upload->target, &err) &&
        cdp_target_enter(call, &upload->target, &err))
        cdp_call_ask(call, call->frame.session, "Page.createIsolatedWorld", cdp_frame_world(call),
                     on_world);
    else
        cdp_call_fail(call, &err);
}

static void clean_up(struct cdp_call *call)
{
    struct upload *upload = call->state;
    release_object(call);
    cdp_target_free(&upload->target);
    json_decref(upload->paths);
}

struct cdp_call *cdp_upload(struct cdp *cdp, const char *ref, json_t *paths,
                            void (*press)(void *owner), cdp_done_fn *done, void *owner)
{
    static const struct cdp_call_kind KIND = {.begin = begin,
                                              .in_showing_tab = true,
                                              .clean_up = clean_up,
                                              .state_size = sizeof(struct upload)};
    struct cdp_call *call = cdp_call_new(cdp, &KIND, UPLOAD_TIMEOUT_MS, done, owner);
    *(struct upload *)call->state =
        (struct upload){.target.ref = xstrdup(ref), .paths = json_incref(paths), .press = press};
    return call;
}
