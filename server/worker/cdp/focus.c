/* cdp_focused_frame(): follows the focus down from the page that is showing, frame by frame. The
 * result decides whether a secret is typed, so any doubt is an error. */
#include "common/json.h"
#include "common/text.h"
#include "server/worker/cdp/client.h"
#include "server/worker/cdp/tab.h"

#define FRAME_DEPTH_MAX 16

struct search {
    int depth;
    bool emulation_off; /* this call has turned off clients' focus emulation */
};

/* Gives false without the focus, the JSON of the answer if keys would stay in this frame, and
 * otherwise the element that holds the next one. The host of a closed shadow tree hides which
 * element that is, and does not match :focus if it is a frame. */
static const char SCRIPT[] =
    "(() => {"
    "  if (!document.hasFocus()) return false;"
    "  let element = document.activeElement;"
    "  while (element?.shadowRoot?.activeElement) element = element.shadowRoot.activeElement;"
    "  const here = !element || element === document.body ||"
    "      (element.matches(':focus') && "
    "!element.matches('iframe,frame,object,embed,fencedframe'));"
    "  return here ? JSON.stringify({url: location.href, origin: self.origin}) : element;"
    "})()";

static void look(struct cdp_call *call, json_t *unused);

static void on_described(struct cdp_call *call, json_t *result)
{
    struct search *search = call->state;
    const char *frame = json_get_string(json_object_get(result, "node"), "frameId", NULL);
    if (frame && ++search->depth <= FRAME_DEPTH_MAX)
        cdp_call_enter(call, frame, look);
    else
        cdp_call_fail(call, ERROR(ERROR_WRONG_STATE, "the page hides where the keyboard focus is"));
}

static void on_looked(struct cdp_call *call, json_t *result)
{
    const char *element = json_get_string(result, "objectId", NULL);
    const char *text = json_get_string(result, "value", "");
    struct error err;
    json_auto_t *answer = json_parse(text, strlen(text), &err);

    if (element)
        cdp_call_ask(call, call->frame.session, "DOM.describeNode",
                     json_pack("{ss}", "objectId", element), on_described);
    else if (answer)
        cdp_call_finish(call, json_pack("{so so}", "url", cdp_clipped(answer, "url", CDP_URL_MAX),
                                        "origin", cdp_clipped(answer, "origin", CDP_URL_MAX)));
    else
        cdp_call_fail(call, ERROR(ERROR_WRONG_STATE,
                                  "no web page has the keyboard focus; click the field first"));
}

static void look(struct cdp_call *call, json_t *unused)
{
    cdp_call_evaluate(call, SCRIPT, false, on_looked);
}

static void begin(struct cdp_call *call, json_t *unused)
{
    struct search *search = call->state;
    search->emulation_off = true;
    if (call->cdp->focus_searches++ == 0)
        cdp_clients_emulate_focus(call->cdp, false);
    cdp_call_find_showing(call, look);
}

static void clean_up(struct cdp_call *call)
{
    const struct search *search = call->state;
    if (search->emulation_off && --call->cdp->focus_searches == 0)
        cdp_clients_emulate_focus(call->cdp, true);
}

struct cdp_call *cdp_focused_frame(struct cdp *cdp, cdp_done_fn *done, void *owner)
{
    static const struct cdp_call_kind KIND = {
        .begin = begin, .clean_up = clean_up, .state_size = sizeof(struct search)};
    return cdp_call_new(cdp, &KIND, CDP_CALL_TIMEOUT_MS, done, owner);
}
