/* The config.json that tells runc what a container may do. */
#pragma once

#include "server/machine/size.h"

/* For a bundle whose root file system is the folder `root` beside it. */
json_t *oci_config_new(const struct machine_size *size);
