/* Listing and deleting profiles. Nothing reads one back but a session. */
#include "server/daemon/http/route.h"
#include "server/daemon/profiles/profiles.h"
#include "server/daemon/store/tables.h"
#include "server/daemon/store/tokens.h"
#include "server/protocol/limits.h"
#include "server/protocol/token.h"

static bool add_users(struct profiles *profiles, json_t *profile, struct error *err)
{
    json_t *users = store_profile_users(profiles->database, json_get_string(profile, "project", ""),
                                        json_get_string(profile, "name", ""), err);
    return json_object_set_new(profile, "sessions", users) == 0;
}

static json_t *visible_page(struct profiles *profiles, struct request *request, struct error *err)
{
    const struct token *token = request_token(request);
    json_auto_t *grants = tokens_document(profiles->database, token->id, err);
    struct page page;
    if (!grants || !request_page(request, &page, err))
        return NULL;
    json_auto_t *list = store_list_profiles(profiles->database, request_project(request),
                                            token->role == ROLE_ADMIN ? NULL : grants, page, err);
    size_t index;
    json_t *profile;
    json_array_foreach(json_object_get(list, "items"), index, profile)
        if (!add_users(profiles, profile, err))
            return NULL;
    return STEAL(list);
}

static void list_profiles(void *owner, struct request *request)
{
    struct error err;
    respond_outcome(request, visible_page(owner, request, &err), &err);
}

static void answer_profile(struct profiles *profiles, struct request *request, bool delete)
{
    const char *name = request_part(request, "name");
    struct error err;
    json_auto_t *profile =
        (delete ? profiles_delete : profiles_find)(profiles, request_token(request), name, &err);
    respond_outcome(request, profile && add_users(profiles, profile, &err) ? STEAL(profile) : NULL,
                    &err);
}

static void get_profile(void *owner, struct request *request)
{
    answer_profile(owner, request, false);
}

static void delete_profile(void *owner, struct request *request)
{
    answer_profile(owner, request, true);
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
