/* The API's description, made from the tables of routes and methods. */
#pragma once

#include "common/json.h"

json_t *openapi_document(void);
