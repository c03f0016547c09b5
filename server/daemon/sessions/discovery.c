#include "server/daemon/sessions/discovery.h"

#include "common/text.h"
#include "server/daemon/sessions/relay.h"

static void add_url(struct request *request, json_t *entry, const char *target)
{
    const char *token = request_query(request, "token");
    json_object_set_new(entry, "webSocketDebuggerUrl",
                        json_sprintf("ws%s/v1/sessions/%s/cdp%s%s%s%s",
                                     text_after(request_base_url(request), "http"),
                                     request_part(request, "id"), target ? "/page/" : "",
                                     target ? target : "", token ? "?token=" : "",
                                     token ? token : ""));
}

static void on_answer(void *owner, json_t *result, const struct error *err)
{
    json_t *tabs = json_object_get(result, "items"), *tab;
    size_t index;
    json_array_foreach(tabs, index, tab)
        add_url(owner, tab, json_get_string(tab, "id", ""));
    if (result && !tabs)
        add_url(owner, result, NULL);
    respond_outcome(owner, json_incref(tabs ? tabs : result), err);
}

static void discover(struct sessions *sessions, struct request *request, const char *method)
{
    static const struct stream_ops OPS = {.on_close = on_answer};
    struct session *session = relay_session(sessions, request);
    if (session)
        session_open_stream(session, request_token(request), request_base_url(request),
                            json_pack("{ss ss s{}}", "op", "ask", "method", method, "params"), &OPS,
                            request);
}

void discovery_version(void *owner, struct request *request)
{
    discover(owner, request, "cdp_version");
}

void discovery_list(void *owner, struct request *request)
{
    discover(owner, request, "cdp_list");
}
