/* Appends regular files to a POSIX tar file. These block. */
#pragma once

#include "common/error.h"

/* `name` has under 100 bytes, and the file `source` under 8 GiB. */
bool tar_add_file(int tar, const char *name, int source, struct error *err);
bool tar_add_bytes(int tar, const char *name, const void *data, size_t size, struct error *err);
bool tar_end(int tar, struct error *err);
