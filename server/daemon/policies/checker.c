#include "server/daemon/policies/checker.h"

#include "common/thread_pool.h"
#include "policy/check.h"
#include "server/protocol/fields.h"
#include "server/protocol/methods.h"
#include "server/protocol/token.h"

#include <string.h>

#define CHECKS_WAITING_MAX 32
#define REQUESTS_MAX 200
#define METHOD_LENGTH_MAX 32
#define URL_LENGTH_MAX 32768

struct checker {
    uv_loop_t *loop;
    struct thread_pool *pool;
};

/* The thread has copies of its own, and never touches the request. */
struct check {
    struct request *request;
    char *text;
    json_t *requests, *report;
};

static const struct field CHECK_FIELDS[] = {
    {"policy", FIELD_TEXT | FIELD_OBJECT,
     "A document, or its text, which gives problems their lines", true},
    {"requests", FIELD_LIST, "Each `{url, method?}` gets the browser's verdict and the shell's",
     .max = REQUESTS_MAX},
    {0},
};

static const struct field REQUEST_FIELDS[] = {
    {"url", FIELD_TEXT, "", true, .min = 1, .max = URL_LENGTH_MAX},
    {"method", FIELD_TEXT, "", .min = 1, .max = METHOD_LENGTH_MAX},
    {0},
};

struct checker *checker_new(uv_loop_t *loop)
{
    struct checker *checker = NEW(struct checker);
    *checker = (struct checker){loop, thread_pool_new(1)};
    return checker;
}

void checker_free(struct checker *checker)
{
    if (checker)
        thread_pool_free(checker->pool);
    free(checker);
}

static void check_run(void *owner)
{
    struct check *check = owner;
    check->report =
        policy_check(check->text, strlen(check->text), check->requests, methods_check_confirm);
}

static void on_checked(void *owner)
{
    AUTO_FREE struct check *check = owner;
    respond_json(check->request, 200, check->report);
    json_decref(check->requests);
    free(check->text);
}

static bool checker_admits(struct checker *checker, const json_t *requests, struct error *err)
{
    size_t index;
    json_t *each;
    struct error why = {.message = "must be an object with a url"};
    json_array_foreach(requests, index, each)
        if (!json_is_object(each) || !fields_check(REQUEST_FIELDS, each, &why))
            return error_set(err, ERROR_BAD_REQUEST, "requests[%zu]: %s", index, why.message);
    return thread_pool_waiting(checker->pool) < CHECKS_WAITING_MAX ||
           error_set(err, ERROR_RATE_LIMITED, "%d policies are waiting to be checked; try again",
                     CHECKS_WAITING_MAX);
}

static void check_policy(void *owner, struct request *request)
{
    struct checker *checker = owner;
    const json_t *policy = json_object_get(request_body(request), "policy");
    const json_t *requests = json_object_get(request_body(request), "requests");
    struct error err;
    if (!checker_admits(checker, requests, &err)) {
        respond_error(request, &err);
        return;
    }
    struct check *check = NEW(struct check);
    *check = (struct check){
        .request = request,
        .text = json_is_string(policy) ? xstrdup(json_string_value(policy))
                                       : json_dumps(policy, JSON_COMPACT),
        .requests = json_deep_copy(requests),
    };
    thread_pool_run(checker->pool, checker->loop, check_run, on_checked, check);
}

const struct route checker_routes[] = {
    {"POST", "/v1/policy-check", ROLE_ADMIN, check_policy, BODY_JSON,
     "Lists a policy's mistakes and its verdicts on requests, and stores nothing", CHECK_FIELDS},
    {0},
};
