#include "server/api/feed.h"

#include "common/limits.h"
#include "server/api/socket.h"
#include "server/api/visibility.h"
#include "server/session/sessions.h"

struct subscriber {
    struct feed *feed;
    struct socket *socket;
    TAILQ_ENTRY(subscriber) in_feed;
};

struct feed {
    TAILQ_HEAD(, subscriber) subscribers;
    const struct feed_tap *tap;
    void *tap_owner;
};

struct feed *feed_new(void)
{
    struct feed *feed = NEW(struct feed);
    TAILQ_INIT(&feed->subscribers);
    return feed;
}

void feed_free(struct feed *feed)
{
    free(feed);
}

static void subscriber_free(void *owner)
{
    struct subscriber *subscriber = owner;
    TAILQ_REMOVE(&subscriber->feed->subscribers, subscriber, in_feed);
    free(subscriber);
}

static bool may_see(const struct subscriber *subscriber, const json_t *session)
{
    const struct token *token = socket_token(subscriber->socket);
    return session ? sessions_visible(token, json_get_string(session, "id", ""), session)
                   : !*token->session;
}

void feed_subscribe(struct feed *feed, struct request *request)
{
    static const struct socket_ops OPS = {.on_close = subscriber_free};
    struct subscriber *subscriber = NEW(struct subscriber);
    subscriber->feed = feed;
    subscriber->socket = socket_accept(request, (struct message_limit){KIB}, &OPS, subscriber);
    TAILQ_INSERT_TAIL(&feed->subscribers, subscriber, in_feed);

    json_auto_t *first = feed->tap ? feed->tap->on_subscriber(feed->tap_owner) : NULL;
    if (first && may_see(subscriber, NULL)) {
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

void feed_publish(struct feed *feed, const json_t *session, json_t *event)
{
    if (feed->tap)
        feed->tap->on_event(feed->tap_owner, session, event);
    feed_deliver(feed, session, event);
}

void feed_deliver(struct feed *feed, const json_t *session, json_t *event)
{
    AUTO_BUFFER struct buffer whole = {0};
    struct subscriber *subscriber;
    TAILQ_FOREACH_SAFE(subscriber, &feed->subscribers, in_feed) {
        struct socket *socket = subscriber->socket;
        if (!may_see(subscriber, session))
            continue;
        if (socket_queued(socket) > LIMIT_SOCKET_QUEUE) {
            socket_close(socket, ERROR(ERROR_RATE_LIMITED, "this client reads too slowly"));
            subscriber_free(subscriber);
            continue;
        }
        json_auto_t *shown =
            session ? visibility_of_event(socket_token(socket)->role, event) : json_incref(event);
        AUTO_BUFFER struct buffer outline = {0};
        struct buffer *text = shown == event ? &whole : &outline;
        if (shown && text->length == 0)
            json_write(text, shown);
        if (shown)
            socket_write(socket, text->data, text->length, false, true);
    }
}
