/* What a command writes, on its way from the guest to a call's result and to the replay. If the
 * call streams or follows, all of it also goes to the client as it comes, at the client's pace: as
 * notifications on the control socket, or as messages of `enum terminal_channel` on a raw call. */
#pragma once

#include "server/worker/call.h"

enum command_output_flag {
    OUTPUT_IN_RESULT = 1 << 0,
    /* A model needs to see how a long output ends, so for its commands half the room is for that.
     */
    OUTPUT_KEEPS_END = 1 << 1,
    OUTPUT_STREAMS = 1 << 2,
    OUTPUT_FOLLOWS = 1 << 3, /* a background command, whose status comes first */
};

/* Opens `op` in the guest with a copy of `params`, and ends the call when that ends. */
void command_output_start(struct call *call, const char *op, json_t *params, unsigned flags);
/* Like call_on_result(), and explains the refusal of an older guest. */
void command_on_result(void *call, json_t *result, const struct error *err);
/* What the guest must know of a caller who types to a background command. */
json_t *command_input_terms(const struct call *call);
