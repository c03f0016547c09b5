/* /v1/events: each session's events, to every socket whose token may see that session. */
#pragma once

#include "server/api/route.h"

struct feed *feed_new(void);
/* After the listener. */
void feed_free(struct feed *feed);

void feed_subscribe(struct feed *feed, struct request *request);
void feed_publish(struct feed *feed, const json_t *session, const json_t *event);
