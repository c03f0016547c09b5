#include "server/daemon/volumes/volumes.h"

#include "common/clock.h"
#include "common/limits.h"
#include "common/text.h"
#include "server/daemon/config/config.h"
#include "server/daemon/quotas/quotas.h"
#include "server/daemon/sealed/names.h"
#include "server/daemon/store/tables.h"
#include "server/daemon/store/tokens.h"
#include "server/daemon/volumes/mounts.h"

#include <inttypes.h>

struct sealed volumes_file(const struct volumes *volumes, const char *project, const char *name)
{
    return sealed_of(volumes->config, volumes->vault, "volume", project, name);
}

json_t *volumes_find(struct volumes *volumes, const struct token *token, const char *name,
                     struct error *err)
{
    return names_allow(volumes->database, "volume", token, name, err)
               ? store_find_volume(volumes->database, token->project, name, err)
               : NULL;
}

json_t *volumes_create(struct volumes *volumes, const struct token *token, const char *name,
                       int64_t quota_bytes, struct error *err)
{
    json_auto_t *existing = volumes_find(volumes, token, name, err);
    if (existing)
        error_set(err, ERROR_CONFLICT, "there is a volume named \"%s\" already", name);
    if (err->code != ERROR_NOT_FOUND)
        return NULL;
    quota_bytes = quota_bytes ?: volumes->config->limits.volume_bytes;
    json_auto_t *volume =
        json_pack("{ss ss si sI so sn sn sn}", "name", name, "project", token->project, "bytes", 0,
                  "quota_bytes", (json_int_t)quota_bytes, "created_at", json_time(clock_wall_ms()),
                  "saved_at", "saved_by", "failure");
    /* A backup may have the file of one that was deleted while it was made. */
    struct sealed file = volumes_file(volumes, token->project, name);
    return quotas_admit_volume(volumes->database, token->project, true, quota_bytes, err) &&
                   sealed_remove(&file, err) && store_volume(volumes->database, volume, err)
               ? STEAL(volume)
               : NULL;
}

/* Fails with `advice` if a live session uses the volume, or with `readers_too` false writes it. */
static bool check_unused(struct volumes *volumes, const char *project, const char *name,
                         bool readers_too, const char *advice, struct error *err)
{
    json_auto_t *users = store_volume_users(volumes->database, project, name, err);
    size_t index;
    json_t *user;
    json_array_foreach(users, index, user)
        if ((readers_too || !json_get_boolean(user, "read_only", false)) &&
            !volumes->give_way(volumes->owner, json_get_string(user, "id", "")))
            return error_set(err, ERROR_CONFLICT, "session %s is using the volume \"%s\"; %s",
                             json_get_string(user, "id", ""), name, advice);
    return users;
}

static bool check_quota(struct volumes *volumes, const json_t *volume, int64_t quota_bytes,
                        struct error *err)
{
    const char *project = json_get_string(volume, "project", "");
    int64_t more = quota_bytes - json_get_integer(volume, "quota_bytes", 0);
    int64_t bytes = json_get_integer(volume, "bytes", 0);
    if (more >= 0)
        return more == 0 || quotas_admit_volume(volumes->database, project, false, more, err);
    if (quota_bytes < bytes)
        return error_set(err, ERROR_CONFLICT,
                         "it holds %" PRId64 " bytes, so quota_bytes cannot be less", bytes);
    return check_unused(volumes, project, json_get_string(volume, "name", ""), false,
                        "its quota cannot be lowered until that ends", err);
}

json_t *volumes_set_quota(struct volumes *volumes, const struct token *token, const char *name,
                          int64_t quota_bytes, struct error *err)
{
    json_auto_t *volume = volumes_find(volumes, token, name, err);
    return volume && check_quota(volumes, volume, quota_bytes, err)
               ? store_volume_quota(volumes->database, token->project, name, quota_bytes, err)
               : NULL;
}

