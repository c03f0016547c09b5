#include "server/worker/cdp/frame.h"

#include "common/json.h"
#include "common/text.h"
#include "server/worker/cdp/refs.h"
#include "server/worker/cdp/tab.h"

/* No API gives a page's position on the screen. It can be worked out because Chromium's bars are
 * all above the page, and the window's border is as wide below as at the sides. The inner size is
 * in whole CSS pixels, so under zoom the visual viewport's is more exact, unless a scroll bar takes
 * part of that. */
static const char WINDOW_SCRIPT[] =
    "(() => {"
    "  const zoom = devicePixelRatio, {scale} = visualViewport;"
    "  const pixels = (inner, visual) =>"
    "      Math.round(zoom * (Math.abs(inner - visual * scale) < 1 ? visual * scale : inner));"
    "  const width = pixels(innerWidth, visualViewport.width);"
    "  const height = pixels(innerHeight, visualViewport.height);"
    "  const across = outerWidth - width, border = across <= zoom ? 0 : Math.min(16, across >> 1);"
    "  const top = outerHeight - height - border;"
    "  const margins = {left: border, top, right: border && across - border, bottom: border};"
    "  return {x: screenX + border, y: screenY + top, width, height, margins};"
    "})()";

/* Only a frame in another process has a session. Any other keeps its parent's. */
bool cdp_frame_enter(struct cdp_call *call, const char *frame_id)
{
    const struct cdp_session *session;
    TAILQ_FOREACH(session, cdp_pipe_sessions(call->cdp->pipe), in_pipe)
        if (session->owner == call->cdp && text_equal(session->target, frame_id))
            cdp_id_copy(call->frame.session, session->id);
    return cdp_id_copy(call->frame.id, frame_id);
}

void cdp_frame_measure(struct cdp_call *call, cdp_step_fn *next)
{
    cdp_call_evaluate(call, WINDOW_SCRIPT, true, next);
}

json_t *cdp_frame_world(const struct cdp_call *call)
{
    return json_pack("{ss ss}", "frameId", call->frame.id, "worldName", "deskbox");
}

json_t *cdp_frame_document(const struct cdp_call *call, json_t *frames, const json_t *report)
{
    return json_pack("{ss so sO}", "session", call->frame.session, "world",
                     cdp_clipped(report, "world", CDP_ID_SIZE), "frames", frames);
}

bool cdp_target_find(const struct cdp_call *call, struct cdp_target *target, struct error *err)
{
    json_replace(&target->document,
                 json_incref(refs_find(call->cdp->refs, target->ref, &target->number, err)));
    if (!target->document)
        return false;
    const json_t *frames = json_object_get(target->document, "frames");
    const char *top = json_string_value(json_array_get(frames, 0));
    if (text_equal(top, call->frame.id))
        return true;
    if (!cdp_tab_find(call->cdp, top))
        return refs_stale(err, target->ref, "page");
    return error_set(err, ERROR_WRONG_STATE,
                     "%s is from a tab that is not showing; switch to that tab, or read this page "
                     "for its own references",
                     target->ref);
}

bool cdp_target_enter(struct cdp_call *call, const struct cdp_target *target, struct error *err)
{
    const json_t *frames = json_object_get(target->document, "frames");
    for (size_t i = 1; i < json_array_size(frames); i++)
        cdp_frame_enter(call, json_string_value(json_array_get(frames, i)));
    return text_equal(call->frame.session, json_get_string(target->document, "session", NULL)) ||
           refs_stale(err, target->ref, "page");
}

json_t *cdp_target_for_script(const struct cdp_target *target)
{
    return json_pack("{sO sI}", "world", json_object_get(target->document, "world"), "number",
                     (json_int_t)target->number);
}

void cdp_target_free(struct cdp_target *target)
{
    free(target->ref);
    json_decref(target->document);
}
