/* The options of a connection that may open a session: a table of its own, which has `session`, and
 * then the fields of POST /v1/sessions. */
#pragma once

#include "server/protocol/fields.h"

/* The caller frees it. */
struct field *options_fields(const struct field *own);
/* Tidies `options` as fields_check() does. */
bool options_check(const struct field *own, json_t *options, const struct limits *limits,
                   struct error *err);
/* The options that are for POST /v1/sessions, as a new object. */
json_t *options_for_session(const struct field *own, const json_t *options);
