#include "server/daemon/profiles/profiles.h"

#include "common/clock.h"
#include "server/daemon/quotas/quotas.h"
#include "server/daemon/sealed/names.h"
#include "server/daemon/store/tables.h"

bool profiles_allow(struct profiles *profiles, const struct token *token, const char *name,
                    struct error *err)
{
    return names_allow(profiles->database, "profile", token, name, err);
}

struct sealed profiles_file(const struct profiles *profiles, const char *project, const char *name)
{
    return sealed_of(profiles->config, profiles->vault, "profile", project, name);
}

json_t *profiles_find(struct profiles *profiles, const struct token *token, const char *name,
                      struct error *err)
{
    return profiles_allow(profiles, token, name, err)
               ? store_find_profile(profiles->database, token->project, name, false, err)
               : NULL;
}

static bool check_unused(struct profiles *profiles, const char *project, const char *name,
                         struct error *err)
{
    json_auto_t *users = store_profile_users(profiles->database, project, name, err);
    if (json_array_size(users) > 0)
        return error_set(err, ERROR_CONFLICT,
                         "session %s is using the profile \"%s\"; end it first",
                         json_get_string(json_array_get(users, 0), "id", ""), name);
    return users;
}

bool profiles_create(struct profiles *profiles, const struct token *token, const char *name,
                     struct error *err)
{
    json_auto_t *existing = profiles_find(profiles, token, name, err);
    if (existing)
        return error_set(err, ERROR_CONFLICT, "there is a profile named \"%s\" already", name);
    if (err->code != ERROR_NOT_FOUND || !check_unused(profiles, token->project, name, err) ||
        !quotas_admit_profile(profiles->database, token->project, err))
        return false;
    json_auto_t *now = json_time(clock_wall_ms());
    json_auto_t *document =
        json_pack("{ss ss si sO sO sn}", "name", name, "project", token->project, "bytes", 0,
                  "created_at", now, "saved_at", now, "saved_by");
    store_profile(profiles->database, document);
    return true;
}

json_t *profiles_delete(struct profiles *profiles, const struct token *token, const char *name,
                        struct error *err)
{
    if (!profiles_allow(profiles, token, name, err) ||
        !check_unused(profiles, token->project, name, err))
        return NULL;
    struct sealed file = profiles_file(profiles, token->project, name);
    return sealed_remove(&file, err)
               ? store_find_profile(profiles->database, token->project, name, true, err)
               : NULL;
}

static bool check_no_writer(struct profiles *profiles, const char *project, const char *name,
                            struct error *err)
{
    json_auto_t *users = store_profile_users(profiles->database, project, name, err);
    size_t index;
    json_t *user;
    json_array_foreach(users, index, user)
        if (!json_get_boolean(user, "read_only", false))
            return error_set(err, ERROR_CONFLICT,
                             "session %s is using the profile \"%s\"; end it, or ask for "
                             "profile_read_only",
                             json_get_string(user, "id", ""), name);
    return users;
}

bool profiles_choose_policy(struct profiles *profiles, const struct token *token,
                            const struct session_record *record, json_t **policy, struct error *err)
{
    if (!record->profile)
        return true;
    if (!profiles_allow(profiles, token, record->profile, err))
        return false;
    json_auto_t *profile =
        store_find_profile(profiles->database, record->project, record->profile, false, err);
    return profile ? names_take_policy("profile", profile, policy, err)
                   : err->code == ERROR_NOT_FOUND;
}

bool profiles_admit(struct profiles *profiles, const struct token *token,
                    const struct session_record *record, struct error *err)
{
    const char *name = record->profile;
    if (!name)
        return !record->profile_read_only ||
               error_set(err, ERROR_BAD_REQUEST, "profile_read_only needs a profile");
    if (!profiles_allow(profiles, token, name, err))
        return false;

    struct sealed file = profiles_file(profiles, record->project, name);
    json_auto_t *row = store_find_profile(profiles->database, record->project, name, false, err);
    bool stored = sealed_may_exist(&file) || json_is_null(json_object_get(row, "saved_by"));
    if (record->profile_read_only)
        return stored || error_set(err, ERROR_NOT_FOUND,
                                   "no session has saved a profile named \"%s\" yet", name);
    return check_no_writer(profiles, record->project, name, err) &&
           (stored || quotas_admit_profile(profiles->database, record->project, err));
}
