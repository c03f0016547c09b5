#include "server/worker/element.h"

#include "common/text.h"
#include "server/worker/calls.h"
#include "server/worker/cdp/elements.h"
#include "server/worker/cdp/message.h"
#include "server/worker/secrets.h"

#define LABEL_NAME_MAX 80
#define LABEL_ROLE_MAX 30
#define URL_MAX 2000

bool element_wanted(const struct call *call)
{
    return call->method->flags & METHOD_INPUT && json_get_string(call->params, "ref", NULL);
}

char *element_label(const json_t *element)
{
    const char *role = json_get_string(element, "role", "");
    json_auto_t *name = cdp_clipped(element, "name", LABEL_NAME_MAX);
    AUTO_BUFFER struct buffer label = {0};
    buffer_printf(&label, "%s (%.*s", json_get_string(element, "ref", ""),
                  (int)text_fitting(role, LABEL_ROLE_MAX), role);
    if (json_string_length(name) > 0) {
        buffer_append_text(&label, " ");
        json_write(&label, name);
    }
    return xasprintf("%s)", buffer_text(&label));
}

static bool same_member(const json_t *a, const json_t *b, const char *key)
{
    return json_equal(json_object_get(a, key), json_object_get(b, key));
}

/* Pages reuse an element for something else, as a list does for its next row. */
bool element_as_approved(const struct call *call, const json_t *found, struct error *err)
{
    if (!call->approved ||
        (same_member(call->element, found, "role") && same_member(call->element, found, "name") &&
         same_member(call->element, found, "context")))
        return true;
    AUTO_FREE char *label = element_label(call->element);
    return error_set(err, ERROR_WRONG_STATE,
                     "%s has changed since a person was asked about it; read the page again",
                     label);
}

static void on_described(void *owner, json_t *result, const struct error *why)
{
    struct call *call = owner;
    struct error err;
    call->cdp = NULL;
    json_t *given = json_object_get(result, "element");
    if (why || !given) {
        call_fail(call, why ? why : ERROR(ERROR_GUEST_FAILED, "the page cannot be examined"));
        return;
    }
    json_object_set(given, "ref", json_object_get(call->params, "ref"));
    json_object_set_new(given, "url", cdp_clipped(result, "url", URL_MAX));
    json_auto_t *found = secrets_mask(call->worker, json_incref(given));
    if (call->element && !element_as_approved(call, found, &err)) {
        call_fail(call, &err);
        return;
    }
    json_replace(&call->element, STEAL(found));
    call->looked_up = true;
    call->phase = CALL_QUEUED;
    calls_wake(call->worker->calls);
}

void element_look_up(struct call *call)
{
    json_auto_t *request = json_pack("{ss}", "ask", "describe");
    call->phase = CALL_HELD_BACK;
    call->cdp = cdp_element(call->worker->cdp, json_get_string(call->params, "ref", ""), request,
                            on_described, call);
}
