#include "server/api/feed.h"

#include "common/limits.h"
#include "server/api/socket.h"
#include "server/session/sessions.h"

struct subscriber {
    struct feed *feed;
    struct socket *socket;
    TAILQ_ENTRY(subscriber) in_feed;
};

struct feed {
    TAILQ_HEAD(, subscriber) subscribers;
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

void feed_subscribe(struct feed *feed, struct request *request)
{
    static const struct socket_ops OPS = {.on_close = subscriber_free};
    struct subscriber *subscriber = NEW(struct subscriber);
    subscriber->feed = feed;
    subscriber->socket = socket_accept(request, KIB, &OPS, subscriber);
    TAILQ_INSERT_TAIL(&feed->subscribers, subscriber, in_feed);
}

void feed_publish(struct feed *feed, const json_t *session, const json_t *event)
{
    AUTO_BUFFER struct buffer text = {0};
    struct subscriber *subscriber;
    TAILQ_FOREACH_SAFE(subscriber, &feed->subscribers, in_feed) {
        struct socket *socket = subscriber->socket;
        if (!sessions_visible(socket_token(socket), json_get_string(session, "id", ""), session))
            continue;
        if (socket_queued(socket) > LIMIT_SOCKET_QUEUE) {
            socket_close(socket, ERROR(ERROR_RATE_LIMITED, "this client reads too slowly"));
            subscriber_free(subscriber);
            continue;
        }
        if (text.length == 0)
            json_write(&text, event);
        socket_write(socket, text.data, text.length, false, true);
    }
}
