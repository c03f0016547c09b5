#include "server/daemon/fleet/members.h"

#include "common/clock.h"
#include "common/crypto.h"
#include "common/log.h"
#include "common/text.h"
#include "common/timer.h"
#include "server/daemon/fleet/bounds.h"
#include "server/daemon/fleet/events.h"
#include "server/daemon/fleet/http_client.h"
#include "server/daemon/fleet/merge.h"
#include "server/daemon/fleet/shared.h"
#include "server/daemon/fleet/variables.h"

struct members {
    struct fleet *fleet;
    json_t *nodes;
    bool announcing, joined; /* this node's record has been sent; it has been read back */
    struct timer heartbeat;
};

struct call {
    struct fleet *fleet;
    char *name;
    char nonce[27];
    member_done *done;
    void *owner;
};

struct probe {
    struct members *members;
    char *name;
    json_t *node; /* which `members` may have replaced since */
    int64_t sent_ms;
};

static void on_answer(void *owner, const struct http_answer *http)
{
    AUTO_FREE struct call *call = owner;
    AUTO_FREE char *name = call->name;
    json_auto_t *answer =
        envelope_open(&call->fleet->key, call->nonce, json_object_get(http->body, "sealed"));
    const char *problem =
        json_get_string(json_object_get(http->body, "error"), "message",
                        http->status ? "what answers at its address is not it" : http->problem);
    struct error err;
    error_set(&err, ERROR_UNAVAILABLE, "node %s is missing: %.300s", name, problem);
    call->done(call->owner, answer, answer ? NULL : &err);
}

static struct http_call *call_send(struct members *members, const char *name, json_t *message,
                                   long timeout_ms, member_done *done, void *owner)
{
    struct fleet *fleet = members->fleet;
    struct call *call = NEW(struct call);
    *call = (struct call){fleet, xstrdup(name), .done = done, .owner = owner};
    crypto_random_name(call->nonce, sizeof(call->nonce));
    const json_t *node = json_object_get(members->nodes, name);
    json_auto_t *whole = json_pack("{ss sI ss}", "nonce", call->nonce, "time_ms", clock_wall_ms(),
                                   "life", json_get_string(node, "life", ""));
    json_object_update_new(whole, message);

    AUTO_FREE char *label = xasprintf("call/%s", name);
    AUTO_FREE char *url = xasprintf("%s" MEMBERS_ROUTE, json_get_string(node, "address", ""));
    json_auto_t *body =
        json_pack("{so}", "sealed", envelope_seal(&fleet->key, label, whole, ENVELOPE_PLAIN));
    return http_client_send(
        fleet->http,
        &(struct http_client_request){"POST", url, .body = body, .timeout_ms = timeout_ms},
        on_answer, call);
}

struct http_call *members_call(struct members *members, const char *name, json_t *message,
                               long timeout_ms, member_done *done, void *owner)
{
    struct http_call *call = call_send(members, name, message, timeout_ms, done, owner);
    if (members_is_missing(members, name))
        http_client_cancel(call, "it has stopped answering");
    return call;
}

static void on_probed(void *owner, json_t *status, const struct error *err)
{
    AUTO_FREE struct probe *probe = owner;
    AUTO_FREE char *name = probe->name;
    json_auto_t *node = probe->node;
    struct fleet *fleet = probe->members->fleet;
    if (fleet->closed || node != json_object_get(probe->members->nodes, name))
        return;
    bool was_missing = json_get_boolean(node, "missing", false);
    json_object_del(node, "probing");
    json_object_set_new(node, "missing", json_boolean(err));
    if (status)
        json_object_update_new(
            node, json_pack("{sO sI}", "status", status, "agreed_ms", (json_int_t)probe->sent_ms));
    if (err && !was_missing)
        log_warning("fleet: %s", err->message);
    else if (!err && was_missing)
        log_info("fleet: node %s is back", name);
    fleet_events_review(fleet->events);
}

static void probe_node(struct members *members, const char *name, json_t *node)
{
    if (json_object_get(node, "probing"))
        return;
    json_object_set_new(node, "probing", json_true());
    struct probe *probe = NEW(struct probe);
    *probe = (struct probe){members, xstrdup(name), json_incref(node), clock_wall_ms()};
    call_send(members, name, json_pack("{ss}", "op", "status"), FLEET_CALL_MS, on_probed, probe);
}

static void on_heartbeat(void *owner)
{
    struct members *members = owner;
    const char *name;
    json_t *node;
    json_object_foreach(members->nodes, name, node)
        probe_node(members, name, node);
    timer_start(&members->heartbeat, FLEET_HEARTBEAT_MS);
}

