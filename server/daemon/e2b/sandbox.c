#include "server/daemon/e2b/sandbox.h"

#include "common/text.h"
#include "server/daemon/ports/sandbox_id.h"
#include "server/daemon/sessions/worker_call.h"

char *e2b_session_id(const struct e2b *e2b, const char *id)
{
    char session[NAME_SIZE];
    return xstrdup(sandbox_id_read(e2b->sessions->vault, id, session) ? session : id);
}

struct session *e2b_find(struct e2b *e2b, struct request *request)
{
    const char *given = request_part(request, "id");
    AUTO_FREE char *id = e2b_session_id(e2b, given);
    struct session *session = sessions_find(e2b->sessions, id);
    if (session && session->phase & SESSION_LIVE &&
        token_sees(request_token(request), session_record_ownership(&session->record)))
        return session;
    respond_error(request, ERROR(ERROR_NOT_FOUND, "sandbox \"%.64s\" was not found", given));
    return NULL;
}

struct session *e2b_running(struct e2b *e2b, const struct token *token, struct error *err)
{
    struct session *session = sessions_running(e2b->sessions, token, token->session, err);
    if (session && (session->record.state != STATE_PAUSED ||
                    (session->record.auto_resume && session->record.asleep)))
        return session;
    if (session)
        error_set(err, ERROR_WRONG_STATE, "it is paused, and Sandbox.connect() resumes it");
    if (err->code == ERROR_WRONG_STATE || err->code == ERROR_NOT_FOUND)
        error_set(err, ERROR_UNAVAILABLE, E2B_NOT_RUNNING "%s", err->message);
    return NULL;
}

struct session *e2b_session(struct e2b *e2b, struct request *request)
{
    struct error err;
    struct session *session = e2b_running(e2b, request_token(request), &err);
    if (!session)
        respond_error(request, &err);
    return session;
}

struct pending_call {
    struct worker_call call;
    struct request *request;
    e2b_result *on_result;
    json_t *context;
};

static void on_answer(void *owner, json_t *body)
{
    AUTO_FREE struct pending_call *pending = owner;
    json_auto_t *result = body, *context = pending->context;
    struct error err;
    request_watch(pending->request, NULL, NULL);
    if (outcome_failed(result, &err))
        respond_error(pending->request, &err);
    else
        pending->on_result(pending->request, result, context);
}

static void on_leave(void *owner)
{
    struct pending_call *pending = owner;
    worker_call_leave(&pending->call);
    on_answer(pending, outcome_of_error(ERROR(ERROR_CANCELLED, "the client left")));
}

void e2b_call(struct session *session, struct request *request, const char *method, json_t *params,
              e2b_result *on_result, json_t *context)
{
    static const struct request_ops OPS = {.on_leave = on_leave};
    struct pending_call *pending = NEW(struct pending_call);
    *pending = (struct pending_call){
        {on_answer, pending, .waits_for_room = true}, request, on_result, context};
    request_watch(request, &OPS, pending);
    worker_call_start(&pending->call, session, request_token(request), request_base_url(request),
                      method, params);
}
