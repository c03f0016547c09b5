#include "server/daemon/feed/feed.h"

#include "common/limits.h"
#include "server/daemon/http/socket.h"
#include "server/protocol/visibility.h"

struct subscriber {
    struct feed *feed;
    struct socket *socket;
    TAILQ_ENTRY(subscriber) in_feed;
};

struct feed {
    struct webhook *webhook;
    struct metrics *metrics;
    TAILQ_HEAD(, subscriber) subscribers;
    const struct feed_tap *tap;
    void *tap_owner;
};

struct feed *feed_new(struct webhook *webhook, struct metrics *metrics)
{
    struct feed *feed = NEW(struct feed);
    *feed = (struct feed){webhook, metrics, TAILQ_HEAD_INITIALIZER(feed->subscribers)};
    return feed;
}

static void subscriber_free(void *owner)
{
    struct subscriber *subscriber = owner;
    TAILQ_REMOVE(&subscriber->feed->subscribers, subscriber, in_feed);
    free(subscriber);
}

static bool may_see(const struct subscriber *subscriber, struct ownership ownership)
{
    const struct token *token = socket_token(subscriber->socket);
    return ownership.session ? token_sees(token, ownership) : !*token->session;
}

static void subscribe(void *owner, struct request *request)
{
    static const struct socket_ops OPS = {.on_close = subscriber_free};
    struct subscriber *subscriber = NEW(struct subscriber);
    struct feed *feed = subscriber->feed = owner;
    subscriber->socket = socket_accept(request, (struct message_limit){KIB}, &OPS, subscriber);
    TAILQ_INSERT_TAIL(&feed->subscribers, subscriber, in_feed);

    json_auto_t *first = feed->tap ? feed->tap->on_subscriber(feed->tap_owner) : NULL;
    if (first && may_see(subscriber, (struct ownership){0})) {
        AUTO_BUFFER struct buffer text = {0};
        json_write(&text, first);
        socket_write(subscriber->socket, text.data, text.length, false, true);
    }
}

void feed_set_tap(struct feed *feed, const struct feed_tap *tap, void *owner)
{
    feed->tap = tap;
    feed->tap_owner = owner;
}

bool feed_has_subscribers(const struct feed *feed)
{
    return !TAILQ_EMPTY(&feed->subscribers);
}

void feed_publish(struct feed *feed, struct ownership ownership, json_t *event)
{
    webhook_note_event(feed->webhook, event);
    metrics_note_event(feed->metrics, event);
    if (feed->tap)
        feed->tap->on_event(feed->tap_owner, ownership, event);
    feed_deliver(feed, ownership, event);
}

void feed_deliver(struct feed *feed, struct ownership ownership, json_t *event)
{
    AUTO_BUFFER struct buffer whole = {0};
    struct subscriber *subscriber;
    TAILQ_FOREACH_SAFE(subscriber, &feed->subscribers, in_feed) {
        struct socket *socket = subscriber->socket;
        if (!may_see(subscriber, ownership))
            continue;
        if (socket_queued(socket) > LIMIT_SOCKET_QUEUE) {
            socket_close(socket, ERROR(ERROR_RATE_LIMITED, "this client reads too slowly"));
            subscriber_free(subscriber);
            continue;
        }
        json_auto_t *shown = ownership.session
                                 ? visibility_of_event(socket_token(socket)->role, event)
                                 : json_incref(event);
        AUTO_BUFFER struct buffer outline = {0};
        struct buffer *text = shown == event ? &whole : &outline;
        if (shown && text->length == 0)
            json_write(text, shown);
        if (shown)
            socket_write(socket, text->data, text->length, false, true);
    }
}

const struct route feed_routes[] = {
    {"GET", "/v1/events", ROLES_WATCH, subscribe, BODY_SOCKET,
     "Every event of the sessions that the token may see"},
    {0},
};
