/* Jobs that run on their own while the guest keeps their output: `exec` with `background`, and the
 * `process` op. */
#pragma once

#include "guest-desktop/agent/job.h"

struct backgrounds {
    struct jobs *jobs;
    TAILQ_HEAD(, background) all; /* oldest first */
    size_t count;
    unsigned last_number;
};

void backgrounds_init(struct backgrounds *backgrounds, struct jobs *jobs);
/* Forgets the commands of a private takeover, with their output. Those on a terminal are killed. */
void backgrounds_forget_private(struct backgrounds *backgrounds);
void background_exec(struct backgrounds *backgrounds, struct stream *stream, const json_t *head);
void background_process(struct backgrounds *backgrounds, struct stream *stream, const json_t *head);
