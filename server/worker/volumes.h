/* The session's volumes: from the server to the guest at the start, and from the guest into sealed
 * files on demand, before a pause to disk and at the end. They are taken one after another. */
#pragma once

#include "server/worker/worker.h"

struct volumes *volumes_new(struct worker *worker);

/* Whether the guest has yet to get them. */
bool volumes_await_restore(const struct volumes *volumes);
/* Once the guest has had its `hello`. `then` does not come if the session fails. */
void volumes_restore(struct volumes *volumes, void (*then)(struct worker *worker));
/* Call it when the guest is replaced. */
void volumes_forget(struct volumes *volumes);

/* Whether the session has any that it saves. */
bool volumes_are_written(const struct volumes *volumes);
/* The guest's programs stand still meanwhile, and no call that acts may begin. */
bool volumes_saving(const struct volumes *volumes);
/* Saves and stores them all. A failure is only recorded. `then` may come at once. */
void volumes_checkpoint(struct volumes *volumes, json_t *actor,
                        void (*then)(struct worker *worker));
/* Fails what is under way, as the session ends. */
void volumes_interrupt(struct volumes *volumes);
/* As the session ends, while its guest runs and its replay is open. `then` may come at once, and
 * comes within LIMIT_VOLUME_TRANSFER_MS. */
void volumes_save_last(struct volumes *volumes, void (*then)(struct worker *worker));
