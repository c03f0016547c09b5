#include "server/daemon/profiles/profiles.h"

#include "common/clock.h"
#include "common/text.h"
#include "server/daemon/config/config.h"
#include "server/daemon/quotas/quotas.h"
#include "server/daemon/store/tables.h"
#include "server/daemon/store/tokens.h"

#include <errno.h>
#include <unistd.h>

static size_t name_length(const char *name)
{
    size_t length = strspn(name, "abcdefghijklmnopqrstuvwxyz0123456789-_");
    return length < NAME_SIZE ? length : 0;
}

bool profiles_check_grants(const json_t *grants, struct error *err)
{
    const json_t *patterns = json_object_get(grants, "profiles");
    for (size_t i = 0; i < json_array_size(patterns); i++) {
        const char *pattern = json_string_value(json_array_get(patterns, i));
        const char *rest = pattern + name_length(pattern);
        if (!*pattern || (*rest && !text_equal(rest, "*")))
            return error_set(
                err, ERROR_BAD_REQUEST,
                "profiles[%zu] must be up to %d of a-z, 0-9, - and _, and may end in *", i,
                NAME_SIZE - 1);
    }
    return true;
}

bool profiles_allow(struct profiles *profiles, const struct token *token, const char *name,
                    struct error *err)
{
    if (!*name || name[name_length(name)])
        return error_set(err, ERROR_BAD_REQUEST,
                         "a profile's name must be up to %d of a-z, 0-9, - and _", NAME_SIZE - 1);
    if (token->role == ROLE_ADMIN)
        return true;
    json_auto_t *grants = tokens_document(profiles->database, token->id, err);
    if (!grants)
        return false;
    const json_t *patterns = json_object_get(grants, "profiles");
    for (size_t i = 0; i < json_array_size(patterns); i++) {
        const char *pattern = json_string_value(json_array_get(patterns, i));
        if (text_ends_with(pattern, "*") ? strncmp(name, pattern, strlen(pattern) - 1) == 0
                                         : text_equal(name, pattern))
            return true;
    }
    return error_set(err, ERROR_FORBIDDEN, "this token has no grant for the profile \"%s\"", name);
}

char *profiles_path(const struct profiles *profiles, const char *project, const char *name)
{
    return xasprintf("%s/profiles/%s/%s", profiles->config->data_dir, project, name);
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
    AUTO_FREE char *path = profiles_path(profiles, token->project, name);
    if (unlink(path) == 0 || errno == ENOENT)
        return store_find_profile(profiles->database, token->project, name, true, err);
    error_errno(err, "cannot remove the profile's file");
    return NULL;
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
                            struct session_record *record, struct error *err)
{
    if (!record->profile)
        return true;
    if (!profiles_allow(profiles, token, record->profile, err))
        return false;
    json_auto_t *profile =
        store_find_profile(profiles->database, record->project, record->profile, false, err);
    if (!profile)
        return err->code == ERROR_NOT_FOUND;
    if (json_is_null(json_object_get(profile, "policy")))
        return error_set(err, ERROR_BAD_REQUEST,
                         "the profile \"%s\" was saved under more than one policy, or under one "
                         "that is not kept; give policy",
                         record->profile);
    if (json_object_get(profile, "policy"))
        json_replace(&record->policy, json_incref(json_object_get(profile, "policy")));
    return true;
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

    AUTO_FREE char *path = profiles_path(profiles, record->project, name);
    json_auto_t *row = store_find_profile(profiles->database, record->project, name, false, err);
    bool stored = access(path, F_OK) == 0 || json_is_null(json_object_get(row, "saved_by"));
    if (record->profile_read_only)
        return stored || error_set(err, ERROR_NOT_FOUND,
                                   "no session has saved a profile named \"%s\" yet", name);
    return check_no_writer(profiles, record->project, name, err) &&
           (stored || quotas_admit_profile(profiles->database, record->project, err));
}
