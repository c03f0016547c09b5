/* The state of `deskbox serve`. It all belongs to one loop. */
#pragma once

#include "server/archive/settings.h"
#include "server/limits.h"
#include "server/machine/machine.h"

#include <uv.h>

struct server_config {
    const char *data_dir; /* absolute */
    const char *node;     /* its name in a fleet, or NULL */
    const json_t *fleet;  /* from fleet_settings_read(), or NULL */
    const char *listen_host;
    int listen_port;
    enum isolation levels[ISOLATION_COUNT]; /* the first is the default */
    size_t level_count;
    struct limits limits;
    size_t pool;
    const char *public_url; /* with no final slash */
    const char *tls_cert, *tls_key;
    const char *upstream_ca; /* PEM */
    const char *upstream_proxy;
    const char *scanner;
    const char *webhook_url, *webhook_key;
    struct archive_settings archive;
    json_t *allowed_hosts, *embed_origins; /* arrays of strings */
};

struct server {
    const struct server_config *config;
    uv_loop_t *loop;
    struct database *database;
    struct vault *vault;
    struct authority *authority;
    char *guest_ca; /* what guests trust, as PEM: our root and the upstream CA */
    struct replays *replays;
    struct images *images;
    struct sessions *sessions;
    struct pool *pool;
    struct jobs *jobs;
    struct tickets *tickets;
    struct assets *assets;
    struct webhook *webhook; /* NULL without --webhook */
    struct quarantine *quarantine;
    struct listener *listener;
    struct feed *feed;
    struct peers *peers;     /* MCP clients */
    struct fleet *fleet;     /* NULL on a single server */
    size_t snapshot_exports; /* under way */
    struct metrics *metrics;
};

/* An id for something that lives on this server, to be freed. In a fleet it starts with the node's
 * name and a dash, which is all that routing needs. */
char *server_new_id(const struct server *server);

/* Serves until a signal comes. SIGINT ends the sessions first; SIGTERM leaves them running for the
 * next server to adopt. */
bool server_run(const struct server_config *config, struct assets *assets, struct error *err);
