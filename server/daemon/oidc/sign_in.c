#include "server/daemon/oidc/sign_in.h"

#include "common/clock.h"
#include "common/log.h"
#include "common/text.h"
#include "common/thread_pool.h"
#include "server/daemon/http/handlers.h"
#include "server/daemon/http/request.h"
#include "server/daemon/oidc/person.h"
#include "server/daemon/oidc/provider.h"
#include "server/daemon/store/records.h"
#include "server/daemon/store/tokens.h"
#include "server/protocol/jobs.h"

#define THREADS 4
#define WAITING_MOST 64
#define SIGN_INS_EACH 20 /* a person's oldest goes when they have more */

struct sign_in {
    uv_loop_t *loop;
    const json_t *settings;
    struct records *records;
    struct thread_pool *threads; /* NULL once it is closed */
};

/* A request that waits for the provider. Its thread has `body`, and sets `result` or `err`. */
struct attempt {
    struct sign_in *sign_in;
    struct request *request;
    json_t *body, *result;
    struct error err;
};

/* A sign-out that waits for its tokens to be deleted. */
struct sign_out {
    struct waiter *waiter;
    json_t *outcome;
    size_t waiting;
};

struct sign_in *sign_in_open(uv_loop_t *loop, const json_t *settings, struct records *records)
{
    struct sign_in *sign_in = NEW(struct sign_in);
    *sign_in = (struct sign_in){loop, settings, records, thread_pool_new(THREADS)};
    return sign_in;
}

void sign_in_close(struct sign_in *sign_in)
{
    if (!sign_in)
        return;
    thread_pool_cancel(sign_in->threads);
    thread_pool_free(STEAL(sign_in->threads));
}

static void describe(void *owner, struct request *request)
{
    const struct sign_in *sign_in = owner;
    respond_json(request, 200,
                 json_pack("{ss?}", "provider", json_get_string(sign_in->settings, "name", NULL)));
}

static void attempt_run(struct sign_in *sign_in, struct request *request, thread_work *work,
                        thread_work *done)
{
    if (!sign_in->settings) {
        respond_error(request, ERROR(ERROR_UNSUPPORTED,
                                     "this server has no single sign-on; use a token, or see "
                                     "deskbox serve --oidc"));
    } else if (thread_pool_waiting(sign_in->threads) >= WAITING_MOST) {
        respond_error(request,
                      ERROR(ERROR_RATE_LIMITED,
                            "%d sign-ins are waiting for the provider; try again", WAITING_MOST));
    } else {
        struct attempt *attempt = NEW(struct attempt);
        *attempt = (struct attempt){sign_in, request, json_deep_copy(request_body(request))};
        thread_pool_run(sign_in->threads, sign_in->loop, work, done, attempt);
    }
}

/* Gives the result, or NULL once the request has been answered with the reason. */
static json_t *attempt_take_result(struct attempt *attempt)
{
    json_decref(attempt->body);
    if (!attempt->sign_in->threads) {
        json_replace(&attempt->result, NULL);
        error_set(&attempt->err, ERROR_UNAVAILABLE, "the server is stopping");
    }
    if (!attempt->result) {
        log_warning("a sign-in failed: %s", attempt->err.message);
        respond_error(attempt->request, &attempt->err);
    }
    return attempt->result;
}

static void start_on_thread(void *owner)
{
    struct attempt *attempt = owner;
    attempt->result = provider_start(
        attempt->sign_in->settings, json_get_boolean(attempt->body, "fresh", false), &attempt->err);
}

static void on_started(void *owner)
{
    AUTO_FREE struct attempt *attempt = owner;
    json_t *result = attempt_take_result(attempt);
    if (result)
        respond_json(attempt->request, 200, result);
}

static void start(void *owner, struct request *request)
{
    attempt_run(owner, request, start_on_thread, on_started);
}

static void finish_on_thread(void *owner)
{
    struct attempt *attempt = owner;
    const json_t *settings = attempt->sign_in->settings;
    json_auto_t *claims =
        provider_finish(settings, json_get_string(attempt->body, "code", ""),
                        json_get_string(attempt->body, "verifier", ""), &attempt->err);
    if (claims)
        attempt->result =
            person_admit(settings, claims, json_get_string(attempt->body, "project", NULL),
                         PERSON_IN_CONSOLE, &attempt->err);
    json_object_set(json_object_get(attempt->result, "person"), "device",
                    json_object_get(attempt->body, "device"));
}

