#include "server/daemon/policies/routes.h"

#include "common/crypto.h"
#include "common/text.h"
#include "policy/policy.h"
#include "policy/secret.h"
#include "server/daemon/http/handlers.h"
#include "server/daemon/store/policies.h"
#include "server/daemon/store/records.h"
#include "server/protocol/jobs.h"
#include "server/protocol/token.h"

#define REVISION_HEADER "Deskbox-Revision"
#define NO_REVISION "none"

static json_t *list(struct records *records, struct request *request, const char *kind,
                    struct error *err)
{
    struct page page;
    return request_page(request, &page, err)
               ? records_list(records, kind, request_project(request), page, err)
               : NULL;
}

/* Steals `document` and `answer`. With no document it deletes. */
static void change(struct records *records, struct request *request, const char *kind,
                   json_t *document, json_t *answer)
{
    json_t *record = json_pack("{ss ss ss so*}", "kind", kind, "project", request_project(request),
                               "name", request_part(request, "name"), "document", document);
    struct waiter *waiter = route_waiter(request, 200);
    records_change(records, record, answer, waiter->on_outcome, waiter->owner);
}

static void remove_named(struct records *records, struct request *request, const char *kind)
{
    struct error err;
    json_t *document =
        records_find(records, kind, request_project(request), request_part(request, "name"), &err);
    if (document)
        change(records, request, kind, NULL, document);
    else
        respond_error(request, &err);
}

/* A policy's revision is a hash of its document, so every node of a fleet gives the same. */
static struct sha256_hex revision_of(const json_t *policy)
{
    AUTO_FREE char *text = json_dumps(policy, JSON_COMPACT | JSON_SORT_KEYS | JSON_ENCODE_ANY);
    return crypto_sha256(text, text ? strlen(text) : 0);
}

/* With ?revision=, a change is made only to the policy that its sender has seen. */
static bool check_revision(struct records *records, struct request *request, struct error *err)
{
    const char *expected = request_query(request, "revision");
    const char *name = request_part(request, "name");
    if (!expected)
        return true;
    json_auto_t *policy = policies_get(records->database, request_project(request), name, err);
    if (!policy && err->code != ERROR_NOT_FOUND)
        return false;
    if (text_equal(expected, NO_REVISION))
        return !policy ||
               error_set(err, ERROR_CONFLICT, "there is a policy named \"%.64s\" already", name);
    return (policy && text_equal(expected, revision_of(policy).text)) ||
           error_set(err, ERROR_CONFLICT, "the policy \"%.64s\" has been %s since it was read",
                     name, policy ? "changed" : "deleted");
}

static void list_policies(void *owner, struct request *request)
{
    struct records *records = owner;
    struct error err;
    json_t *page = list(records, request, "policy", &err);
    bool last_page = json_is_null(json_object_get(page, "next"));
    for (const char *const *name = POLICY_BUILTIN_NAMES; last_page && *name; name++)
        json_array_append_new(json_object_get(page, "items"),
                              json_pack("{ss sb so}", "name", *name, "builtin", true, "policy",
                                        policies_get(records->database, "", *name, &err)));
    size_t index;
    json_t *item;
    json_array_foreach(json_object_get(page, "items"), index, item)
        json_object_set_new(item, "revision",
                            json_string(revision_of(json_object_get(item, "policy")).text));
    respond_outcome(request, page, &err);
}

static void get_policy(void *owner, struct request *request)
{
    struct records *records = owner;
    struct error err;
    json_t *policy = policies_get(records->database, request_project(request),
                                  request_part(request, "name"), &err);
    if (policy)
        respond_header(request, REVISION_HEADER, revision_of(policy).text);
    respond_outcome(request, policy, &err);
}

static void put_policy(void *owner, struct request *request)
{
    const char *name = request_part(request, "name");
    struct error err;
    json_auto_t *policy =
        policy_check_name(name, &err) ? policies_normalize(request_body(request), &err) : NULL;
    if (!policy || !check_revision(owner, request, &err)) {
        respond_error(request, &err);
        return;
    }
    respond_header(request, REVISION_HEADER, revision_of(policy).text);
    change(owner, request, "policy",
           json_pack("{ss sb sO}", "name", name, "builtin", false, "policy", policy),
           json_copy(policy));
}

static void delete_policy(void *owner, struct request *request)
{
    struct error err;
    if (check_revision(owner, request, &err))
        remove_named(owner, request, "policy");
    else
        respond_error(request, &err);
}

static void list_secrets(void *owner, struct request *request)
{
    struct error err;
    respond_outcome(request, list(owner, request, "secret", &err), &err);
}

static void get_secret(void *owner, struct request *request)
{
    const char *name = request_part(request, "name");
    struct error err;
    respond_outcome(request, records_find(owner, "secret", request_project(request), name, &err),
                    &err);
}

static void put_secret(void *owner, struct request *request)
{
    const char *name = request_part(request, "name");
    json_t *body = request_body(request);
    struct error err;
    if (secret_check(name, body, &err))
        change(owner, request, "secret", json_incref(body), secret_describe(name, body));
    else
        respond_error(request, &err);
}

static void delete_secret(void *owner, struct request *request)
{
    remove_named(owner, request, "secret");
}

const struct route policy_routes[] = {
    {"GET", "/v1/policies", ROLE_ADMIN, list_policies, BODY_NONE, "Lists the policies"},
    {"GET", "/v1/policies/{name}", ROLE_ADMIN, get_policy, BODY_NONE, "A policy's document"},
    {"PUT", "/v1/policies/{name}", ROLE_ADMIN, put_policy, BODY_JSON,
     "Stores a policy, for sessions that start from now on; `?revision=` guards against a lost "
     "change"},
    {"DELETE", "/v1/policies/{name}", ROLE_ADMIN, delete_policy, BODY_NONE, "Deletes a policy"},
    {"GET", "/v1/secrets", ROLE_ADMIN, list_secrets, BODY_NONE, "Lists secrets, without values"},
    {"GET", "/v1/secrets/{name}", ROLE_ADMIN, get_secret, BODY_NONE, "Describes a secret"},
    {"PUT", "/v1/secrets/{name}", ROLE_ADMIN, put_secret, BODY_JSON, "Stores a secret"},
    {"DELETE", "/v1/secrets/{name}", ROLE_ADMIN, delete_secret, BODY_NONE,
     "Deletes a secret; running sessions keep theirs"},
    {0},
};
