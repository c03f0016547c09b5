/* Listing and deleting profiles. Nothing reads one back but a session. */
#include "server/api/routes.h"

#include "server/profiles/profiles.h"
#include "server/store/tokens.h"

#include <errno.h>
#include <unistd.h>

static bool add_users(struct server *server, json_t *profile, struct error *err)
{
    return json_object_set_new(profile, "sessions",
                               profiles_users(server, json_get_string(profile, "project", ""),
                                              json_get_string(profile, "name", ""), err)) == 0;
}

static json_t *visible_page(struct server *server, struct request *request, struct error *err)
{
    const struct token *token = request_token(request);
    json_auto_t *grants = tokens_document(server->database, token->id, err);
    if (!grants)
        return NULL;
    json_auto_t *page = route_page(
        server, request, "profiles",
        "project = ?1 AND (?2 IS NULL OR EXISTS"
        " (SELECT 1 FROM json_each(?2, '$.profiles') WHERE name GLOB value))",
        json_pack("[s O?]", request_project(request), token->role == ROLE_ADMIN ? NULL : grants),
        err);
    size_t index;
    json_t *profile;
    json_array_foreach(json_object_get(page, "items"), index, profile)
        if (!add_users(server, profile, err))
            return NULL;
    return STEAL(page);
}

static void list_profiles(struct server *server, struct request *request)
{
    struct error err;
    respond_outcome(request, visible_page(server, request, &err), &err);
}

static bool check_allowed(struct server *server, struct request *request, struct error *err)
{
    const struct token *token = request_token(request);
    json_auto_t *grants = tokens_document(server->database, token->id, err);
    return grants && profiles_allow(token, grants, request_part(request, "name"), err);
}

/* The row of a statement that takes the project and the name. */
static json_t *named_row(struct server *server, struct request *request, const char *sql,
                         struct error *err)
{
    const char *name = request_part(request, "name");
    json_auto_t *profile = database_row(server->database, sql,
                                        json_pack("[s s]", request_project(request), name), err);
    if (!profile && err->code == ERROR_NOT_FOUND)
        error_set(err, ERROR_NOT_FOUND, "no session has saved a profile named \"%s\"", name);
    return profile && add_users(server, profile, err) ? STEAL(profile) : NULL;
}

static void get_profile(struct server *server, struct request *request)
{
    static const char SQL[] = "SELECT document FROM profiles WHERE project = ? AND name = ?";
    struct error err;
    bool allowed = check_allowed(server, request, &err);
    respond_outcome(request, allowed ? named_row(server, request, SQL, &err) : NULL, &err);
}

static bool remove_file(struct server *server, struct request *request, struct error *err)
{
    const char *project = request_project(request), *name = request_part(request, "name");
    json_auto_t *users = profiles_users(server, project, name, err);
    if (json_array_size(users) > 0)
        return error_set(err, ERROR_CONFLICT,
                         "session %s is using the profile \"%s\"; end it first",
                         json_get_string(json_array_get(users, 0), "id", ""), name);
    AUTO_FREE char *path = profiles_path(server, project, name);
    return users && (unlink(path) == 0 || errno == ENOENT ||
                     error_errno(err, "cannot remove the profile's file"));
}

static void delete_profile(struct server *server, struct request *request)
{
    static const char SQL[] =
        "DELETE FROM profiles WHERE project = ? AND name = ? RETURNING document";
    struct error err;
    bool removed = check_allowed(server, request, &err) && remove_file(server, request, &err);
    respond_outcome(request, removed ? named_row(server, request, SQL, &err) : NULL, &err);
}

const struct route profile_routes[] = {
    {"GET", "/v1/profiles", ROLES_DRIVE, list_profiles, BODY_NONE,
     "Lists the saved browser profiles that the token may use, newest first"},
    {"GET", "/v1/profiles/{name}", ROLES_DRIVE, get_profile, BODY_NONE,
     "Describes a profile, and lists the sessions that use it"},
    {"DELETE", "/v1/profiles/{name}", ROLES_DRIVE, delete_profile, BODY_NONE,
     "Deletes a profile that no session uses"},
    {0},
};