static void delete_tokens(struct records *records, const json_t *ids, records_done *done,
                          void *owner)
{
    for (size_t i = 0; i < json_array_size(ids); i++)
        records_change(records,
                       json_pack("{ss sO}", "kind", "token", "name", json_array_get(ids, i)),
                       json_object(), done, owner);
}

/* One that could not be deleted is found again at the next sign-in. */
static void on_swept(void *owner, json_t *outcome)
{
}

static void on_finished(void *owner)
{
    AUTO_FREE struct attempt *attempt = owner;
    struct records *records = attempt->sign_in->records;
    json_t *document = attempt_take_result(attempt), *shown;
    if (!document)
        return;
    json_auto_t *stale = tokens_stale_sign_ins(
        records->database, json_object_get(document, "person"), SIGN_INS_EACH - 1, &attempt->err);
    delete_tokens(records, stale, on_swept, NULL);

    log_info("%s signs in", json_get_string(document, "subject", ""));
    int64_t lasts_s = json_get_integer(attempt->sign_in->settings, "sign_in_s", 0);
    json_t *draft = tokens_draft(document, NULL, clock_wall_ms() + lasts_s * 1000, &shown);
    struct waiter *waiter = route_waiter(attempt->request, 201);
    records_change(records, draft, shown, waiter->on_outcome, waiter->owner);
}

static void finish(void *owner, struct request *request)
{
    attempt_run(owner, request, finish_on_thread, on_finished);
}

static void on_signed_out(void *owner, json_t *outcome)
{
    struct sign_out *sign_out = owner;
    if (!json_object_get(sign_out->outcome, "error"))
        json_replace(&sign_out->outcome, json_incref(outcome));
    if (--sign_out->waiting)
        return;
    sign_out->waiter->on_outcome(sign_out->waiter->owner, sign_out->outcome);
    json_decref(sign_out->outcome);
    free(sign_out);
}

static void leave(void *owner, struct request *request)
{
    struct records *records = ((struct sign_in *)owner)->records;
    struct http *http = request->http;
    struct error err;
    json_auto_t *ids = tokens_of_device(records->database, request_token(request)->id, &err);
    if (json_array_size(ids) == 0) {
        respond_error(request, ids ? ERROR(ERROR_UNSUPPORTED,
                                           "this token is not from single sign-on; an admin can "
                                           "revoke it")
                                   : &err);
        return;
    }
    log_info("%s signs out", request_token(request)->subject);
    struct sign_out *sign_out = NEW(struct sign_out);
    *sign_out = (struct sign_out){route_waiter(request, 200), .waiting = json_array_size(ids)};
    delete_tokens(records, ids, on_signed_out, sign_out);
    http_check_tokens(http);
}

static const struct field START_FIELDS[] = {
    {"fresh", FIELD_BOOLEAN, "The provider must ask who is there, even if it remembers"},
    {0},
};

static const struct field FINISH_FIELDS[] = {
    {"code", FIELD_TEXT, "What the provider sent the browser back with", true, .min = 1, 8192},
    {"verifier", FIELD_TEXT, "From the start of this sign-in", true, .min = 43, 128},
    {"project", FIELD_TEXT, "By default the first that the person has", .min = 1, NAME_SIZE - 1},
    {"device", FIELD_TEXT, "Names the browser, whose sign-ins all end together", .min = 1, 64},
    {0},
};

const struct route sign_in_routes[] = {
    {"GET", "/v1/sign-in", ROLES_PUBLIC, describe, BODY_NONE,
     "Names the provider of single sign-on, if there is one"},
    {"POST", "/v1/sign-in/start", ROLES_PUBLIC, start, BODY_JSON,
     "Begins a sign-in: gives the provider's `url`, with a `state` and a `verifier` to keep",
     START_FIELDS},
    {"POST", "/v1/sign-in", ROLES_PUBLIC, finish, BODY_JSON,
     "Finishes it, and gives the person's token", FINISH_FIELDS},
    {"DELETE", "/v1/sign-in", ROLES_ANY, leave, BODY_NONE,
     "Signs out: revokes the person's tokens on this device, and closes their sockets"},
    {0},
};
