/* Approvals. The server lists them; the session's worker, which is waiting, takes the decision. */
#include "server/api/routes.h"

#include "common/text.h"
#include "server/api/relay.h"
#include "server/api/visibility.h"
#include "server/session/sessions.h"
#include "server/store/database.h"
#include "server/worker/methods.h"

static void list_approvals(struct server *server, struct request *request)
{
    struct error err;
    json_t *page = route_session_page(server, request, "approvals", "session",
                                      request_query(request, "session"),
                                      request_query(request, "state"), &err);
    respond_outcome(request, visibility_of_page(request_token(request)->role, "approval.", page),
                    &err);
}

static json_t *find_approval(struct server *server, struct request *request, struct error *err)
{
    const char *id = request_part(request, "id");
    AUTO_FILTER struct filter filter = {0};
    filter_add_narrow(&filter, "id", id);
    sessions_filter_visible(&filter, request_token(request), "session");
    AUTO_FREE char *sql =
        xasprintf("SELECT json_set(document, '$.session', session) FROM approvals WHERE %s",
                  filter_sql(&filter));
    json_t *approval = database_row(server->database, sql, STEAL(filter.arguments), err);
    if (!approval && err->code == ERROR_NOT_FOUND)
        error_set(err, ERROR_NOT_FOUND, "there is no approval \"%.64s\"", id);
    return approval;
}

static void get_approval(struct server *server, struct request *request)
{
    struct error err;
    json_auto_t *approval = find_approval(server, request, &err);
    respond_outcome(request,
                    visibility_of_data(request_token(request)->role, "approval.", approval), &err);
}

static void call_while_pending(struct server *server, struct request *request, const char *method,
                               bool raw)
{
    struct error err;
    json_auto_t *approval = find_approval(server, request, &err);
    const char *state = json_get_string(approval, "state", NULL);
    struct session *session = NULL;
    if (text_equal(state, "pending"))
        session = sessions_running(server->sessions, request_token(request),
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

static void decide_approval(struct server *server, struct request *request)
{
    call_while_pending(server, request, "approval_decide", false);
}

static void get_approval_screen(struct server *server, struct request *request)
{
    call_while_pending(server, request, "approval_screen", true);
}

const struct route approval_routes[] = {
    {"GET", "/v1/approvals", ROLES_ANY, list_approvals, BODY_NONE,
     "Lists approvals, newest first; `?session=` and `?state=` filter"},
    {"GET", "/v1/approvals/{id}", ROLES_ANY, get_approval, BODY_NONE, "Describes an approval"},
    {"POST", "/v1/approvals/{id}", ROLES_OPERATE, decide_approval, BODY_JSON,
     "Decides an approval; the first decision wins", DECISION_FIELDS},
    {"GET", "/v1/approvals/{id}/screen", ROLES_DRIVE, get_approval_screen, BODY_NONE,
     "While it is pending, the screen at the moment of asking"},
    {0},
};
