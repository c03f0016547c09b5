/* A bash that keeps its state from one command to the next: the `shell` op. It is one job, which
 * starts with the first command and again after it has ended. */
#pragma once

#include "guest-desktop/agent/job.h"

/* The shell of a `person` runs during a takeover, while all others are frozen. */
struct shell *shell_new(struct jobs *jobs, bool person);
/* Ends bash and its command. What earlier commands left running lives on. Accepts NULL. */
void shell_free(struct shell *shell);

void shell_run(struct shell *shell, struct stream *stream, const json_t *head);
