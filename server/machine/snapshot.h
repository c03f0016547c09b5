/* The folder that machine_save() makes. docs/snapshot-format.md describes it. It depends on no
 * other folder: what it shares with the cache and with other snapshots, it shares by hard links.
 * Every function here blocks, and is safe in any thread. */
#pragma once

#include "common/error.h"

/* Makes it survive a power cut. */
bool machine_snapshot_sync(const char *snapshot, struct error *err);
/* The bytes on disk of what is its own: the memory and the disk as far as they differ from the
 * template's. */
uint64_t machine_snapshot_size(const char *snapshot);
/* Can this host resume it? If not, an ERROR_UNSUPPORTED names the cause. */
bool machine_snapshot_check(const char *snapshot, struct error *err);
/* Writes the guest's /home/user to `output` as a tar archive, without resuming the guest. */
bool machine_snapshot_export(const char *snapshot, int output, struct error *err);
/* Where the cache is on another mount, the snapshots in one parent folder share one copy of each of
 * its files, in `parent`/.shared. This removes the copies that nothing uses any longer. Call it
 * after removing a snapshot, and at start. */
void machine_snapshots_sweep(const char *parent);
