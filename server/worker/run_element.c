/* The methods that act on the element that a reference names. */
#include "common/text.h"
#include "server/worker/cdp/elements.h"
#include "server/worker/cdp/message.h"
#include "server/worker/cdp/outline.h"
#include "server/worker/egress/proxy.h"
#include "server/worker/element.h"
#include "server/worker/runs.h"
#include "server/worker/steps.h"
#include "server/worker/typing.h"

/* How long after the click a page may take to open its file chooser. */
#define CHOOSER_MS 10000
#define VALUES_MAX 1000

static void take_step(struct call *call, const char *name, json_t *question,
                      void (*done)(struct call *call, json_t *answer))
{
    steps_take(call, json_pack("[{ss}]", "name", name), question, done);
}

static json_t *result_new(const struct call *call)
{
    return json_pack("{sO}", "element", call->element);
}

static void on_acted(struct call *call, json_t *unused)
{
    call_finish(call, result_new(call));
}

void run_at_element(struct call *call)
{
    take_step(call, "own", NULL, on_acted);
}

void run_scroll_to(struct call *call)
{
    take_step(call, "scroll", NULL, on_acted);
}

static bool has_typeable_secret(const struct call *call)
{
    size_t at, length;
    return json_object_get(call->params, "secret") ||
           proxy_find_typeable(call->worker->proxy, json_get_string(call->params, "text", ""), &at,
                               &length);
}

/* A field may have cut or formatted a secret, which would then not be masked. */
static void on_filled(struct call *call, json_t *answer)
{
    json_t *result = result_new(call);
    if (json_get_string(answer, "value", NULL) && !has_typeable_secret(call))
        json_object_set_new(result, "value", cdp_clipped(answer, "value", OUTLINE_TEXT_MAX));
    call_finish(call, result);
}

void run_fill(struct call *call)
{
    const char *text = json_get_string(call->params, "text", NULL);
    bool secret = has_typeable_secret(call);
    struct error err;
    if (!typing_check(call, &err) || (text && !typing_check_characters(text, &err)))
        call_fail(call, &err);
    else if (secret && text && strpbrk(text, "\r\n\t"))
        call_fail(call, ERROR(ERROR_BAD_REQUEST, "a typeable secret cannot be filled in together "
                                                 "with a line break or a tab"));
    else
        take_step(call, "plan", json_pack("{ss*}", "text", secret ? NULL : text), on_filled);
}

static void on_selected(struct call *call, json_t *answer)
{
    const json_t *given = json_object_get(answer, "values");
    json_t *result = result_new(call), *values = given ? json_array() : NULL;
    for (size_t i = 0; i < MIN(json_array_size(given), VALUES_MAX); i++) {
        const char *label = json_string_value(json_array_get(given, i)) ?: "";
        json_array_append_new(values, json_lossy(label, text_fitting(label, OUTLINE_TEXT_MAX)));
    }
    json_object_set_new(result, "values", values);
    call_finish(call, result);
}

void run_select(struct call *call)
{
    take_step(call, "plan", json_pack("{sO}", "values", json_object_get(call->params, "values")),
              on_selected);
}

static void on_no_chooser(struct call *call)
{
    AUTO_FREE char *label = element_label(call->element);
    call_fail(call, ERROR(ERROR_WRONG_STATE,
                          "%s was clicked, but opened no file chooser; name a file input, or the "
                          "button that opens one",
                          label));
}

static void on_pressed(struct call *call, json_t *unused)
{
    call_set_timer(call, CHOOSER_MS, on_no_chooser);
}

static void press(void *owner)
{
    take_step(owner, "click", NULL, on_pressed);
}

static void on_uploaded(void *owner, json_t *result, const struct error *err)
{
    struct call *call = owner;
    call->upload = NULL;
    /* The page may open its chooser before the guest has answered for the click. */
    stream_close(STEAL(call->guest), NULL);
    cdp_cancel(STEAL(call->cdp));
    if (err)
        call_fail(call, err);
    else
        on_acted(call, NULL);
}

void run_upload(struct call *call)
{
    call->upload = cdp_upload(call->worker->cdp, json_get_string(call->params, "ref", ""),
                              json_object_get(call->params, "paths"), press, on_uploaded, call);
}
