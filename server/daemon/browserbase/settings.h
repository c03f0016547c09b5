/* From the body of Browserbase's create to the fields of ours. No I/O happens here. */
#pragma once

#include "server/protocol/limits.h"

/* Gives what session_create() takes. A setting that asks for what Deskbox lacks is an error that
 * names the alternative. `body` is tidied as fields_check() does, and `limits` may be NULL. */
json_t *settings_translate(json_t *body, const struct limits *limits, struct error *err);
