#include "server/daemon/quotas/quotas.h"

#include "server/daemon/http/request.h"
#include "server/daemon/store/records.h"
#include "server/daemon/store/tables.h"
#include "server/machine/driver/size.h"
#include "server/protocol/jobs.h"
#include "server/protocol/token.h"

#include <inttypes.h>

#define QUOTA_MAX ((int64_t)1 << 53) /* what JavaScript can count */

const struct field QUOTA_FIELDS[] = {
    {"sessions", FIELD_INTEGER, "At once, paused and sleeping ones too", .max = QUOTA_MAX},
    {"memory_mib", FIELD_INTEGER, "Of those that are not asleep together, by their sizes",
     .max = QUOTA_MAX},
    {"snapshots", FIELD_INTEGER, "How many are kept", .max = QUOTA_MAX},
    {"snapshot_bytes", FIELD_INTEGER, "Of those snapshots together", .max = QUOTA_MAX},
    {"profiles", FIELD_INTEGER, "How many browser profiles are kept", .max = QUOTA_MAX},
    {"volumes", FIELD_INTEGER, "How many volumes there are", .max = QUOTA_MAX},
    {"volume_bytes", FIELD_INTEGER, "Of their `quota_bytes` together", .max = QUOTA_MAX},
    {0},
};

static int64_t memory_mib(const char *size)
{
    struct error err;
    const struct machine_size *found = machine_size_find(size, &err);
    return found ? found->memory_mib : 0;
}

static json_t *read_use(struct database *database, const char *project, struct error *err)
{
    json_auto_t *use = store_quota_use(database, project, err);
    int64_t total = 0;
    size_t index;
    json_t *size;
    json_array_foreach(json_object_get(use, "memory_mib"), index, size)
        total += memory_mib(json_string_value(size));
    json_object_set_new(use, "memory_mib", json_integer(total));
    return STEAL(use);
}

/* Steals `wanted`: how much more of each. */
static bool admit(struct database *database, const char *project, json_t *wanted, struct error *err)
{
    json_auto_t *more = wanted;
    json_auto_t *limits = store_quota(database, project, err);
    if (json_object_size(limits) == 0)
        return limits;
    json_auto_t *use = read_use(database, project, err);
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

bool quotas_admit_sessions(struct database *database, const char *project, const char *size,
                           size_t count, struct error *err)
{
    return admit(database, project,
                 json_pack("{sI sI}", "sessions", (json_int_t)count, "memory_mib",
                           (json_int_t)count * memory_mib(size)),
                 err);
}

bool quotas_admit_wake(struct database *database, const char *project, const char *size,
                       struct error *err)
{
    return admit(database, project, json_pack("{sI}", "memory_mib", (json_int_t)memory_mib(size)),
                 err);
}

bool quotas_admit_snapshot(struct database *database, const char *project, uint64_t bytes,
                           struct error *err)
{
    return admit(database, project,
                 json_pack("{si sI}", "snapshots", 1, "snapshot_bytes", (json_int_t)MAX(bytes, 1)),
                 err);
}

bool quotas_admit_profile(struct database *database, const char *project, struct error *err)
{
    return admit(database, project, json_pack("{si}", "profiles", 1), err);
}

bool quotas_admit_volume(struct database *database, const char *project, bool is_new, int64_t bytes,
                         struct error *err)
{
    return admit(database, project,
                 json_pack("{so* sI}", "volumes", is_new ? json_integer(1) : NULL, "volume_bytes",
                           (json_int_t)bytes),
                 err);
}

static json_t *describe(struct database *database, const char *project, struct error *err)
{
    json_auto_t *set = store_quota(database, project, err);
    json_t *use = set ? read_use(database, project, err) : NULL;
    if (!use)
        return NULL;
    json_t *limits = json_object();
    for (const struct field *field = QUOTA_FIELDS; field->name; field++)
        json_object_set_new(limits, field->name,
                            json_pack("O?", json_object_get(set, field->name)));
    return json_pack("{ss so so}", "project", project, "quota", limits, "used", use);
}

static void get_quota(void *owner, struct request *request)
{
    struct records *records = owner;
    const struct token *token = request_token(request);
    const char *project = request_part(request, "name");
    struct error err;
    bool allowed = token_check_project(token, project, &err) &&
                   (!*token->session ||
                    error_set(&err, ERROR_FORBIDDEN, "a session's own token cannot read quotas"));
    respond_outcome(request, allowed ? describe(records->database, project, &err) : NULL, &err);
}

static void on_quota_set(void *owner, json_t *outcome)
{
    struct request *request = owner;
    struct records *records = request->route_owner;
    struct error err;
    json_t *answer = outcome_failed(outcome, &err)
                         ? NULL
                         : describe(records->database, request_part(request, "name"), &err);
    json_object_update(answer, outcome);
    respond_outcome(request, answer, &err);
}

static void put_quota(void *owner, struct request *request)
{
    const struct token *token = request_token(request);
    const char *project = request_part(request, "name");
    struct error err;
    if (!token->crosses_projects)
        respond_error(request, ERROR(ERROR_FORBIDDEN, "only the first admin token sets quotas"));
    else if (!token_check_project(token, project, &err))
        respond_error(request, &err);
    else
        records_change(owner,
                       json_pack("{ss ss ss sO}", "kind", "quota", "project", project, "name",
                                 project, "document", request_body(request)),
                       json_object(), on_quota_set, request);
}

const struct route quota_routes[] = {
    {"GET", "/v1/projects/{name}/quota", ROLES_DRIVE, get_quota, BODY_NONE,
     "A project's `quota`, and what is `used` of it"},
    {"PUT", "/v1/projects/{name}/quota", ROLE_ADMIN, put_quota, BODY_JSON,
     "Replaces it; what is left out has no limit. For the first admin token only", QUOTA_FIELDS},
    {0},
};
