/* The events that the webhook's receiver has yet to accept. They wait in the database, and go one
 * at a time, oldest first, each as a signed POST; docs/api.md gives the signature. */
#pragma once

#include "server/daemon/config/config.h"
#include "server/daemon/store/database.h"

/* Goes on with what an earlier server left. */
struct webhook_outbox *webhook_outbox_new(uv_loop_t *loop, const struct config *config,
                                          struct database *database);
/* Starts no more deliveries. Free it once the loop is idle. */
void webhook_outbox_close(struct webhook_outbox *outbox);
void webhook_outbox_free(struct webhook_outbox *outbox);

/* The event names its `session`. */
void webhook_outbox_add(struct webhook_outbox *outbox, json_t *event);
int64_t webhook_outbox_count(const struct webhook_outbox *outbox);
