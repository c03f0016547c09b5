#include "server/daemon/fleet/events.h"

#include "common/text.h"
#include "common/timer.h"
#include "server/daemon/feed/feed.h"
#include "server/daemon/fleet/bounds.h"
#include "server/daemon/fleet/members.h"
#include "server/protocol/token.h"

#define HOLD_MS 20000 /* a call with nothing to tell is answered after this */
#define BATCH_MS 10
#define BATCH_BYTES MIB

struct recent_event {
    int64_t number;
    size_t size;
    json_t *item;
    TAILQ_ENTRY(recent_event) in_recent;
};

struct long_poll {
    struct fleet_events *events;
    struct request *request;
    int64_t after;
    bool due;
    struct timer timer;
    TAILQ_ENTRY(long_poll) in_events;
};

struct fleet_events {
    struct fleet *fleet;
    TAILQ_HEAD(recent_event_list, recent_event) recent; /* oldest first */
    size_t recent_size;
    int64_t position;
    TAILQ_HEAD(, long_poll) long_polls;

    bool following;
    json_t *follows; /* {NODE: {life, after, calling}} */
    json_t *missing; /* as the subscribers were last told */
};

struct poll {
    struct fleet_events *events;
    char *node;
    json_t *follow;
};

static void forget_oldest(struct fleet_events *events)
{
    AUTO_FREE struct recent_event *oldest = TAILQ_FIRST(&events->recent);
    TAILQ_REMOVE(&events->recent, oldest, in_recent);
    events->recent_size -= oldest->size;
    json_decref(oldest->item);
}

static void on_event(void *owner, struct ownership ownership, const json_t *event)
{
    struct fleet_events *events = owner;
    struct recent_event *recent = NEW(struct recent_event);
    recent->number = ++events->position;
    recent->item = json_pack("[{ss ss? ss?} O]", "id", ownership.session, "project",
                             ownership.project, "subject", ownership.subject, event);
    recent->size = json_written_size(recent->item);
    TAILQ_INSERT_TAIL(&events->recent, recent, in_recent);
    events->recent_size += recent->size;
    while (events->recent_size > FLEET_EVENT_BYTES)
        forget_oldest(events);

    struct long_poll *long_poll;
    TAILQ_FOREACH(long_poll, &events->long_polls, in_events)
        if (!long_poll->due) {
            long_poll->due = true;
            timer_start(&long_poll->timer, BATCH_MS);
        }
}

static json_t *batch_after(const struct fleet_events *events, int64_t after)
{
    struct recent_event *first = NULL, *recent;
    TAILQ_FOREACH_REVERSE(recent, &events->recent, recent_event_list, in_recent)
    {
        if (recent->number <= after)
            break;
        first = recent;
    }
    bool gap = (first ? first->number - 1 : events->position) > after;
    json_t *items = json_array();
    size_t size = 0;
    for (recent = first; recent && size < BATCH_BYTES; recent = TAILQ_NEXT(recent, in_recent)) {
        json_array_append(items, recent->item);
        size += recent->size;
    }
    return json_pack("{so sI sb ss}", "items", items, "position",
                     (json_int_t)(recent ? recent->number - 1 : events->position), "gap", gap,
                     "life", events->fleet->instance_id);
}

static void long_poll_answer(void *owner)
{
    AUTO_FREE struct long_poll *long_poll = owner;
    TAILQ_REMOVE(&long_poll->events->long_polls, long_poll, in_events);
    timer_free(&long_poll->timer);
    respond_json(long_poll->request, 200, batch_after(long_poll->events, long_poll->after));
}

void fleet_events_send(struct fleet_events *events, struct request *request, int64_t after)
{
    static const struct request_ops OPS = {.on_leave = long_poll_answer};
    struct long_poll *long_poll = NEW(struct long_poll);
    *long_poll = (struct long_poll){events, request, after, after != events->position};
    TAILQ_INSERT_TAIL(&events->long_polls, long_poll, in_events);
    timer_init(&long_poll->timer, events->fleet->parts.loop, long_poll_answer, long_poll);
    timer_start(&long_poll->timer, long_poll->due ? 0 : HOLD_MS);
    request_watch(request, &OPS, long_poll);
}

static json_t *notice(const char *type, const char *name, json_t *value)
{
    return json_pack("{ss sn s{so}}", "type", type, "session", "data", name, value);
}

static void announce(struct fleet_events *events, json_t *message)
{
    feed_deliver(events->fleet->parts.feed, (struct ownership){0}, message);
    json_decref(message);
}

