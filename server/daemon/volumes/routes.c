/* Creating, listing and deleting volumes. Nothing reads one back but a session. */
#include "common/limits.h"
#include "server/daemon/config/config.h"
#include "server/daemon/store/tables.h"
#include "server/daemon/volumes/volumes.h"
#include "server/protocol/fields.h"

#define QUOTA_FIELD(about, required)                                           \
    {                                                                          \
        "quota_bytes", FIELD_INTEGER, about, required, MIB, LIMIT_VOLUME_MOST, \
            .limit = "volume_bytes"                                            \
    }

static const struct field CREATE_FIELDS[] = {
    {"name", FIELD_TEXT, "Of a-z, 0-9, - and _", true, 1, NAME_SIZE - 1},
    QUOTA_FIELD("How much it may hold; by default the limit `volume_bytes`", false),
    {0},
};

static const struct field QUOTA_FIELDS[] = {QUOTA_FIELD("How much it may hold", true), {0}};

static bool add_use(struct volumes *volumes, json_t *volume, struct error *err)
{
    if (volumes->config->node)
        json_object_set_new(volume, "node", json_string(volumes->config->node));
    json_t *users = store_volume_users(volumes->database, json_get_string(volume, "project", ""),
                                       json_get_string(volume, "name", ""), err);
    return json_object_set_new(volume, "sessions", users) == 0;
}

static json_t *visible_page(struct volumes *volumes, struct request *request, struct error *err)
{
    struct page page;
    if (!request_page(request, &page, err))
        return NULL;
    json_auto_t *list = volumes_list(volumes, request_token(request), page, err);
    size_t index;
    json_t *volume;
    json_array_foreach(json_object_get(list, "items"), index, volume)
        if (!add_use(volumes, volume, err))
            return NULL;
    return STEAL(list);
}

static void list_volumes(void *owner, struct request *request)
{
    struct error err;
    respond_outcome(request, visible_page(owner, request, &err), &err);
}

/* Steals `found`. */
static void answer(struct volumes *volumes, struct request *request, int status, json_t *found,
                   struct error *err)
{
    json_auto_t *volume = found;
    if (volume && add_use(volumes, volume, err))
        respond_json(request, status, STEAL(volume));
    else
        respond_error(request, err);
}

static void create_volume(void *owner, struct request *request)
{
    const json_t *body = request_body(request);
    struct error err;
    json_t *volume =
        volumes_create(owner, request_token(request), json_get_string(body, "name", ""),
                       json_get_integer(body, "quota_bytes", 0), &err);
    answer(owner, request, 201, volume, &err);
}

static void get_volume(void *owner, struct request *request)
{
    struct error err;
    json_t *volume =
        volumes_find(owner, request_token(request), request_part(request, "name"), &err);
    answer(owner, request, 200, volume, &err);
}

static void set_quota(void *owner, struct request *request)
{
    struct error err;
    json_t *volume =
        volumes_set_quota(owner, request_token(request), request_part(request, "name"),
                          json_get_integer(request_body(request), "quota_bytes", 0), &err);
    answer(owner, request, 200, volume, &err);
}

static void delete_volume(void *owner, struct request *request)
{
    struct error err;
    json_t *volume =
        volumes_delete(owner, request_token(request), request_part(request, "name"), &err);
    answer(owner, request, 200, volume, &err);
}

const struct route volume_routes[] = {
    {"POST", "/v1/volumes", ROLES_DRIVE, create_volume, BODY_JSON,
     "Makes an empty volume: a folder that outlasts sessions", CREATE_FIELDS},
    {"GET", "/v1/volumes", ROLES_DRIVE, list_volumes, BODY_NONE,
     "Lists the volumes that the token may use, newest first"},
    {"GET", "/v1/volumes/{name}", ROLES_DRIVE, get_volume, BODY_NONE,
     "Describes a volume, and lists the sessions that use it"},
    {"PUT", "/v1/volumes/{name}", ROLES_DRIVE, set_quota, BODY_JSON, "Changes a volume's quota",
     QUOTA_FIELDS},
    {"DELETE", "/v1/volumes/{name}", ROLES_DRIVE, delete_volume, BODY_NONE,
     "Deletes a volume that no session uses, with its files"},
    {0},
};
