/* A VM's writable disk is a stack of at most three: its template's, then its snapshot's changes,
 * then its own. The upper two are what a guest and its QEMU wrote, so only sandboxes read them. */
#pragma once

#include "common/error.h"

/* A machine's own changes, in its folder. */
#define DISK_OVERLAY "overlay.qcow2"

/* Creates or empties the overlay in `folder`. The guest cannot write past `mib`. */
bool disk_create_overlay(const char *folder, uint64_t mib, struct error *err);
/* Gives `snapshot` the changes of `origin` and of the overlay in `folder` as one file. */
bool disk_save(const char *origin, const char *folder, const char *snapshot, struct error *err);
/* Writes /home/user, as far as it is on the snapshot's disk, as a tar archive. */
bool disk_export_home(const char *snapshot, uint64_t mib, int output, struct error *err);
