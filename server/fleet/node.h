/* The inside of a node, for the files of this folder. */
#pragma once

#include "server/fleet/bounds.h"
#include "server/fleet/envelope.h"
#include "server/fleet/fleet.h"
#include "server/server.h"

struct fleet {
    struct server *server;
    const char *name;
    const json_t *settings;
    char life[17]; /* random: tells this process from the node's earlier ones */
    struct envelope_key key;
    bool closed;

    struct http *http;
    struct ledger *ledger;
    struct members *members;
    struct callers *callers;
    struct claims *claims;
    struct tidings *tidings;
    size_t lists; /* being gathered */
    bool sweeping_records, sweeping_older;
};
