/* A backup is a folder: `data/` and `cache/`, which hold all that cannot be made again, and
 * `manifest.json` with their hashes. docs/install.md describes it. These functions block, and each
 * returns a summary, {created_at, files, bytes}. */
#pragma once

#include "common/json.h"

struct backup_job {
    const char *backup, *data, *cache; /* folders */
    void (*on_progress)(void *owner, uint64_t bytes);
    void *owner;
};

/* Safe while a server runs. The backup's folder must be new or empty. */
json_t *backup_create(const struct backup_job *job, struct error *err);
json_t *backup_verify(const struct backup_job *job, struct error *err);
/* Verifies first. The data folder must be new or empty. What the cache has already is kept. */
json_t *backup_restore(const struct backup_job *job, struct error *err);
