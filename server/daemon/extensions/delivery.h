/* An extension's way to a worker. A session has a link to each package that it was given in its own
 * folder. So it keeps one that is later replaced or deleted, and its worker can read no other. */
#pragma once

#include "common/link.h"

struct config;

/* `extensions` is that of a `struct session_policy`, and may be NULL. */
bool delivery_prepare(const struct config *config, const char *folder, const json_t *extensions,
                      struct error *err);
/* Answers a worker's stream `extension`. `*sending` allows one at a time. */
void delivery_send(const char *folder, struct stream *stream, const json_t *head, bool *sending);
