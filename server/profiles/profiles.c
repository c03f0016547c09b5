#include "server/profiles/profiles.h"

#include "common/text.h"
#include "server/quotas/quotas.h"
#include "server/session/sessions.h"
#include "server/store/database.h"
#include "server/store/tokens.h"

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

bool profiles_allow(const struct token *token, const json_t *grants, const char *name,
                    struct error *err)
{
    if (!*name || name[name_length(name)])
        return error_set(err, ERROR_BAD_REQUEST,
                         "a profile's name must be up to %d of a-z, 0-9, - and _", NAME_SIZE - 1);
    if (token->role == ROLE_ADMIN)
        return true;
    const json_t *patterns = json_object_get(grants, "profiles");
    for (size_t i = 0; i < json_array_size(patterns); i++) {
        const char *pattern = json_string_value(json_array_get(patterns, i));
        if (text_ends_with(pattern, "*") ? strncmp(name, pattern, strlen(pattern) - 1) == 0
                                         : text_equal(name, pattern))
            return true;
    }
    return error_set(err, ERROR_FORBIDDEN, "this token has no grant for the profile \"%s\"", name);
}

char *profiles_path(const struct server *server, const char *project, const char *name)
{
    return xasprintf("%s/profiles/%s/%s", server->config->data_dir, project, name);
}

json_t *profiles_users(struct server *server, const char *project, const char *name,
                       struct error *err)
{
    return database_rows(
        server->database,
        "SELECT json_object('id', id, 'read_only', document -> 'profile_read_only')"
        " FROM sessions WHERE " SESSIONS_LIVE_SQL " AND project = ? AND document ->> 'profile' = ?",
        json_pack("[s s]", project, name), err);
}

const char *profiles_written_by(const json_t *record)
{
    return json_get_boolean(record, "profile_read_only", false)
               ? NULL
               : json_get_string(record, "profile", NULL);
}

static bool check_no_writer(struct server *server, const char *project, const char *name,
                            struct error *err)
{
    json_auto_t *users = profiles_users(server, project, name, err);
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

bool profiles_choose_policy(struct server *server, const struct token *token, json_t *record,
                            struct error *err)
{
    const char *name = json_get_string(record, "profile", NULL);
    if (!name)
        return true;
    json_auto_t *grants = tokens_document(server->database, token->id, err);
    if (!grants || !profiles_allow(token, grants, name, err))
        return false;
    json_auto_t *profile = database_row(
        server->database, "SELECT document FROM profiles WHERE project = ? AND name = ?",
        json_pack("[O s]", json_object_get(record, "project"), name), err);
    if (!profile)
        return err->code == ERROR_NOT_FOUND;
    json_t *policy = json_object_get(profile, "policy");
    if (json_is_null(policy))
        return error_set(err, ERROR_BAD_REQUEST,
                         "the profile \"%s\" was saved under more than one policy, or under one "
                         "that is not kept; give policy",
                         name);
    json_object_set(record, "policy", policy);
    return true;
}

bool profiles_admit(struct server *server, const struct token *token, const json_t *grants,
                    const json_t *record, struct error *err)
{
    const char *project = json_get_string(record, "project", "");
    const char *name = json_get_string(record, "profile", NULL);
    bool read_only = json_get_boolean(record, "profile_read_only", false);
    if (!name)
        return !read_only || error_set(err, ERROR_BAD_REQUEST, "profile_read_only needs a profile");
    if (!profiles_allow(token, grants, name, err))
        return false;

    AUTO_FREE char *path = profiles_path(server, project, name);
    bool stored = access(path, F_OK) == 0;
    if (read_only)
        return stored || error_set(err, ERROR_NOT_FOUND,
                                   "no session has saved a profile named \"%s\" yet", name);
    return check_no_writer(server, project, name, err) &&
           (stored || quotas_admit_profile(server, project, err));
}
