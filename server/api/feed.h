/* /v1/events: each session's events, to every socket whose token may see that session. */
#pragma once

#include "server/api/route.h"

struct feed *feed_new(void);
/* After the listener. */
void feed_free(struct feed *feed);

void feed_subscribe(struct feed *feed, struct request *request);
/* An event of one of this server's sessions. */
void feed_publish(struct feed *feed, const json_t *session, json_t *event);

/* How a fleet joins its nodes' feeds. */
struct feed_tap {
    void (*on_event)(void *owner, const json_t *session, const json_t *event);
    /* Returns a first message for the new subscriber, or NULL. */
    json_t *(*on_subscriber)(void *owner);
};

void feed_set_tap(struct feed *feed, const struct feed_tap *tap, void *owner);
bool feed_has_subscribers(const struct feed *feed);
/* To the subscribers alone. A message with no `session` goes to all whose tokens outlast one. */
void feed_deliver(struct feed *feed, const json_t *session, json_t *event);