static void on_polled(void *owner, json_t *answer, const struct error *err)
{
    AUTO_FREE struct poll *poll = owner;
    AUTO_FREE char *node = poll->node;
    json_auto_t *follow = poll->follow;
    struct fleet_events *events = poll->events;
    json_object_del(follow, "calling");
    /* After a failure the next heartbeat retries. A restarted node is learned of from the
     * replica. */
    if (follow != json_object_get(events->follows, node) ||
        !json_equal(json_object_get(answer, "life"), json_object_get(follow, "life")))
        return;
    if (json_get_boolean(answer, "gap", false))
        announce(events, notice("fleet.gap", "node", json_string(node)));
    json_t *item;
    size_t i;
    json_array_foreach(json_object_get(answer, "items"), i, item)
        feed_deliver(events->fleet->parts.feed, ownership_of(json_array_get(item, 0), "id"),
                     json_array_get(item, 1));
    json_object_set(follow, "after", json_object_get(answer, "position"));
    fleet_events_review(events);
}

/* For the first subscriber, start at the position of the last heartbeat, so that no event after it
 * subscribed is lost. */
static json_t *follow_of(struct fleet_events *events, const char *name, const json_t *node)
{
    json_t *follow = json_object_get(events->follows, name),
           *instance_id = json_object_get(node, "life");
    if (follow && json_equal(json_object_get(follow, "life"), instance_id))
        return follow;
    if (follow)
        announce(events, notice("fleet.gap", "node", json_string(name)));
    json_int_t after =
        events->following ? 0 : json_get_integer(json_object_get(node, "status"), "position", 0);
    follow = json_pack("{sO sI}", "life", instance_id, "after", after);
    json_object_set_new(events->follows, name, follow);
    return follow;
}

static void follow_nodes(struct fleet_events *events)
{
    struct members *members = events->fleet->members;
    const char *name;
    json_t *node;
    json_object_foreach(members_all(members), name, node) {
        if (text_equal(name, events->fleet->name))
            continue;
        json_t *follow = follow_of(events, name, node);
        if (json_object_get(follow, "calling") || members_is_missing(members, name))
            continue;
        json_object_set_new(follow, "calling", json_true());
        struct poll *poll = NEW(struct poll);
        *poll = (struct poll){events, xstrdup(name), json_incref(follow)};
        members_call(
            members, name,
            json_pack("{ss sO}", "op", "events", "after", json_object_get(follow, "after")),
            HOLD_MS + FLEET_CALL_MS, on_polled, poll);
    }
}

void fleet_events_review(struct fleet_events *events)
{
    struct fleet *fleet = events->fleet;
    json_auto_t *missing = members_missing(fleet->members);
    if (!json_equal(missing, events->missing)) {
        json_array_clear(events->missing);
        json_array_extend(events->missing, missing);
        announce(events, notice("fleet.nodes", "missing_nodes", json_incref(missing)));
    }
    bool wanted = !fleet->closed && feed_has_subscribers(fleet->parts.feed);
    if (wanted)
        follow_nodes(events);
    else
        json_object_clear(events->follows);
    events->following = wanted;
}

static json_t *on_subscriber(void *owner)
{
    struct fleet_events *events = owner;
    follow_nodes(events);
    events->following = true;
    return json_array_size(events->missing)
               ? notice("fleet.nodes", "missing_nodes", json_incref(events->missing))
               : NULL;
}

struct fleet_events *fleet_events_new(struct fleet *fleet)
{
    static const struct feed_tap TAP = {on_event, on_subscriber};
    struct fleet_events *events = NEW(struct fleet_events);
    *events = (struct fleet_events){fleet, .follows = json_object(), .missing = json_array()};
    TAILQ_INIT(&events->recent);
    TAILQ_INIT(&events->long_polls);
    feed_set_tap(fleet->parts.feed, &TAP, events);
    return events;
}

void fleet_events_close(struct fleet_events *events)
{
    feed_set_tap(events->fleet->parts.feed, NULL, NULL);
    json_object_clear(events->follows);
    struct long_poll *long_poll;
    TAILQ_FOREACH_SAFE(long_poll, &events->long_polls, in_events)
        long_poll_answer(long_poll);
}

void fleet_events_free(struct fleet_events *events)
{
    while (!TAILQ_EMPTY(&events->recent))
        forget_oldest(events);
    json_decref(events->follows);
    json_decref(events->missing);
    free(events);
}

json_int_t fleet_events_position(const struct fleet_events *events)
{
    return events->position;
}
