#include "server/fleet/tidings.h"

#include "common/list.h"
#include "common/text.h"
#include "common/timer.h"
#include "server/api/feed.h"
#include "server/fleet/members.h"

#define HOLD_MS 20000 /* a call with nothing to tell is answered after this */
#define BATCH_MS 10
#define BATCH_BYTES MIB

struct tiding {
    int64_t number;
    size_t size;
    json_t *item;
    TAILQ_ENTRY(tiding) in_recent;
};

struct asker {
    struct tidings *tidings;
    struct request *request;
    int64_t after;
    bool due;
    struct timer timer;
    TAILQ_ENTRY(asker) in_tidings;
};

struct tidings {
    struct fleet *fleet;
    TAILQ_HEAD(tiding_list, tiding) recent; /* oldest first */
    size_t recent_size;
    int64_t position;
    TAILQ_HEAD(, asker) askers;

    bool following;
    json_t *follows; /* {NODE: {life, after, calling}} */
    json_t *missing; /* as the subscribers were last told */
};

struct poll {
    struct tidings *tidings;
    char *node;
    json_t *follow;
};

static void forget_oldest(struct tidings *tidings)
{
    AUTO_FREE struct tiding *oldest = TAILQ_FIRST(&tidings->recent);
    TAILQ_REMOVE(&tidings->recent, oldest, in_recent);
    tidings->recent_size -= oldest->size;
    json_decref(oldest->item);
}

static void on_event(void *owner, const json_t *session, const json_t *event)
{
    struct tidings *tidings = owner;
    struct tiding *tiding = NEW(struct tiding);
    tiding->number = ++tidings->position;
    tiding->item = json_pack("[{sO sO sO} O]", "id", json_object_get(session, "id"), "project",
                             json_object_get(session, "project"), "subject",
                             json_object_get(session, "subject"), event);
    tiding->size = json_written_size(tiding->item);
    TAILQ_INSERT_TAIL(&tidings->recent, tiding, in_recent);
    tidings->recent_size += tiding->size;
    while (tidings->recent_size > FLEET_EVENT_BYTES)
        forget_oldest(tidings);

    struct asker *asker;
    TAILQ_FOREACH(asker, &tidings->askers, in_tidings)
        if (!asker->due) {
            asker->due = true;
            timer_start(&asker->timer, BATCH_MS);
        }
}

static json_t *batch_after(const struct tidings *tidings, int64_t after)
{
    struct tiding *first = NULL, *tiding;
    TAILQ_FOREACH_REVERSE(tiding, &tidings->recent, tiding_list, in_recent)
    {
        if (tiding->number <= after)
            break;
        first = tiding;
    }
    bool gap = (first ? first->number - 1 : tidings->position) > after;
    json_t *items = json_array();
    size_t size = 0;
    for (tiding = first; tiding && size < BATCH_BYTES; tiding = TAILQ_NEXT(tiding, in_recent)) {
        json_array_append(items, tiding->item);
        size += tiding->size;
    }
    return json_pack("{so sI sb ss}", "items", items, "position",
                     (json_int_t)(tiding ? tiding->number - 1 : tidings->position), "gap", gap,
                     "life", tidings->fleet->life);
}

static void asker_answer(void *owner)
{
    AUTO_FREE struct asker *asker = owner;
    TAILQ_REMOVE(&asker->tidings->askers, asker, in_tidings);
    timer_free(&asker->timer);
    respond_json(asker->request, 200, batch_after(asker->tidings, asker->after));
}

void tidings_tell(struct tidings *tidings, struct request *request, int64_t after)
{
    static const struct request_ops OPS = {.on_leave = asker_answer};
    struct asker *asker = NEW(struct asker);
    *asker = (struct asker){tidings, request, after, after != tidings->position};
    TAILQ_INSERT_TAIL(&tidings->askers, asker, in_tidings);
    timer_init(&asker->timer, tidings->fleet->server->loop, asker_answer, asker);
    timer_start(&asker->timer, asker->due ? 0 : HOLD_MS);
    request_watch(request, &OPS, asker);
}

static json_t *notice(const char *type, const char *name, json_t *value)
{
    return json_pack("{ss sn s{so}}", "type", type, "session", "data", name, value);
}

static void announce(struct tidings *tidings, json_t *message)
{
    feed_deliver(tidings->fleet->server->feed, NULL, message);
    json_decref(message);
}

