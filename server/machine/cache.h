/* The cache folder, which every data folder shares: image layers, VM templates and the root CA.
 * docs/isolation.md gives its layout. */
#pragma once

#include "common/error.h"

/* DESKBOX_CACHE_DIR; else /var/cache/deskbox for root and the service user, and ~/.cache/deskbox
 * for anyone else. The caller frees it. */
char *cache_folder(void);
