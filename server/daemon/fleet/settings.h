/* The file of `deskbox serve --fleet`, whose fields docs/deploy.md lists. */
#pragma once

#include "common/json.h"

/* The checked fields, with defaults filled in and with the text of each `X_file` as `X`. Call it
 * before giving up root. `node` is the value of --node, or NULL. */
json_t *fleet_settings_read(const char *path, const char *node, struct error *err);
