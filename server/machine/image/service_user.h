/* Deskbox never works as root. Started as root, it becomes the service user, which scripts/setup
 * creates with a range of subordinate ids for guests. */
#pragma once

#include "common/error.h"

#define SERVICE_USER "deskbox"

/* Call this first, while there is one thread. It creates `data_folder` (NULL for none) and the
 * cache folder. As root it then gives both to the service user and becomes that user.
 *
 * Both folders, this program, the guest's and the console's sources, and each path in `readable`
 * (NULL, or a list that ends in NULL) keep their absolute names even under a parent that only root
 * may enter. A file in `readable` is readable even if only root could read it. Make relative paths
 * absolute beforehand: the working directory becomes "/". */
bool service_user_enter(const char *data_folder, const char *const *readable, struct error *err);
