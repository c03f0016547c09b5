/* A terminal's output on its way into the replay, as `pty.output` events. It is recorded in runs,
 * so that words are whole and can be searched for. */
#pragma once

#include "server/worker/call.h"

struct transcript {
    struct call *call;
    struct buffer run;
    struct timer timer;
};

void transcript_init(struct transcript *transcript, struct call *call);
void transcript_add(struct transcript *transcript, const uint8_t *data, size_t size);
/* Records what is left. Accepts a zeroed transcript. */
void transcript_close(struct transcript *transcript);
/* Records keys, as `pty.input`. */
bool transcript_add_keys(struct transcript *transcript, const uint8_t *data, size_t size,
                         struct error *err);
