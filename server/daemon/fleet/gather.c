#include "server/daemon/fleet/gather.h"

#include "common/text.h"
#include "server/daemon/fleet/bounds.h"
#include "server/daemon/fleet/forward.h"
#include "server/daemon/fleet/members.h"
#include "server/daemon/fleet/merge.h"

struct gather {
    struct fleet *fleet;
    struct request *request;
    const char *time_field;
    size_t limit, waiting;
    bool trimmed;
    json_t *positions, *pages, *missing;
    json_t *refusal; /* a node's answer that blames the request */
};

struct part {
    struct gather *gather;
    char *node;
};

static void on_part(void *owner, json_t *answer, const struct error *err);

static void gather_ask(struct gather *gather, const char *node, size_t limit)
{
    json_t *message = forward_message(gather->request);
    json_t *queries = json_copy(request_queries(gather->request));
    const char *cursor = json_get_string(gather->positions, node, "");
    json_object_del(queries, "cursor");
    if (*cursor)
        json_object_set_new(queries, "cursor", json_pack("[s]", cursor));
    json_object_set_new(queries, "limit", json_pack("[o]", json_sprintf("%zu", limit)));
    json_object_update_new(message, json_pack("{so sb}", "queries", queries, "addressed", true));

    struct part *part = NEW(struct part);
    *part = (struct part){gather, xstrdup(node)};
    gather->waiting++;
    members_call(gather->fleet->members, node, message, FLEET_CALL_MS, on_part, part);
}

static void gather_trim(struct gather *gather)
{
    json_auto_t *shares = merge_shares(gather->pages, gather->time_field, gather->limit);
    const char *node;
    json_t *page;
    void *next;
    json_object_foreach_safe(gather->pages, next, node, page) {
        size_t share = (size_t)json_get_integer(shares, node, 0);
        if (share == json_array_size(json_object_get(page, "items")))
            continue;
        if (share)
            gather_ask(gather, node, share);
        json_object_del(gather->pages, node);
    }
}

/* A node lists the replays that it fetched from the archive too. Such a copy is dropped unless the
 * replay's own node is missing. */
static void drop_copies(struct gather *gather, const char *node, json_t *items)
{
    const struct members *members = gather->fleet->members;
    for (size_t i = json_array_size(items); i-- > 0;) {
        const char *home =
            members_node_of(members, json_get_string(json_array_get(items, i), "id", ""));
        if (home && !text_equal(home, node) && !members_is_missing(members, home) &&
            !json_array_has_string(gather->missing, home))
            json_array_remove(items, i);
    }
}

static json_t *gather_page(struct gather *gather)
{
    const char *node;
    json_t *each;
    json_object_foreach(gather->pages, node, each) {
        drop_copies(gather, node, json_object_get(each, "items"));
        if (json_get_string(each, "next", NULL))
            json_object_set(gather->positions, node, json_object_get(each, "next"));
        else
            json_object_del(gather->positions, node);
    }
    /* A missing node keeps its place, but the list ends when only missing ones are left. */
    bool more = json_object_size(gather->positions) > json_array_size(gather->missing);
    return json_pack("{so so sO}", "items",
                     merge_items(gather->pages, gather->time_field ? gather->time_field : ""),
                     "next", more ? merge_cursor_write(gather->positions) : json_null(),
                     "missing_nodes", gather->missing);
}

static void gather_proceed(struct gather *gather)
{
    if (gather->waiting == 0 && gather->time_field && !gather->trimmed && !gather->refusal) {
        gather->trimmed = true;
        gather_trim(gather);
    }
    if (gather->waiting)
        return;
    if (gather->refusal)
        forward_answer(gather->request, gather->refusal);
    else
        respond_json(gather->request, 200, gather_page(gather));
    gather->fleet->lists--;
    json_decref(gather->positions);
    json_decref(gather->pages);
    json_decref(gather->missing);
    json_decref(gather->refusal);
    free(gather);
}

static void on_part(void *owner, json_t *answer, const struct error *err)
{
    AUTO_FREE struct part *part = owner;
    AUTO_FREE char *node = part->node;
    struct gather *gather = part->gather;
    int64_t status = json_get_integer(answer, "status", 0);
    if (status == 200)
        json_object_set(gather->pages, node, json_object_get(answer, "body"));
    else if (status != 400 && status != 403)
        merge_name(gather->missing, node);
    else if (!gather->refusal)
        gather->refusal = json_incref(answer);
    gather->waiting--;
    gather_proceed(gather);
}

static json_t *read_positions(struct fleet *fleet, struct request *request, const char *only,
                              struct error *err)
{
    const char *cursor = request_query(request, "cursor"), *name;
    json_auto_t *given = cursor ? merge_cursor_read(cursor, err) : NULL;
    if (cursor && !given)
        return NULL;
    json_t *positions = json_object(), *node;
    json_object_foreach(members_all(fleet->members), name, node) {
        const char *position = given ? json_get_string(given, name, NULL) : "";
        if (position && (!only || text_equal(name, only)))
            json_object_set_new(positions, name, json_string(position));
    }
    return positions;
}

void gather_list(struct fleet *fleet, struct request *request, const char *time_field,
                 const char *only)
{
    struct error err;
    size_t limit;
    json_t *positions = NULL;
    if (fleet->lists >= FLEET_LISTS)
        error_set(&err, ERROR_RATE_LIMITED, "node %s is gathering %d lists already", fleet->name,
                  FLEET_LISTS);
    else if (request_list_limit(request, &limit, &err))
        positions = read_positions(fleet, request, only, &err);
    if (!positions) {
        respond_error(request, &err);
        return;
    }
    struct gather *gather = NEW(struct gather);
    *gather = (struct gather){fleet,         request,     time_field, limit, .positions = positions,
                              json_object(), json_array()};
    fleet->lists++;
    const char *node;
    json_t *position;
    json_object_foreach(positions, node, position)
        gather_ask(gather, node, limit);
    gather_proceed(gather);
}