struct members *members_new(struct fleet *fleet)
{
    struct members *members = NEW(struct members);
    *members = (struct members){fleet, json_object()};
    timer_init(&members->heartbeat, fleet->parts.loop, on_heartbeat, members);
    timer_start(&members->heartbeat, FLEET_HEARTBEAT_MS);
    return members;
}

void members_close(struct members *members)
{
    timer_free(&members->heartbeat);
}

void members_free(struct members *members)
{
    json_decref(members->nodes);
    free(members);
}

void members_update(struct members *members, json_t *nodes)
{
    json_auto_t *old = members->nodes;
    members->nodes = json_object();
    const char *name;
    json_t *document;
    json_object_foreach(nodes, name, document) {
        json_t *known = json_object_get(old, name);
        bool same = json_equal(json_object_get(known, "life"), json_object_get(document, "life"));
        json_t *node = same ? json_incref(known) : json_copy(document);
        json_object_set_new(members->nodes, name, node);
        if (!same)
            probe_node(members, name, node);
    }
    fleet_events_review(members->fleet->events);
}

bool members_know_this_node(const struct members *members)
{
    const struct fleet *fleet = members->fleet;
    return text_equal(json_get_string(json_object_get(members->nodes, fleet->name), "life", NULL),
                      fleet->instance_id);
}

static void on_announced(void *owner, const struct variable_answer *answer)
{
    struct members *members = owner;
    members->announcing = !answer->err;
    if (answer->err && !members->fleet->closed)
        log_warning("fleet: this node could not join: %s", answer->err->message);
}

void members_announce(struct members *members)
{
    struct fleet *fleet = members->fleet;
    bool listed = members_has(members, fleet->name);
    /* If another process has written a record under this name, leave it: the last writer wins. */
    if (listed && members->announcing)
        members->joined = true;
    if (!listed && members->joined)
        members->joined = members->announcing = false;
    if (members->announcing || (!listed && json_object_size(members->nodes) >= FLEET_NODES))
        return;
    AUTO_FREE char *variable = record_variable("node", "", fleet->name);
    json_auto_t *record = json_pack(
        "{ss ss ss s{sO ss}}", "kind", "node", "project", "", "name", fleet->name, "document",
        "address", json_object_get(fleet->settings, "address"), "life", fleet->instance_id);
    members->announcing = true;
    variable_put(fleet, variable, record, VARIABLE_ANY_INDEX, on_announced, members);
}

json_t *members_all(const struct members *members)
{
    return members->nodes;
}

bool members_has(const struct members *members, const char *name)
{
    return json_object_get(members->nodes, name);
}

const char *members_node_of(const struct members *members, const char *id)
{
    AUTO_FREE char *name = xstrndup(id, strcspn(id, "-"));
    return id[strlen(name)] ? json_object_iter_key(json_object_iter_at(members->nodes, name))
                            : NULL;
}

bool members_is_missing(const struct members *members, const char *name)
{
    return json_get_boolean(json_object_get(members->nodes, name), "missing", false);
}

json_t *members_missing(const struct members *members)
{
    json_t *names = json_array(), *node;
    const char *name;
    json_object_foreach(members->nodes, name, node)
        if (members_is_missing(members, name))
            merge_name(names, name);
    return names;
}

bool members_lead(const struct members *members)
{
    const char *name;
    json_t *node;
    json_object_foreach(members->nodes, name, node)
        if (strcmp(name, members->fleet->name) < 0 && !members_is_missing(members, name) &&
            json_get_boolean(json_object_get(node, "status"), "ready", true))
            return false;
    return true;
}

static size_t count_agreeing(const struct members *members, int64_t time_ms)
{
    size_t count = 0;
    const char *name;
    json_t *node;
    json_object_foreach(members->nodes, name, node)
        count += json_get_integer(node, "agreed_ms", 0) >= time_ms;
    return count;
}

/* A node refuses a call whose time is far from its own, so each answer vouches for a time. */
int64_t members_agreed_ms(const struct members *members)
{
    int64_t latest_ms = 0;
    const char *name;
    json_t *node;
    json_object_foreach(members->nodes, name, node) {
        int64_t time_ms = json_get_integer(node, "agreed_ms", 0);
        if (time_ms > latest_ms &&
            2 * count_agreeing(members, time_ms) > json_object_size(members->nodes))
            latest_ms = time_ms;
    }
    return MIN(latest_ms, clock_wall_ms());
}
