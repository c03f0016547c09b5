/* What the files of --config and --fleet have in common. */
#pragma once

#include "common/json.h"

/* Checks and removes the file's `version`. One without has the first. */
bool settings_take_version(json_t *file, struct error *err);
