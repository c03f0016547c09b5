#include "server/fleet/node.h"

#include "common/crypto.h"
#include "common/file.h"
#include "common/text.h"
#include "server/fleet/callers.h"
#include "server/fleet/claims.h"
#include "server/fleet/ledger.h"
#include "server/fleet/members.h"
#include "server/fleet/records.h"
#include "server/fleet/tidings.h"
#include "server/store/tokens.h"

#define MARK_FILE "node.json"
#define MARK_VERSION 1

static bool mark_write(struct server *server, const char *path, struct error *err)
{
    int64_t stored = records_count_stored(server, err);
    if (stored < 0)
        return false;
    if (stored > 0)
        return error_set(
            err, ERROR_CONFLICT,
            "%s has tokens, policies, secrets or quotas of its own, which the fleet's would "
            "replace; delete them first, or choose a new --data-dir",
            server->config->data_dir);
    AUTO_FREE char *text =
        xasprintf("{\"version\": %d, \"node\": \"%s\"}\n", MARK_VERSION, server->config->node);
    return file_commit(AT_FDCWD, path, 0600, text, strlen(text), err);
}

/* A data folder joins a fleet once, and under one name, since its ids start with that. */
static bool mark_check(struct server *server, struct error *err)
{
    AUTO_FREE char *path = xasprintf("%s/" MARK_FILE, server->config->data_dir);
    AUTO_BUFFER struct buffer text = {0};
    if (!file_read(AT_FDCWD, path, KIB, &text, err))
        return err->code == ERROR_NOT_FOUND && mark_write(server, path, err);
    json_auto_t *mark = json_parse(buffer_text(&text), text.length, err);
    const char *name = json_get_string(mark, "node", NULL);
    if (json_get_integer(mark, "version", 0) != MARK_VERSION || !name)
        return error_set(err, ERROR_INTERNAL, "%s is damaged, or from a newer Deskbox", path);
    return text_equal(name, server->config->node) ||
           error_set(err, ERROR_CONFLICT, "%s belongs to the node %.30s; start it with that --node",
                     server->config->data_dir, name);
}

struct fleet *fleet_open(struct server *server, const json_t *settings, struct error *err)
{
    if (!mark_check(server, err) ||
        !tokens_set_admin(server->database, server->config->data_dir,
                          json_get_string(settings, "admin_token", NULL), err))
        return NULL;
    struct fleet *fleet = NEW(struct fleet);
    *fleet = (struct fleet){
        .server = server,
        .name = server->config->node,
        .settings = settings,
        .key = envelope_key_from(json_get_string(settings, "key", NULL)),
        .http = http_new(server->loop, json_get_string(settings, "ca", NULL)),
    };
    crypto_random_name(fleet->life, sizeof(fleet->life));
    fleet->members = members_new(fleet);
    fleet->callers = callers_new(fleet);
    fleet->claims = claims_new(fleet);
    fleet->tidings = tidings_new(fleet);
    fleet->ledger = ledger_new(fleet);
    return fleet;
}

void fleet_close(struct fleet *fleet)
{
    if (!fleet)
        return;
    fleet->closed = true;
    ledger_close(fleet->ledger);
    tidings_close(fleet->tidings);
    claims_close(fleet->claims);
    members_close(fleet->members);
    http_close(fleet->http);
}

void fleet_free(struct fleet *fleet)
{
    if (!fleet)
        return;
    ledger_free(fleet->ledger);
    tidings_free(fleet->tidings);
    free(fleet->claims);
    callers_free(fleet->callers);
    members_free(fleet->members);
    http_free(fleet->http);
    uv_run(fleet->server->loop, UV_RUN_NOWAIT); /* libuv lets go of the last handles */
    free(fleet);
}

bool fleet_is_current(const struct fleet *fleet, struct error *err)
{
    return !fleet ||
           (ledger_is_current(fleet->ledger, err) &&
            (members_know_this_node(fleet->members) ||
             error_set(err, ERROR_UNAVAILABLE,
                       "node %s has not joined the fleet: it is starting, cannot write to Nomad, "
                       "shares its name with another, or the fleet has its %d nodes",
                       fleet->name, FLEET_NODES)));
}

bool fleet_is_ready(struct server *server, struct error *err)
{
    return database_check(server->database, err) && fleet_is_current(server->fleet, err);
}
