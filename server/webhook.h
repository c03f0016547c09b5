/* Tells another system of the events that wait for a person. Each is one signed POST, sent in order
 * from a thread; docs/api.md gives the signature. */
#pragma once

#include "common/json.h"

#include <uv.h>

struct webhook *webhook_new(uv_loop_t *loop, const char *url, const char *key);
/* Drops what is queued. Free it once the loop is idle. These three accept NULL. */
void webhook_close(struct webhook *webhook);
void webhook_free(struct webhook *webhook);
void webhook_send(struct webhook *webhook, const json_t *event);
