/* The session's browser profile: from the server to the guest at the start, and from the guest into
 * a sealed file at the end. The archive only passes through, and is never looked into. */
#pragma once

#include "server/worker/worker.h"

/* Whether the session's profile or locale may take a new start of Chromium. The worker then
 * needs a `hello`, and browser_open() after it. */
bool profile_may_restart_browser(const struct worker *worker);
/* Before the `hello` that makes a guest the session's own, at the start or after a reset. `then`
 * may come at once, and does not come if the session fails. */
void profile_restore(struct worker *worker, void (*then)(struct worker *worker));
/* As the session ends, while its guest runs and its replay is open. `then` may come at once, and
 * comes within LIMIT_PROFILE_SAVE_MS. */
void profile_save(struct worker *worker, void (*then)(struct worker *worker));
