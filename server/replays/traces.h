/* What the server's database repeats of a session's events. */
#pragma once

#include "server/store/database.h"

/* Keeps of the session's approvals only who decided what and when, and forgets its last page. The
 * replay has the rest, but for what was erased from it. Kept downloads and the webhook's outbox
 * lose their copies of the event too. `erasure` is {replay, seq, type}. */
void traces_remove(struct database *database, const json_t *erasure);
