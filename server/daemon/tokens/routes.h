/* The routes of tokens and tickets. */
#pragma once

#include "server/daemon/http/route.h"
#include "server/protocol/fields.h"

struct token_routes {
    struct records *records;
    struct tickets *tickets;
    struct sessions *sessions;
};

extern const struct route token_routes[];
extern const struct field TOKEN_FIELDS[];
