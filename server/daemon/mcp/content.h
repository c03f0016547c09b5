/* A call's outcome as a tool's result: text, and the screenshot as an image. */
#pragma once

#include "common/json.h"

/* `body` is what the HTTP API would answer: a result, or {"error"}. It comes from a worker, so it
 * may be anything, and it is changed. `preface` comes first, unless it is NULL. */
json_t *content_of(json_t *body, const char *preface);
