/* An origin is a folder that VMs start from: a template, or a snapshot. docs/snapshot-format.md
 * says what its files hold. None of them ever changes, so folders share them by hard links. */
#pragma once

#include "server/machine/image/cache.h"

/* What a snapshot has from its template. */
#define ORIGIN_BASE_MEMORY "base.memory"
#define ORIGIN_BASE_DISK "base.disk"
#define ORIGIN_LAYER "layer%zu.erofs"
/* Every template and snapshot has its own copy of this. */
#define ORIGIN_DEVICES "devices"
/* Only a snapshot has these. */
#define ORIGIN_PAGES "pages"
#define ORIGIN_DISK "disk.qcow2"
#define ORIGIN_DISK_KEY "disk.qcow2.key"
#define ORIGIN_MANIFEST "manifest.json"

bool origin_has(const char *origin, const char *file);
size_t origin_count_layers(const char *origin);

/* Gives the new snapshot `to` the files that it has in common with `origin`. Where the cache is on
 * another mount, it borrows those of the cache by symbolic links. */
bool origin_share_base(const char *origin, const char *to, struct error *err);
/* Creates the folder `to` with all that a VM needs of an origin, which may then be removed. What is
 * borrowed from the cache is added to `holds`. */
bool origin_keep(const char *origin, const char *to, struct cache_holds *holds, struct error *err);
/* Replaces what an origin has borrowed with copies, which it shares with the snapshots in `parent`.
 */
bool origin_own(const char *origin, const char *parent, struct error *err);
/* Removes the copies that origin_own() made in `parent` and that nothing uses. */
void origin_sweep(const char *parent);

/* Creates `to`/`name` as a copy of the file at `path`, with its holes. */
bool origin_copy(const char *path, const char *to, const char *name, struct error *err);
/* Opens `folder`/`name`, private to this user if it is created. */
int origin_open(const char *folder, const char *name, int flags, struct error *err);
