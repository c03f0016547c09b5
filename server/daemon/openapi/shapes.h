/* shapes.json: what the tables of routes and methods do not say, which is the answers, the queries,
 * the events and the insides of lists and objects. /openapi.json and the clients come from both.
 *
 * A type is string, integer, number, boolean, null, object, any or a name from "types"; or [TYPE]
 * for a list, {TYPE} for a map, =TEXT for that string, or A|B. An object of types is an object with
 * those members: "name?" may be absent, and "..." names a type whose members it has too.
 *
 * An entry of "routes" or "methods" has any of:
 *   name    of the clients' function; a method has its own
 *   query   the type of its query
 *   takes   closer types for some of its fields; or, if it has no fields, the type of its body
 *   gives   the type of its answer; or `lists`, of one item of a page; or `media`, of plain bytes
 *   when    {FIELD: TYPE}: the answer instead, if that field is true
 *   status  if it is not 200
 *   keyed   it takes an Idempotency-Key
 *   safe    it changes nothing, or no more when repeated */
#pragma once

#include "server/protocol/fields.h"

json_t *shapes_read(void);
/* Borrowed, or NULL. */
json_t *shapes_of_method(const json_t *shapes, const char *name);

/* These give JSON Schemas, which refer to named types under #/components/schemas/. */
json_t *shapes_schema(const json_t *shapes, const json_t *type);
/* Of a request's body. `entry` and `fields` may be NULL. */
json_t *shapes_body(const json_t *shapes, const json_t *entry, const struct field *fields);