static void on_polled(void *owner, json_t *answer, const struct error *err)
{
    AUTO_FREE struct poll *poll = owner;
    AUTO_FREE char *node = poll->node;
    json_auto_t *follow = poll->follow;
    struct tidings *tidings = poll->tidings;
    json_object_del(follow, "calling");
    /* The next beat tries again, and the ledger tells of a node's new life. */
    if (follow != json_object_get(tidings->follows, node) ||
        !json_equal(json_object_get(answer, "life"), json_object_get(follow, "life")))
        return;
    if (json_get_boolean(answer, "gap", false))
        announce(tidings, notice("fleet.gap", "node", json_string(node)));
    json_t *item;
    size_t i;
    json_array_foreach(json_object_get(answer, "items"), i, item)
        feed_deliver(tidings->fleet->server->feed, json_array_get(item, 0),
                     json_array_get(item, 1));
    json_object_set(follow, "after", json_object_get(answer, "position"));
    tidings_review(tidings);
}

/* The first subscriber starts from the last beat, so that nothing after its arrival is lost. */
static json_t *follow_of(struct tidings *tidings, const char *name, const json_t *node)
{
    json_t *follow = json_object_get(tidings->follows, name), *life = json_object_get(node, "life");
    if (follow && json_equal(json_object_get(follow, "life"), life))
        return follow;
    if (follow)
        announce(tidings, notice("fleet.gap", "node", json_string(name)));
    json_int_t after =
        tidings->following ? 0 : json_get_integer(json_object_get(node, "status"), "position", 0);
    follow = json_pack("{sO sI}", "life", life, "after", after);
    json_object_set_new(tidings->follows, name, follow);
    return follow;
}

static void follow_nodes(struct tidings *tidings)
{
    struct members *members = tidings->fleet->members;
    const char *name;
    json_t *node;
    json_object_foreach(members_all(members), name, node) {
        if (text_equal(name, tidings->fleet->name))
            continue;
        json_t *follow = follow_of(tidings, name, node);
        if (json_object_get(follow, "calling") || members_is_missing(members, name))
            continue;
        json_object_set_new(follow, "calling", json_true());
        struct poll *poll = NEW(struct poll);
        *poll = (struct poll){tidings, xstrdup(name), json_incref(follow)};
        members_call(
            members, name,
            json_pack("{ss sO}", "op", "events", "after", json_object_get(follow, "after")),
            HOLD_MS + FLEET_CALL_MS, on_polled, poll);
    }
}

void tidings_review(struct tidings *tidings)
{
    struct fleet *fleet = tidings->fleet;
    json_auto_t *missing = members_missing(fleet->members);
    if (!json_equal(missing, tidings->missing)) {
        json_array_clear(tidings->missing);
        json_array_extend(tidings->missing, missing);
        announce(tidings, notice("fleet.nodes", "missing_nodes", json_incref(missing)));
    }
    bool wanted = !fleet->closed && feed_has_subscribers(fleet->server->feed);
    if (wanted)
        follow_nodes(tidings);
    else
        json_object_clear(tidings->follows);
    tidings->following = wanted;
}

static json_t *on_subscriber(void *owner)
{
    struct tidings *tidings = owner;
    follow_nodes(tidings);
    tidings->following = true;
    return json_array_size(tidings->missing)
               ? notice("fleet.nodes", "missing_nodes", json_incref(tidings->missing))
               : NULL;
}

struct tidings *tidings_new(struct fleet *fleet)
{
    static const struct feed_tap TAP = {on_event, on_subscriber};
    struct tidings *tidings = NEW(struct tidings);
    *tidings = (struct tidings){fleet, .follows = json_object(), .missing = json_array()};
    TAILQ_INIT(&tidings->recent);
    TAILQ_INIT(&tidings->askers);
    feed_set_tap(fleet->server->feed, &TAP, tidings);
    return tidings;
}

void tidings_close(struct tidings *tidings)
{
    feed_set_tap(tidings->fleet->server->feed, NULL, NULL);
    json_object_clear(tidings->follows);
    struct asker *asker;
    TAILQ_FOREACH_SAFE(asker, &tidings->askers, in_tidings)
        asker_answer(asker);
}

void tidings_free(struct tidings *tidings)
{
    while (!TAILQ_EMPTY(&tidings->recent))
        forget_oldest(tidings);
    json_decref(tidings->follows);
    json_decref(tidings->missing);
    free(tidings);
}

json_int_t tidings_position(const struct tidings *tidings)
{
    return tidings->position;
}
