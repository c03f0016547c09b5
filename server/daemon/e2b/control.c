/* The control plane for sandboxes. */
#include "server/daemon/e2b/access.h"
#include "server/daemon/e2b/routes.h"
#include "server/daemon/e2b/sandbox.h"
#include "server/daemon/http/handlers.h"
#include "server/daemon/ports/sandbox_id.h"
#include "server/daemon/sessions/life.h"
#include "server/daemon/sessions/opening.h"

struct creation {
    struct request *request;
    struct opening opening;
};

static void on_created(void *owner, json_t *outcome)
{
    AUTO_FREE struct creation *creation = owner;
    struct request *request = creation->request;
    struct sessions *sessions = creation->opening.sessions;
    struct error err;
    if (outcome_failed(outcome, &err)) {
        respond_error(request, &err);
        return;
    }
    struct session *session = sessions_find(sessions, json_get_string(outcome, "id", ""));
    AUTO_FREE char *access_token = e2b_access_token(session, request_token(request), &err);
    if (!access_token) {
        session_end(session, err.message, NULL, NULL);
        respond_error(request, &err);
        return;
    }
    AUTO_FREE char *id = sandbox_id_make(sessions->vault, session->record.id);
    respond_json(request, 201,
                 json_pack("{ss ss ss ss ss}", "sandboxID", id, "templateID", session->record.image,
                           "clientID", "deskbox", "envdVersion", E2B_ENVD_VERSION,
                           "envdAccessToken", access_token));
}

static void on_creator_leave(void *owner)
{
    AUTO_FREE struct creation *creation = owner;
    opening_cancel(&creation->opening);
    respond_error(creation->request, ERROR(ERROR_CANCELLED, "the client left"));
}

static void create_sandbox(void *owner, struct request *request)
{
    static const struct request_ops OPS = {.on_leave = on_creator_leave};
    struct creation *creation = NEW(struct creation);
    creation->request = request;
    request_watch(request, &OPS, creation);
    opening_start(&creation->opening, ((struct e2b *)owner)->sessions, request, json_object(),
                  on_created, creation);
}

static void kill_sandbox(void *owner, struct request *request)
{
    struct session *session = e2b_find(owner, request);
    if (!session)
        return;
    json_auto_t *actor = token_actor(request_token(request));
    session_end(session, "killed", actor, route_waiter(request, 204));
}

const struct route e2b_control_routes[] = {
    E2B_API("POST", "/sandboxes", create_sandbox, BODY_JSON),
    E2B_API("POST", "/v2/sandboxes", create_sandbox, BODY_JSON),
    E2B_API("DELETE", "/sandboxes/{id}", kill_sandbox, BODY_NONE),
    {0},
};
