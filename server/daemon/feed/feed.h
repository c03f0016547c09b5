/* Where every event of this server's sessions arrives. From here it goes to the webhook, to the
 * metrics, and to each socket on /v1/events whose token may see its session. */
#pragma once

#include "server/daemon/metrics/metrics.h"
#include "server/daemon/webhook/webhook.h"

/* How a fleet joins its nodes' feeds. */
struct feed_tap {
    void (*on_event)(void *owner, struct ownership ownership, const json_t *event);
    /* Returns a first message for the new subscriber, or NULL. */
    json_t *(*on_subscriber)(void *owner);
};

/* `webhook` may be NULL. Free the feed with free(), once no socket is left. */
struct feed *feed_new(struct webhook *webhook, struct metrics *metrics);
extern const struct route feed_routes[];

void feed_publish(struct feed *feed, struct ownership ownership, json_t *event);

void feed_set_tap(struct feed *feed, const struct feed_tap *tap, void *owner);
bool feed_has_subscribers(const struct feed *feed);
/* To the sockets alone. A message of no session goes to all whose tokens are not for one session.
 */
void feed_deliver(struct feed *feed, struct ownership ownership, json_t *event);
