#include "server/quotas/quotas.h"

#include "server/api/request.h"
#include "server/fleet/fleet.h"
#include "server/jobs.h"
#include "server/machine/size.h"
#include "server/session/sessions.h"
#include "server/store/database.h"

#include <inttypes.h>

#define QUOTA_MAX ((int64_t)1 << 53) /* what JavaScript can count */

const struct field QUOTA_FIELDS[] = {
    {"sessions", FIELD_INTEGER, "At once, paused ones too", .max = QUOTA_MAX},
    {"memory_mib", FIELD_INTEGER, "Of those sessions together, by their sizes", .max = QUOTA_MAX},
    {"snapshots", FIELD_INTEGER, "How many are kept", .max = QUOTA_MAX},
    {"snapshot_bytes", FIELD_INTEGER, "Of those snapshots together", .max = QUOTA_MAX},
    {"profiles", FIELD_INTEGER, "How many browser profiles are kept", .max = QUOTA_MAX},
    {0},
};

/* An object with the quotas that are set. */
static json_t *read_limits(struct server *server, const char *project, struct error *err)
{
    return database_row(server->database,
                        "SELECT coalesce((SELECT document FROM quotas WHERE project = ?), '{}')",
                        json_pack("[s]", project), err);
}

static int64_t memory_mib(const char *size)
{
    struct error err;
    const struct machine_size *found = machine_size_find(size, &err);
    return found ? found->memory_mib : 0;
}

/* A profile counts from when its first session starts. */
static json_t *read_use(struct server *server, const char *project, struct error *err)
{
    json_auto_t *use = database_row(
        server->database,
        "WITH live AS (SELECT document FROM sessions WHERE " SESSIONS_LIVE_SQL " AND project = ?1)"
        " SELECT json_object("
        "  'sessions', (SELECT count(*) FROM live),"
        "  'memory_mib', json((SELECT json_group_array(document ->> 'size') FROM live)),"
        "  'snapshots', count(*),"
        "  'snapshot_bytes', coalesce(sum(document ->> 'bytes'), 0),"
        "  'profiles', (SELECT count(name) FROM (SELECT name FROM profiles WHERE project = ?1"
        "    UNION SELECT document ->> 'profile' FROM live)))"
        " FROM snapshots WHERE project = ?1",
        json_pack("[s]", project), err);
    int64_t total = 0;
    size_t index;
    json_t *size;
    json_array_foreach(json_object_get(use, "memory_mib"), index, size)
        total += memory_mib(json_string_value(size));
    json_object_set_new(use, "memory_mib", json_integer(total));
    return STEAL(use);
}

/* Steals `wanted`: how much more of each. */
static bool admit(struct server *server, const char *project, json_t *wanted, struct error *err)
{
    json_auto_t *more = wanted;
    json_auto_t *limits = read_limits(server, project, err);
    if (json_object_size(limits) == 0)
        return limits;
    json_auto_t *use = read_use(server, project, err);
    if (!use)
        return false;
    const char *name;
    json_t *amount;
    json_object_foreach(more, name, amount) {
        int64_t limit = json_get_integer(limits, name, INT64_MAX);
        int64_t used = json_get_integer(use, name, 0);
        if (json_integer_value(amount) > limit - used)
            return error_set(err, ERROR_RATE_LIMITED,
                             "the project \"%s\" has a quota of %" PRId64
                             " for %s and uses %" PRId64
                             ", which leaves too little; free some, or have the quota raised",
                             project, limit, name, used);
    }
    return true;
}

bool quotas_admit_sessions(struct server *server, const char *project, const char *size,
                           size_t count, struct error *err)
{
    return admit(server, project,
                 json_pack("{sI sI}", "sessions", (json_int_t)count, "memory_mib",
                           (json_int_t)count * memory_mib(size)),
                 err);
}

bool quotas_admit_snapshot(struct server *server, const char *project, uint64_t bytes,
                           struct error *err)
{
    return admit(server, project,
                 json_pack("{si sI}", "snapshots", 1, "snapshot_bytes", (json_int_t)MAX(bytes, 1)),
                 err);
}

bool quotas_admit_profile(struct server *server, const char *project, struct error *err)
{
    return admit(server, project, json_pack("{si}", "profiles", 1), err);
}

static json_t *describe(struct server *server, const char *project, struct error *err)
{
    json_auto_t *set = read_limits(server, project, err);
    json_t *use = set ? read_use(server, project, err) : NULL;
    if (!use)
        return NULL;
    json_t *limits = json_object();
    for (const struct field *field = QUOTA_FIELDS; field->name; field++)
        json_object_set_new(limits, field->name,
                            json_pack("O?", json_object_get(set, field->name)));
    return json_pack("{ss so so}", "project", project, "quota", limits, "used", use);
}

static void get_quota(struct server *server, struct request *request)
{
    const struct token *token = request_token(request);
    const char *project = request_part(request, "name");
    struct error err;
    bool allowed = token_check_project(token, project, &err) &&
                   (!*token->session ||
                    error_set(&err, ERROR_FORBIDDEN, "a session's own token cannot read quotas"));
    respond_outcome(request, allowed ? describe(server, project, &err) : NULL, &err);
}

static void on_quota_shared(void *owner, json_t *outcome)
{
    struct request *request = owner;
    struct error err;
    json_t *answer = outcome_failed(outcome, &err)
                         ? NULL
                         : describe(request->server, request_part(request, "name"), &err);
    json_object_update(answer, outcome);
    respond_outcome(request, answer, &err);
}

static void put_quota(struct server *server, struct request *request)
{
    const struct token *token = request_token(request);
    const char *project = request_part(request, "name");
    struct error err;
    bool allowed = (token->crosses_projects ||
                    error_set(&err, ERROR_FORBIDDEN, "only the first admin token sets quotas")) &&
                   token_check_project(token, project, &err);
    if (allowed && server->fleet) {
        fleet_share(server->fleet,
                    json_pack("{ss ss ss sO}", "kind", "quota", "project", project, "name", project,
                              "document", request_body(request)),
                    json_object(), on_quota_shared, request);
        return;
    }
    bool stored =
        allowed && database_run(server->database, "INSERT OR REPLACE INTO quotas VALUES (?, ?)",
                                json_pack("[s O]", project, request_body(request)), &err);
    respond_outcome(request, stored ? describe(server, project, &err) : NULL, &err);
}

const struct route quota_routes[] = {
    {"GET", "/v1/projects/{name}/quota", ROLES_DRIVE, get_quota, BODY_NONE,
     "A project's `quota`, and what is `used` of it"},
    {"PUT", "/v1/projects/{name}/quota", ROLE_ADMIN, put_quota, BODY_JSON,
     "Replaces it; what is left out has no limit. For the first admin token only", QUOTA_FIELDS},
    {0},
};
