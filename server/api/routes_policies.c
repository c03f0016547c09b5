/* Named policies, a live session's policy, and secrets. */
#include "server/api/routes.h"

#include "policy/policy.h"
#include "policy/secret.h"
#include "server/api/relay.h"
#include "server/fleet/fleet.h"
#include "server/session/petition.h"
#include "server/store/policies.h"
#include "server/store/vault.h"

static json_t *named_arguments(const struct request *request)
{
    return json_pack("[s s]", request_project(request), request_part(request, "name"));
}

static void list_policies(struct server *server, struct request *request)
{
    struct error err;
    json_t *page = route_page(server, request, "policies", "project = ?",
                              json_pack("[s]", request_project(request)), &err);
    bool last_page = json_is_null(json_object_get(page, "next"));
    for (const char *const *name = POLICY_BUILTIN_NAMES; last_page && *name; name++)
        json_array_append_new(json_object_get(page, "items"),
                              json_pack("{ss sb so}", "name", *name, "builtin", true, "policy",
                                        policies_get(server->database, "", *name, &err)));
    respond_outcome(request, page, &err);
}

static void get_policy(struct server *server, struct request *request)
{
    struct error err;
    respond_outcome(request,
                    policies_get(server->database, request_project(request),
                                 request_part(request, "name"), &err),
                    &err);
}

static void put_policy(struct server *server, struct request *request)
{
    const char *name = request_part(request, "name");
    struct error err;
    json_auto_t *policy =
        policy_check_name(name, &err) ? policies_normalize(request_body(request), &err) : NULL;
    if (!policy) {
        respond_error(request, &err);
        return;
    }
    json_t *document = json_pack("{ss sb sO}", "name", name, "builtin", false, "policy", policy);
    if (server->fleet) {
        fleet_share_named(server->fleet, request, "policy", document, json_copy(policy));
        return;
    }
    bool stored =
        database_run(server->database, "INSERT OR REPLACE INTO policies VALUES (?, ?, ?)",
                     json_pack("[s s o]", request_project(request), name, document), &err);
    respond_outcome(request, stored ? STEAL(policy) : NULL, &err);
}

static json_t *find_named(struct server *server, struct request *request, const char *kind,
                          const char *table, struct error *err)
{
    AUTO_FREE char *sql =
        xasprintf("SELECT document FROM %s WHERE project = ? AND name = ?", table);
    json_t *document = database_row(server->database, sql, named_arguments(request), err);
    if (!document && err->code == ERROR_NOT_FOUND)
        error_set(err, ERROR_NOT_FOUND, "there is no stored %s named \"%.64s\"", kind,
                  request_part(request, "name"));
    return document;
}

static void delete_named(struct server *server, struct request *request, const char *kind,
                         const char *table)
{
    AUTO_FREE char *sql = xasprintf("DELETE FROM %s WHERE project = ? AND name = ?", table);
    struct error err;
    json_auto_t *document = find_named(server, request, kind, table, &err);
    if (document && server->fleet)
        fleet_share_named(server->fleet, request, kind, NULL, STEAL(document));
    else if (document && database_run(server->database, sql, named_arguments(request), &err))
        respond_json(request, 200, STEAL(document));
    else
        respond_error(request, &err);
}

static void delete_policy(struct server *server, struct request *request)
{
    delete_named(server, request, "policy", "policies");
}

static void get_session_policy(struct server *server, struct request *request)
{
    struct session *session = relay_session(server, request);
    if (session)
        relay_call(session, request, "policy_get", json_object(), false);
}

static void put_session_policy(struct server *server, struct request *request)
{
    struct session *session = relay_session(server, request);
    if (!session)
        return;
    json_t *body = request_body(request);
    json_t *name = json_object_size(body) == 1 ? json_object_get(body, "policy") : NULL;
    struct error err;
    json_auto_t *params = policies_resolve(server, session->project, name ? name : body, &err);
    if (params && petition_warrant_policy(session, params, &err))
        relay_call(session, request, "policy_set", STEAL(params), false);
    else
        respond_error(request, &err);
}

static void list_secrets(struct server *server, struct request *request)
{
    struct error err;
    respond_outcome(request,
                    route_page(server, request, "secrets", "project = ?",
                               json_pack("[s]", request_project(request)), &err),
                    &err);
}

static void get_secret(struct server *server, struct request *request)
{
    struct error err;
    respond_outcome(request, find_named(server, request, "secret", "secrets", &err), &err);
}

static void put_secret(struct server *server, struct request *request)
{
    const char *name = request_part(request, "name");
    json_t *body = request_body(request);
    struct error err;
    if (!server->fleet)
        respond_outcome(request,
                        vault_put(server->vault, request_project(request), name, body, &err), &err);
    else if (secret_check(name, body, &err))
        fleet_share_named(server->fleet, request, "secret", json_incref(body),
                          secret_describe(name, body));
    else
        respond_error(request, &err);
}

static void delete_secret(struct server *server, struct request *request)
{
    delete_named(server, request, "secret", "secrets");
}

const struct route policy_routes[] = {
    {"GET", "/v1/policies", ROLE_ADMIN, list_policies, BODY_NONE, "Lists the policies"},
    {"GET", "/v1/policies/{name}", ROLE_ADMIN, get_policy, BODY_NONE, "A policy's document"},
    {"PUT", "/v1/policies/{name}", ROLE_ADMIN, put_policy, BODY_JSON,
     "Stores a policy, for sessions that start from now on"},
    {"DELETE", "/v1/policies/{name}", ROLE_ADMIN, delete_policy, BODY_NONE, "Deletes a policy"},
    {"GET", "/v1/sessions/{id}/policy", ROLES_OPERATE, get_session_policy, BODY_NONE,
     "The policy that a session runs under"},
    {"PUT", "/v1/sessions/{id}/policy", ROLE_ADMIN, put_session_policy, BODY_JSON,
     "Changes it, to a document or to `{\"policy\": NAME}`, and reads its secrets again"},
    {"GET", "/v1/secrets", ROLE_ADMIN, list_secrets, BODY_NONE, "Lists secrets, without values"},
    {"GET", "/v1/secrets/{name}", ROLE_ADMIN, get_secret, BODY_NONE, "Describes a secret"},
    {"PUT", "/v1/secrets/{name}", ROLE_ADMIN, put_secret, BODY_JSON, "Stores a secret"},
    {"DELETE", "/v1/secrets/{name}", ROLE_ADMIN, delete_secret, BODY_NONE,
     "Deletes a secret; running sessions keep theirs"},
    {0},
};
