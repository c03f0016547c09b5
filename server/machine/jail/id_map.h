/* The users and groups of a new user namespace. Guests get the subordinate ids that /etc/subuid and
 * /etc/subgid grant to us, so that not even a guest's root is our own user. */
#pragma once

#include "common/error.h"

#include <sys/types.h>

/* Finds, in the text of /etc/subuid or /etc/subgid, the first range of a user that is large enough
 * for a guest. */
bool id_map_find_range(const char *table, const char *name, uid_t uid, uint32_t *first);

/* Maps only our own user and group, each to itself. */
bool id_map_self(pid_t pid, struct error *err);
/* Maps the guest's ids from 0, followed by our own. */
bool id_map_guests(pid_t pid, struct error *err);
