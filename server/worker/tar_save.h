/* Takes a tar archive from the guest into a sealed file in the worker's folder, where it has its
 * name only once it is whole. The archive only passes through, and is never looked into. */
#pragma once

#include "server/worker/worker.h"

struct tar_save;

struct tar_save_order {
    const char *file, *key; /* the key is hexadecimal */
    uint64_t limit;
    const char *limit_name; /* a constant, for the error */
    uint64_t silence_ms;    /* how long the guest may send nothing */
    /* It comes once, from the loop, and the save is then gone. */
    void (*done)(void *owner, uint64_t size, const struct error *err);
    void *owner;
};

/* Steals `head`, which opens the guest's stream. */
struct tar_save *tar_save_start(struct worker *worker, const struct tar_save_order *order,
                                json_t *head, struct error *err);
/* Accepts NULL. */
void tar_save_cancel(struct tar_save *save);

void tar_save_remove(const char *file);
/* Tells the server why there is no such file. */
void tar_save_leave_failure(const char *file, const struct error *why);
