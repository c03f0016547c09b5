/* Approvals. The server lists them; the session's worker, which is waiting, takes the decision. */
#include "common/text.h"
#include "server/daemon/http/route.h"
#include "server/daemon/sessions/relay.h"
#include "server/daemon/store/tables.h"
#include "server/protocol/methods.h"
#include "server/protocol/token.h"
#include "server/protocol/visibility.h"

static void list_approvals(void *owner, struct request *request)
{
    struct error err;
    json_t *page = sessions_list(owner, request, TABLE_APPROVALS, request_query(request, "session"),
                                 request_query(request, "state"), &err);
    respond_outcome(request, visibility_of_page(request_token(request)->role, "approval.", page),
                    &err);
}

static json_t *find_approval(struct sessions *sessions, struct request *request, struct error *err)
{
    return store_find_approval(sessions->database, request_token(request),
                               request_part(request, "id"), err);
}

static void get_approval(void *owner, struct request *request)
{
    struct error err;
    json_auto_t *approval = find_approval(owner, request, &err);
    respond_outcome(request,
                    visibility_of_data(request_token(request)->role, "approval.", approval), &err);
}

static void call_while_pending(struct sessions *sessions, struct request *request,
                               const char *method, bool raw)
{
    struct error err;
    json_auto_t *approval = find_approval(sessions, request, &err);
    const char *state = json_get_string(approval, "state", NULL);
    struct session *session = NULL;
    if (text_equal(state, "pending"))
        session = sessions_running(sessions, request_token(request),
                                   json_get_string(approval, "session", ""), &err);
    else if (approval)
        error_set(&err, ERROR_CONFLICT, "the approval is already %s", state);
    if (!session) {
        respond_error(request, &err);
        return;
    }
    json_t *params = json_pack("{ss}", "id", request_part(request, "id"));
    json_object_update_missing(params, request_body(request));
    relay_call(session, request, method, params, raw);
}

static void decide_approval(void *owner, struct request *request)
{
    call_while_pending(owner, request, "approval_decide", false);
}

static void get_approval_screen(void *owner, struct request *request)
{
    call_while_pending(owner, request, "approval_screen", true);
}

static void get_approval_body(void *owner, struct request *request)
{
    call_while_pending(owner, request, "approval_body", true);
}

const struct route approval_routes[] = {
    {"GET", "/v1/approvals", ROLES_ANY, list_approvals, BODY_NONE,
     "Lists approvals, newest first; `?session=` and `?state=` filter"},
    {"GET", "/v1/approvals/{id}", ROLES_ANY, get_approval, BODY_NONE, "Describes an approval"},
    {"POST", "/v1/approvals/{id}", ROLES_OPERATE, decide_approval, BODY_JSON,
     "Decides an approval; the first decision wins", DECISION_FIELDS},
    {"GET", "/v1/approvals/{id}/screen", ROLES_DRIVE, get_approval_screen, BODY_NONE,
     "While it is pending, the screen at the moment of asking"},
    {"GET", "/v1/approvals/{id}/body", ROLES_OPERATE, get_approval_body, BODY_NONE,
     "While it is pending, the request's whole body, with secrets as placeholders"},
    {0},
};
