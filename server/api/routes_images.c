#include "server/api/routes_images.h"

#include "server/machine/recipe.h"
#include "server/session/sessions.h"

#include <strings.h>

static json_t *describe(const char *name)
{
    return json_pack("{ss sb so}", "name", name, "builtin", strcasecmp(name, RECIPE_DEFAULT) == 0,
                     "created_at", json_time(recipe_stamp(name) / 1000000));
}

static void list_images(struct server *server, struct request *request)
{
    json_auto_t *names = recipe_list();
    json_t *items = json_array();
    size_t index;
    const json_t *name;
    json_array_foreach(names, index, name)
        json_array_append_new(items, describe(json_string_value(name)));
    respond_json(request, 200, json_pack("{so sn}", "items", items, "next"));
}

static bool check_unused(struct sessions *sessions, const char *name, struct error *err)
{
    static const enum session_phase LIVE[] = {SESSION_QUEUED, SESSION_STARTING, SESSION_RESTORING,
                                              SESSION_RUNNING};

    for (size_t i = 0; i < ARRAY_SIZE(LIVE); i++)
        for (struct session *each = NULL; (each = sessions_next(sessions, each, LIVE[i]));)
            if (strcasecmp(json_get_string(each->record, "image", ""), name) == 0)
                return error_set(err, ERROR_CONFLICT, "the session %s uses the image \"%s\"",
                                 each->id, name);
    return true;
}

static bool remove_image(struct server *server, const struct token *token, const char *name,
                         struct error *err)
{
    if (!token->crosses_projects)
        return error_set(err, ERROR_FORBIDDEN,
                         "every project shares the images, so only the first admin token may "
                         "delete one");
    bool custom = strcasecmp(name, RECIPE_DEFAULT) != 0;
    return (!custom || check_unused(server->sessions, name, err)) && recipe_remove(name, err);
}

static void delete_image(struct server *server, struct request *request)
{
    struct error err;
    const char *name = request_part(request, "name");
    json_auto_t *image = describe(name);
    bool removed = remove_image(server, request_token(request), name, &err);
    respond_outcome(request, removed ? STEAL(image) : NULL, &err);
}

const struct route image_routes[] = {
    {"GET", "/v1/images", ROLES_DRIVE, list_images, BODY_NONE,
     "Lists the images that a session can ask for"},
    {"DELETE", "/v1/images/{name}", ROLE_ADMIN, delete_image, BODY_NONE,
     "Deletes an image that no live session uses; its snapshots still open"},
    {0},
};
