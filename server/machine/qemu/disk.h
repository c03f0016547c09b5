/* A VM's writable disk is a stack of at most three: its template's, then its snapshot's changes,
 * then its own. A guest and its QEMU wrote the upper two, so they are parsed only under bubblewrap.
 * Each is encrypted under a random passphrase, except a version 1 snapshot's, whose passphrase is
 * NULL. */
#pragma once

#include "common/error.h"

/* A machine's own changes, in its folder. */
#define DISK_OVERLAY "overlay.qcow2"
/* Beside a saved disk, under its name and this suffix, is its sealed passphrase. */
#define DISK_KEY_SUFFIX ".key"

/* One file of the stack. */
struct disk {
    const char *folder, *name, *passphrase;
};

/* Creates or empties the file. The guest cannot write past `mib`. */
bool disk_create(const struct disk *disk, uint64_t mib, struct error *err);

/* Stores the passphrase under `key`, with a seal that covers every byte of the disk. */
bool disk_seal(const struct disk *disk, const char *key, struct error *err);
/* Checks that seal, and returns the passphrase, to be freed. */
char *disk_unseal(const char *folder, const char *name, const char *key, struct error *err);

/* Gives `snapshot` the changes of `saved`, which may be NULL, and of `overlay`, as one file that is
 * sealed under `key`. */
bool disk_save(const struct disk *saved, const struct disk *overlay, uint64_t mib,
               const char *snapshot, const char *key, struct error *err);
/* Writes /home/user, as far as it is on a snapshot's disk, as a tar archive. */
bool disk_export_home(const struct disk *disk, uint64_t mib, int output, struct error *err);
