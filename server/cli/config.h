/* The server's configuration file: a JSON object of the options of `deskbox serve`. */
#pragma once

#include "server/protocol/fields.h"

/* The options in a file, checked against `fields`. The error names the file. */
json_t *config_read(const char *path, const struct field *fields, struct error *err);
/* Where the data is when no option says. The caller frees it. */
char *config_default_data_folder(void);
