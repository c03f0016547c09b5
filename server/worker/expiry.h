/* Ends a session when its time to live runs out or it has been idle, and warns before either. */
#pragma once

#include "server/worker/worker.h"

struct expiry *expiry_new(struct worker *worker);

/* Both count from now. A `ttl_ms` of 0 leaves that as it is. */
void expiry_set(struct expiry *expiry, int64_t ttl_ms, int64_t idle_ms);
/* The session is in use: its idle timeout starts over. */
void expiry_touch(struct expiry *expiry);

/* {expires_at, idle_timeout_s} */
json_t *expiry_describe(const struct expiry *expiry);
/* {cause, ends_at} of the earliest end that has been warned of, or NULL. Borrowed. */
json_t *expiry_warning(const struct expiry *expiry);
