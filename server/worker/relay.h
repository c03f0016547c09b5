/* Passes a file from the server to the guest, at the guest's pace. The guest's stream ends only if
 * the server's closed without an error. */
#pragma once

#include "common/link.h"

struct relay;

typedef void relay_done(void *owner, uint64_t size, const struct error *err);

/* Steals both heads. `done` comes once, from the loop, and the relay is then gone. */
struct relay *relay_start(struct link *server, json_t *request, struct link *guest, json_t *head,
                          relay_done *done, void *owner);
/* How much the server has sent so far. */
uint64_t relay_size(const struct relay *relay);
/* Accepts NULL. */
void relay_cancel(struct relay *relay);
