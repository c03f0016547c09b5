#include "server/daemon/e2b/errors.h"

#include "common/text.h"
#include "server/daemon/e2b/sandbox.h"
#include "server/daemon/http/request.h"

static const struct form {
    int status;
    const char *connect_code;
    int connect_status;
    bool named; /* the SDKs have no type for it, so a program tells it by its message */
} FORMS[] = {
    [ERROR_INTERNAL] = {500, "internal", 500},
    [ERROR_BAD_REQUEST] = {400, "invalid_argument", 400},
    [ERROR_UNAUTHORIZED] = {401, "unauthenticated", 401},
    [ERROR_FORBIDDEN] = {403, "permission_denied", 403},
    [ERROR_POLICY_DENIED] = {403, "permission_denied", 403, true},
    [ERROR_NOT_FOUND] = {404, "not_found", 404},
    [ERROR_HUMAN_IN_CONTROL] = {423, "failed_precondition", 400, true},
    [ERROR_WRONG_STATE] = {412, "failed_precondition", 400},
    [ERROR_CONFLICT] = {409, "already_exists", 409},
    [ERROR_LENGTH_REQUIRED] = {411, "invalid_argument", 400},
    [ERROR_TOO_LARGE] = {413, "invalid_argument", 400},
    [ERROR_UNSUPPORTED] = {422, "unimplemented", 501},
    [ERROR_RATE_LIMITED] = {429, "resource_exhausted", 429},
    [ERROR_CANCELLED] = {412, "aborted", 409},
    [ERROR_GUEST_FAILED] = {500, "internal", 500},
    [ERROR_AT_CAPACITY] = {503, "resource_exhausted", 429},
    [ERROR_TIMEOUT] = {504, "deadline_exceeded", 504},
    [ERROR_RECORDING_FAILED] = {500, "internal", 500, true},
    [ERROR_UNAVAILABLE] = {503, "unavailable", 503},
};
_Static_assert(ARRAY_SIZE(FORMS) == ERROR_UNAVAILABLE + 1, "each code has a form");

static char *message_of(const struct error *err)
{
    return FORMS[err->code].named ? xasprintf("%s: %s", error_name(err->code), err->message)
                                  : xstrdup(err->message);
}

void e2b_respond(struct request *request, int status, json_t *body)
{
    /* Another node has asked, and takes its answer only this way. */
    if (request->hops) {
        respond_json(request, status, body ?: json_object());
        return;
    }
    AUTO_BUFFER struct buffer text = {0};
    if (body)
        json_write(&text, body);
    json_decref(body);
    respond_start(request, status, "application/json", (int64_t)text.length);
    respond_write(request, text.data, text.length);
    respond_finish(request, true);
}

void e2b_respond_failure(struct request *request, int status, const char *message)
{
    /* The SDK would repeat a call that timed out, which may have had its effect. */
    if (status == 504)
        respond_header(request, "Should-Retry", "false");
    e2b_respond(request, status,
                json_pack("{si so}", "code", status, "message", json_lossy_text(message)));
}

bool e2b_refuse(void *owner, struct request *request, const struct error *err)
{
    AUTO_FREE char *message = message_of(err);
    e2b_respond_failure(request, FORMS[err->code].status, message);
    return true;
}

struct error e2b_explain(struct e2b *e2b, const struct request *request, const struct error *err)
{
    const char *session = request_token(request)->session;
    struct error lost;
    bool may_be_lost = err->code == ERROR_GUEST_FAILED || err->code == ERROR_WRONG_STATE ||
                       err->code == ERROR_CANCELLED;
    if (!may_be_lost || !*session)
        return *err;
    if (!e2b_running(e2b, request_token(request), &lost))
        return lost;
    /* The worker's answer to a call can overtake its news of the end. */
    return text_after(err->message, "the session ended: ")
               ? *ERROR(ERROR_UNAVAILABLE, E2B_NOT_RUNNING "%s", err->message)
               : *err;
}

bool e2b_refuse_guest(void *owner, struct request *request, const struct error *err)
{
    struct error cause = e2b_explain(owner, request, err);
    if (cause.code != ERROR_UNAVAILABLE)
        return e2b_refuse(owner, request, &cause);
    e2b_respond_failure(request, 502, cause.message);
    return true;
}

json_t *e2b_connect_error(const struct error *err, int *status)
{
    AUTO_FREE char *message = message_of(err);
    *status = FORMS[err->code].connect_status;
    return json_pack("{ss so}", "code", FORMS[err->code].connect_code, "message",
                     json_lossy_text(message));
}
