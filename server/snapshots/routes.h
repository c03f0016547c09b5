/* Listing and deleting snapshots, and taking files out of one. */
#pragma once

#include "server/api/route.h"

extern const struct route snapshot_routes[];
