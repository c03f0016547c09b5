/* What an admin and the other nodes ask of a node. */
#include "server/daemon/fleet/callers.h"
#include "server/daemon/fleet/members.h"
#include "server/daemon/fleet/merge.h"
#include "server/daemon/http/handlers.h"
#include "server/daemon/http/route.h"
#include "server/protocol/jobs.h"
#include "server/protocol/token.h"

/* NULL once the request has been answered with the reason. */
static struct fleet *fleet_of(struct fleet *fleet, struct request *request)
{
    if (!fleet)
        respond_error(request, ERROR(ERROR_UNSUPPORTED, "this server was started without --fleet"));
    return fleet;
}

static json_t *describe_node(const char *name, const json_t *node)
{
    bool missing = json_get_boolean(node, "missing", false);
    const json_t *status = missing ? NULL : json_object_get(node, "status");
    const char *state = missing                                    ? "missing"
                        : json_get_boolean(status, "ready", false) ? "ready"
                                                                   : "unready";
    return json_pack("{ss ss sO sb sO? sO?}", "name", name, "state", state, "address",
                     json_object_get(node, "address"), "room",
                     json_get_boolean(status, "room", false), "sessions",
                     json_object_get(status, "sessions"), "version",
                     json_object_get(status, "version"));
}

static void list_nodes(void *owner, struct request *request)
{
    struct fleet *fleet = fleet_of(owner, request);
    if (!fleet)
        return;
    json_auto_t *names = json_array();
    json_t *nodes = members_all(fleet->members), *items = json_array(), *each;
    const char *name;
    size_t i;
    json_object_foreach(nodes, name, each)
        merge_name(names, name);
    json_array_foreach(names, i, each) {
        name = json_string_value(each);
        json_array_append_new(items, describe_node(name, json_object_get(nodes, name)));
    }
    respond_json(request, 200, json_pack("{so sn}", "items", items, "next"));
}

static void retire_node(void *owner, struct request *request)
{
    struct fleet *fleet = fleet_of(owner, request);
    if (!fleet)
        return;
    const char *name = request_part(request, "name");
    if (!request_token(request)->crosses_projects) {
        respond_error(request, ERROR(ERROR_FORBIDDEN, "this affects every project, so it needs the "
                                                      "first admin token"));
    } else if (!members_has(fleet->members, name)) {
        respond_error(request, ERROR(ERROR_NOT_FOUND, "there is no node named \"%.64s\"", name));
    } else if (!members_is_missing(fleet->members, name)) {
        respond_error(request, ERROR(ERROR_WRONG_STATE, "node %s still runs; stop it first", name));
    } else {
        struct waiter *waiter = route_waiter(request, 200);
        fleet_share(fleet, json_pack("{ss ss}", "kind", "node", "name", name), json_object(),
                    waiter->on_outcome, waiter->owner);
    }
}

static void take_call(void *owner, struct request *request)
{
    struct fleet *fleet = fleet_of(owner, request);
    if (fleet)
        callers_take(fleet->callers, request);
}

const struct route fleet_routes[] = {
    {"GET", "/v1/nodes", ROLE_ADMIN, list_nodes, BODY_NONE, "Lists a fleet's nodes"},
    {"DELETE", "/v1/nodes/{name}", ROLE_ADMIN, retire_node, BODY_NONE,
     "Retires a missing node, so that the fleet no longer waits for it"},
    {"POST", MEMBERS_ROUTE, ROLES_PUBLIC, take_call, BODY_JSON},
    {0},
};
