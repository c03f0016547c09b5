/* A secret: its value, and the one place where that may be sent. */
#pragma once

#include "common/error.h"

/* Whether `PUT /v1/secrets/NAME` may store this document. No message quotes the value. */
bool secret_check(const char *name, const json_t *document, struct error *err);
/* What may be shown of a valid document: all but `value` and `totp`, plus `name`, `kind` ("value"
 * or "totp") and `placeholder`. */
json_t *secret_describe(const char *name, const json_t *document);
