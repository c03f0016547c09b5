/* Listing and deleting named images. */
#include "server/daemon/http/route.h"
#include "server/daemon/images/images.h"
#include "server/daemon/store/database.h"
#include "server/daemon/store/tables.h"
#include "server/machine/image/recipe.h"
#include "server/protocol/token.h"

#include <strings.h>

static json_t *describe(const char *name)
{
    return json_pack("{ss sb so}", "name", name, "builtin", strcasecmp(name, RECIPE_DEFAULT) == 0,
                     "created_at", json_time(recipe_stamp(name) / 1000000));
}

static void list_images(void *owner, struct request *request)
{
    json_auto_t *names = recipe_list();
    json_t *items = json_array();
    size_t index;
    const json_t *name;
    json_array_foreach(names, index, name)
        json_array_append_new(items, describe(json_string_value(name)));
    respond_json(request, 200, json_pack("{so sn}", "items", items, "next"));
}

static bool check_unused(struct database *database, const char *name, struct error *err)
{
    json_auto_t *live = store_live_sessions(database, false, err);
    size_t index;
    json_t *record;
    json_array_foreach(live, index, record)
        if (strcasecmp(json_get_string(record, "image", ""), name) == 0)
            return error_set(err, ERROR_CONFLICT, "the session %s uses the image \"%s\"",
                             json_get_string(record, "id", ""), name);
    return live;
}

static bool remove_image(struct database *database, const struct token *token, const char *name,
                         struct error *err)
{
    if (!token->crosses_projects)
        return error_set(err, ERROR_FORBIDDEN,
                         "every project shares the images, so only the first admin token may "
                         "delete one");
    bool custom = strcasecmp(name, RECIPE_DEFAULT) != 0;
    return (!custom || check_unused(database, name, err)) && recipe_remove(name, err);
}

static void delete_image(void *owner, struct request *request)
{
    struct error err;
    const char *name = request_part(request, "name");
    json_auto_t *image = describe(name);
    bool removed = remove_image(owner, request_token(request), name, &err);
    respond_outcome(request, removed ? STEAL(image) : NULL, &err);
}

const struct route image_routes[] = {
    {"GET", "/v1/images", ROLES_DRIVE, list_images, BODY_NONE,
     "Lists the images that a session can ask for"},
    {"DELETE", "/v1/images/{name}", ROLE_ADMIN, delete_image, BODY_NONE,
     "Deletes an image that no live session uses; its snapshots still open"},
    {0},
};
