/* cdp_element(): runs scripts/element.js in the frame of a reference's element. To aim at it, the
 * script first runs in each frame on the way there, which places the next one on the screen. */
#include "common/json.h"
#include "common/text.h"
#include "server/worker/cdp/elements.h"
#include "server/worker/cdp/frame.h"
#include "server/worker/cdp/outline.h"
#include "server/worker/cdp/refs.h"
#include "server/worker/cdp/script.h"
#include "server/worker/cdp/tab.h"

struct question {
    struct cdp_target target;
    json_t *request;
    char tab[CDP_ID_SIZE];
    size_t depth;     /* of the current frame, among the target's */
    json_int_t world; /* of the current frame */
    json_int_t owner; /* the node that holds the next frame */
    json_t *cover;    /* the first that was found on the way */
};

static void enter_world(struct cdp_call *call);

static json_t *frames_of(const struct question *question)
{
    return json_object_get(question->target.document, "frames");
}

/* NULL once the call is in the target's frame. */
static const char *next_frame_id(const struct question *question)
{
    return json_string_value(json_array_get(frames_of(question), question->depth + 1));
}

static bool asks(const struct question *question, const char *what)
{
    return text_equal(json_get_string(question->request, "ask", NULL), what);
}

static void fail_stale(struct cdp_call *call, const char *gone)
{
    const struct question *question = call->state;
    struct error err;
    refs_stale(&err, question->target.ref, gone);
    cdp_call_fail(call, &err);
}

/* Builds anew the {ref, role, name} that a script has given in the current frame, if it has. */
static json_t *element_in(struct cdp_call *call, const json_t *answer, const char *key)
{
    const struct question *question = call->state;
    const json_t *given = json_object_get(answer, key);
    if (!given)
        return NULL;
    json_auto_t *frames = json_array();
    for (size_t i = 0; i <= question->depth; i++)
        json_array_append(frames, json_array_get(frames_of(question), i));
    json_auto_t *document = cdp_frame_document(call, frames, answer);
    return json_pack("{so* so so so*}", "ref",
                     refs_name(call->cdp->refs, document, json_get_integer(given, "ref", 0)),
                     "role", cdp_clipped(given, "role", OUTLINE_TEXT_MAX), "name",
                     cdp_clipped(given, "name", OUTLINE_TEXT_MAX), "context",
                     *json_get_string(given, "context", "")
                         ? cdp_clipped(given, "context", OUTLINE_TEXT_MAX)
                         : NULL);
}

/* Fails the call if the script gave no answer. */
static json_t *answer_in(struct cdp_call *call, const json_t *result)
{
    json_t *answer =
        outline_parse_report(json_object_get(json_object_get(result, "result"), "value"));
    if (json_is_object(answer))
        return answer;
    json_decref(answer);
    cdp_call_fail(call, script_failure(&(struct error){0}, result));
    return NULL;
}

static void on_answer(struct cdp_call *call, json_t *result)
{
    const struct question *question = call->state;
    json_auto_t *answer = answer_in(call, result);
    if (!answer)
        return;
    if (json_object_get(answer, "stale")) {
        fail_stale(call, json_get_string(answer, "stale", NULL));
        return;
    }
    json_t *cover = element_in(call, answer, "cover");
    json_t *checked = json_pack("{so* so*}", "element", element_in(call, answer, "element"),
                                "cover", cover ? cover : json_incref(question->cover));
    json_object_update_new(answer, checked);
    cdp_call_finish(call, STEAL(answer));
}

static void run_script(struct cdp_call *call, json_t *arguments, cdp_step_fn *next)
{
    const struct question *question = call->state;
    cdp_call_ask(call, call->frame.session, "Runtime.callFunctionOn",
                 script_call(SCRIPT_ELEMENT, question->world, arguments), next);
}

/* A frame on the way */

static void on_box(struct cdp_call *call, json_t *result)
{
    struct question *question = call->state;
    json_t *quad = json_object_get(json_object_get(result, "model"), "content");
    if (!quad) {
        cdp_call_finish(call, json_pack("{ss}", "obstacle", "hidden"));
        return;
    }
    struct cdp_frame parent = call->frame;
    cdp_frame_enter(call, next_frame_id(question));
    question->depth++;
    json_object_del(question->request, "window");
    json_object_update_new(question->request,
                           json_pack("{sO sb}", "quad", quad, "separate",
                                     !text_equal(call->frame.session, parent.session)));
    enter_world(call);
}

