/* The images and templates that the server has made ready, each prepared once, off the loop. */
#pragma once

#include "server/jobs.h"
#include "server/machine/machine.h"

#include <uv.h>

/* What guests trust, as PEM to be freed. `upstream` is as file_read_text() gives it, or NULL. */
char *images_guest_ca(const char *root, const char *upstream);

struct images *images_new(uv_loop_t *loop, const char *ca_pem);
/* Once the loop is idle. */
void images_free(struct images *images);

/* Blocks until the level's default image is ready. */
bool images_prepare_default(struct images *images, enum isolation level, struct error *err);
/* The waiter's outcome, which may come at once, is a description for machine_start() or an error.
 */
void images_get(struct images *images, enum isolation level, const char *name, const char *size,
                struct waiter *waiter);
