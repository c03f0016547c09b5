/* What the archive needs from the XML of an S3 store's answers, which may be hostile. */
#pragma once

#include "common/json.h"

/* Returns {keys, truncated, token?, code?, message?} for a list of objects or an error, or NULL if
 * `xml` is neither. */
json_t *reply_parse(const void *xml, size_t size);
