/* deskbox quota: a project's limits, one at a time. */
#include "server/cli/commands.h"

#include "server/cli/client.h"
#include "server/cli/flags.h"
#include "server/cli/output.h"
#include "server/cli/verbs.h"
#include "server/daemon/quotas/quotas.h"

#define QUOTA "/v1/projects/*/quota"

static int finish(json_t *answer, const struct error *err, bool as_json)
{
    json_auto_t *owned = answer;
    if (!owned || as_json)
        return output_answer(STEAL(owned), err, as_json, NULL);
    json_t *rows = json_array();
    for (const struct field *field = QUOTA_FIELDS; field->name; field++)
        json_array_append_new(
            rows, json_pack("{ss sO* sO*}", "name", field->name, "used",
                            json_object_get(json_object_get(owned, "used"), field->name), "quota",
                            json_object_get(json_object_get(owned, "quota"), field->name)));
    return output_answer(json_pack("{so}", "items", rows), NULL, false, "name used quota");
}

static int show(json_t *options, char **arguments, bool as_json)
{
    struct error err;
    AUTO_FREE char *path = verbs_path(QUOTA, arguments, NULL);
    return finish(client_call("GET", path, NULL, &err), &err, as_json);
}

/* The route replaces the whole quota, and a person who sets one limit means to keep the others. */
static int change(json_t *changes, char **arguments, bool as_json)
{
    struct error err;
    AUTO_FREE char *path = verbs_path(QUOTA, arguments, NULL);
    json_auto_t *before = client_call("GET", path, NULL, &err);
    if (!before)
        return output_error(&err);
    json_object_update_missing(changes, json_object_get(before, "quota"));
    return finish(client_call("PUT", path, json_incref(changes), &err), &err, as_json);
}

static int lift(json_t *options, char **arguments, bool as_json)
{
    struct error err;
    for (char **name = arguments + 1; *name; name++) {
        const struct field *field = flags_find(QUOTA_FIELDS, *name, &err);
        if (!field)
            return output_error(&err);
        json_object_set(options, field->name, json_null());
    }
    return change(options, arguments, as_json);
}

static const struct verb VERBS[] = {
    {"show", "PROJECT", "Shows a project's limits and its use of them", .run = show,
     .example = "deskbox quota show default"},
    {"set", "PROJECT", "Sets some limits, and keeps the others", .options = QUOTA_FIELDS,
     .run = change, .example = "deskbox quota set sales --sessions 20 --memory-mib 65536"},
    {"lift", "PROJECT LIMIT...", "Removes limits", .run = lift,
     .example = "deskbox quota lift sales memory_mib"},
    {0},
};

const struct command QUOTA_COMMAND = {"quota", "Shows and sets projects' quotas", VERBS};
