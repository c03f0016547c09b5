/* The people watching the live view. Only the one who holds control is heard: everyone else's keys,
 * pointer and clipboard stop here. */
#pragma once

#include "common/link.h"
#include "server/worker/worker.h"

struct viewers *viewers_new(struct worker *worker);
void viewers_accept(struct worker *worker, struct stream *stream, json_t *head);
/* Cuts off those who came with no token. */
void viewers_close_tokenless(struct viewers *viewers, const struct error *why);
/* Call it when control changes hands, to update who may see and act. */
void viewers_check_control(struct viewers *viewers);
