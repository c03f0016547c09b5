/* A job that is tied to a stream, and dies if the host closes it: `exec` and `pty`. */
#pragma once

#include "guest-desktop/agent/job.h"

struct foregrounds {
    struct jobs *jobs;
    size_t commands, terminals;
};

void foreground_exec(struct foregrounds *foregrounds, struct stream *stream, const json_t *head);
void foreground_pty(struct foregrounds *foregrounds, struct stream *stream, const json_t *head);