json_t *volumes_delete(struct volumes *volumes, const struct token *token, const char *name,
                       struct error *err)
{
    json_auto_t *volume = volumes_find(volumes, token, name, err);
    struct sealed file = volumes_file(volumes, token->project, name);
    /* The row goes first, so that a database that refuses leaves the volume whole. */
    return volume && check_unused(volumes, token->project, name, true, "end it first", err) &&
                   store_delete_volume(volumes->database, token->project, name, err) &&
                   sealed_remove(&file, err)
               ? STEAL(volume)
               : NULL;
}

json_t *volumes_list(struct volumes *volumes, const struct token *token, struct page page,
                     struct error *err)
{
    json_auto_t *grants = tokens_document(volumes->database, token->id, err);
    return grants ? store_list_volumes(volumes->database, token->project,
                                       token->role == ROLE_ADMIN ? NULL : grants, page, err)
                  : NULL;
}

bool volumes_shape_record(const json_t *fields, struct session_record *record, struct error *err)
{
    json_t *given = json_object_get(fields, "volumes");
    json_auto_t *mounts = given ? mounts_parse(given, err) : json_array();
    for (size_t i = 0; i < json_array_size(mounts); i++)
        json_object_set(json_array_get(mounts, i), "transient",
                        json_object_get(fields, "transient"));
    if (json_array_size(mounts) > 0)
        json_replace(&record->volumes, json_incref(mounts));
    return mounts;
}

static json_t *find_mounted(struct volumes *volumes, const struct token *token,
                            const struct session_record *record, const json_t *mount,
                            struct error *err)
{
    const char *name = json_get_string(mount, "name", ""), *node = volumes->config->node;
    if (!names_allow(volumes->database, "volume", token, name, err))
        return NULL;
    json_t *volume = store_find_volume(volumes->database, record->project, name, err);
    if (!volume && err->code == ERROR_NOT_FOUND && node)
        error_set(err, ERROR_NOT_FOUND,
                  "node %s has no volume named \"%s\"; a session's volumes, profile and snapshot "
                  "must all be on one node, and GET /v1/volumes shows where each volume is",
                  node, name);
    return volume;
}

bool volumes_choose_policy(struct volumes *volumes, const struct token *token,
                           const struct session_record *record, json_t **policy, struct error *err)
{
    size_t index;
    json_t *mount;
    json_array_foreach(record->volumes, index, mount) {
        json_auto_t *volume = find_mounted(volumes, token, record, mount, err);
        if (!volume || !names_take_policy("volume", volume, policy, err))
            return false;
    }
    return true;
}

bool volumes_admit(struct volumes *volumes, const struct token *token,
                   const struct session_record *record, struct error *err)
{
    int64_t bytes = 0;
    size_t index;
    json_t *mount;
    json_array_foreach(record->volumes, index, mount) {
        json_auto_t *volume = find_mounted(volumes, token, record, mount, err);
        if (!volume || (!json_get_boolean(mount, "read_only", false) &&
                        !check_unused(volumes, record->project, json_get_string(mount, "name", ""),
                                      false, "end it, or ask for read_only", err)))
            return false;
        bytes += json_get_integer(volume, "bytes", 0);
    }
    return bytes <= record->disk_mib * (int64_t)MIB ||
           error_set(err, ERROR_TOO_LARGE,
                     "the volumes hold %" PRId64 " MiB, and the session's disk has %" PRId64
                     "; give a larger disk_mib",
                     howmany(bytes, (int64_t)MIB), record->disk_mib);
}

json_t *volumes_held_by(const struct session_record *record)
{
    json_auto_t *names = json_array();
    json_array_extend(names, json_object_get(record->parent, "volumes"));
    size_t index;
    json_t *mount;
    json_array_foreach(record->volumes, index, mount)
        if (!json_array_has_string(names, json_get_string(mount, "name", "")))
            json_array_append(names, json_object_get(mount, "name"));
    return json_array_size(names) > 0 ? STEAL(names) : NULL;
}

bool volumes_allow_all(struct volumes *volumes, const struct token *token, const json_t *names,
                       struct error *err)
{
    for (size_t i = 0; i < json_array_size(names); i++)
        if (!names_allow(volumes->database, "volume", token,
                         json_string_value(json_array_get(names, i)) ?: "", err))
            return false;
    return true;
}