static void on_passed(struct cdp_call *call, json_t *result)
{
    struct question *question = call->state;
    json_auto_t *answer = answer_in(call, result);
    if (!answer)
        return;
    if (!question->cover)
        question->cover = element_in(call, answer, "cover");
    json_object_set(question->request, "view", json_object_get(answer, "view"));
    cdp_call_try(call, call->frame.session, "DOM.getBoxModel",
                 json_pack("{sI}", "backendNodeId", question->owner), on_box);
}

static void on_owner_object(struct cdp_call *call, json_t *result)
{
    const struct question *question = call->state;
    const char *object = json_get_string(json_object_get(result, "object"), "objectId", "");
    json_auto_t *handle = json_pack("{ss}", "objectId", object);
    json_t *request = json_copy(question->request);
    json_object_set_new(request, "ask", json_string("frame"));
    run_script(call, json_pack("[{so} O]", "value", request, handle), on_passed);
    cdp_pipe_tell(call->cdp->pipe, call->frame.session, "Runtime.releaseObject", STEAL(handle));
}

static void on_owner(struct cdp_call *call, json_t *result)
{
    struct question *question = call->state;
    question->owner = json_get_integer(result, "backendNodeId", 0);
    cdp_call_ask(call, call->frame.session, "DOM.resolveNode",
                 json_pack("{sI sI}", "backendNodeId", question->owner, "executionContextId",
                           question->world),
                 on_owner_object);
}

/* The call */

static void on_world(struct cdp_call *call, json_t *result)
{
    struct question *question = call->state;
    const char *next = next_frame_id(question);
    question->world = json_get_integer(result, "executionContextId", 0);
    if (next)
        cdp_call_ask(call, call->frame.session, "DOM.getFrameOwner",
                     json_pack("{ss}", "frameId", next), on_owner);
    else
        run_script(call, json_pack("[{sO}]", "value", question->request), on_answer);
}

static void enter_world(struct cdp_call *call)
{
    cdp_call_ask(call, call->frame.session, "Page.createIsolatedWorld", cdp_frame_world(call),
                 on_world);
}

static void on_measured(struct cdp_call *call, json_t *result)
{
    struct question *question = call->state;
    struct cdp_frame top = call->frame;
    struct error err;
    if (!cdp_target_enter(call, &question->target, &err)) {
        cdp_call_fail(call, &err);
        return;
    }
    if (asks(question, "aim")) {
        call->frame = top;
        json_object_set(question->request, "window", json_object_get(result, "value"));
    } else {
        question->depth = json_array_size(frames_of(question)) - 1;
    }
    /* The browser gives the keyboard to the page, from its address bar for example. */
    if (asks(question, "focus"))
        cdp_pipe_tell(call->cdp->pipe, top.session, "Page.bringToFront", NULL);
    enter_world(call);
}

/* A dialog holds up every frame of its page. */
static void on_tabs_changed(struct cdp_call *call, json_t *unused)
{
    const struct question *question = call->state;
    const struct cdp_tab *tab = cdp_tab_find(call->cdp, question->tab);
    if (tab && tab->crashed)
        cdp_call_fail(call, ERROR(ERROR_WRONG_STATE, "the tab has crashed; reload it"));
    else if (tab && tab->dialog)
        cdp_call_fail(call, ERROR(ERROR_WRONG_STATE, "the page is showing a dialog; answer it"));
}

static void begin(struct cdp_call *call, json_t *unused)
{
    struct question *question = call->state;
    struct error err;
    if (!cdp_target_find(call, &question->target, &err)) {
        cdp_call_fail(call, &err);
        return;
    }
    json_object_set_new(question->request, "target", cdp_target_for_script(&question->target));
    cdp_id_copy(question->tab, call->frame.id);
    call->on_tabs_changed = on_tabs_changed;
    cdp_frame_measure(call, on_measured);
}

/* Chromium refuses these commands when their frame or their document has gone. */
static void on_error(struct cdp_call *call, const struct error *err)
{
    fail_stale(call, "page");
}

static void clean_up(struct cdp_call *call)
{
    struct question *question = call->state;
    cdp_target_free(&question->target);
    json_decref(question->request);
    json_decref(question->cover);
}

struct cdp_call *cdp_element(struct cdp *cdp, const char *ref, json_t *request, cdp_done_fn *done,
                             void *owner)
{
    static const struct cdp_call_kind KIND = {.begin = begin,
                                              .in_showing_tab = true,
                                              .clean_up = clean_up,
                                              .state_size = sizeof(struct question),
                                              .on_error = on_error};
    struct cdp_call *call = cdp_call_new(cdp, &KIND, CDP_CALL_TIMEOUT_MS, done, owner);
    *(struct question *)call->state =
        (struct question){.target.ref = xstrdup(ref), .request = json_copy(request)};
    return call;
}

struct refs *cdp_refs(struct cdp *cdp)
{
    return cdp->refs;
}
