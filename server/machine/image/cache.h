/* The cache folder, which every data folder shares: image layers, VM templates and the root CA.
 * docs/images.md gives its layout. */
#pragma once

#include "common/error.h"

/* DESKBOX_CACHE_DIR; else /var/cache/deskbox for root and the service user, and ~/.cache/deskbox
 * for anyone else. The caller frees it. */
char *cache_folder(void);

/* The path of `name` directly in the cache folder, to be freed. */
char *cache_path(const char *name);
/* Creates the cache folder if it is missing. */
bool cache_create(struct error *err);
/* Creates the folder of the installation's root CA and returns its path, to be freed. Templates
 * trust that CA, so it belongs with them rather than with a data folder. */
char *cache_authority_folder(struct error *err);
/* The path of an entry, of a file in it ("entry/file"), or with "" of the folder of all entries. */
char *cache_entry_path(const char *name);

/* Waits for the sole right to make an entry, which lasts while the returned descriptor is open. */
int cache_lock(const char *entry, struct error *err);

/* Entries that are in use, which pruning leaves alone. A zeroed set is empty. */
struct cache_holds {
    /* A VM holds its image's entries, of which up to eight are layers, and then the entry of each
     * file of its template or snapshot. */
    int fds[32];
    size_t count;
};

/* Adds an entry, and marks it as just used. */
bool cache_holds_add(struct cache_holds *holds, const char *entry, struct error *err);
/* Adds every entry that an image's description names. */
bool cache_holds_add_image(struct cache_holds *holds, const json_t *description, struct error *err);
void cache_holds_release(struct cache_holds *holds);
