/* Creating a sandbox, and the credentials that go with one. */
#include "server/daemon/e2b/access.h"
#include "server/daemon/e2b/control.h"
#include "server/daemon/e2b/sandbox_options.h"
#include "server/daemon/http/handlers.h"
#include "server/daemon/ports/sandbox_host.h"
#include "server/daemon/sessions/life.h"
#include "server/daemon/sessions/opening.h"

json_t *e2b_describe_access(struct session *session, const struct request *request,
                            struct error *err)
{
    const struct token *token = request_token(request);
    AUTO_FREE char *access_token = e2b_access_token(session, token, err);
    AUTO_FREE char *traffic_token =
        access_token ? e2b_sign(session->sessions, "traffic", session->record.id, token->id, err)
                     : NULL;
    if (!traffic_token)
        return NULL;
    json_t *answer = e2b_identify(session);
    json_object_set_new(answer, "envdAccessToken", json_string(access_token));
    json_object_update_new(answer, sandbox_host_enable(session, token, request_base_url(request)));
    json_object_set_new(answer, "trafficAccessToken", json_string(traffic_token));
    return answer;
}

struct creation {
    struct request *request;
    struct job *job; /* it answers the request, and any that repeats its Idempotency-Key */
    struct opening opening;
};

static void on_created(void *owner, json_t *outcome)
{
    AUTO_FREE struct creation *creation = owner;
    struct error err;
    struct session *session =
        outcome_failed(outcome, &err)
            ? NULL
            : sessions_find(creation->opening.sessions, json_get_string(outcome, "id", ""));
    json_t *answer = session ? e2b_describe_access(session, creation->request, &err) : NULL;
    if (session && !answer)
        session_end(session, err.message, NULL, NULL);
    job_finish(creation->job, answer ?: outcome_of_error(&err), answer);
}

static void on_creator_leave(void *owner)
{
    AUTO_FREE struct creation *creation = owner;
    opening_cancel(&creation->opening);
    job_finish(creation->job, outcome_of_error(ERROR(ERROR_CANCELLED, "the client left")), false);
}

static json_t *fields_of(struct sessions *sessions, struct request *request, struct error *err)
{
    json_t *body = request_body(request);
    json_auto_t *fields = sandbox_options_translate(body, request_limits(request), err);
    if (!fields || !sandbox_host_check(json_object_get(body, "network"), err))
        return NULL;
    json_auto_t *source = e2b_find_template(sessions, request_token(request),
                                            json_get_string(body, "templateID", "base"), err);
    json_object_update(fields, source);
    return source ? STEAL(fields) : NULL;
}

void e2b_create_sandbox(void *owner, struct request *request)
{
    static const struct request_ops UNREPEATABLE = {.on_leave = on_creator_leave};
    struct sessions *sessions = ((struct e2b *)owner)->sessions;
    struct job *job = route_create_job(request, "sandbox");
    if (!job)
        return;
    struct error err;
    json_t *fields = fields_of(sessions, request, &err);
    if (!fields) {
        job_finish(job, outcome_of_error(&err), false);
        return;
    }
    struct creation *creation = NEW(struct creation);
    *creation = (struct creation){request, job};
    if (!request_key(request))
        request_watch(request, &UNREPEATABLE, creation);
    opening_start(&creation->opening, sessions, request, fields, on_created, creation);
}
