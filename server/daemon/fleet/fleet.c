#include "server/daemon/fleet/fleet.h"

#include "common/crypto.h"
#include "common/file.h"
#include "common/text.h"
#include "server/daemon/config/config.h"
#include "server/daemon/fleet/bounds.h"
#include "server/daemon/fleet/callers.h"
#include "server/daemon/fleet/claims.h"
#include "server/daemon/fleet/events.h"
#include "server/daemon/fleet/http_client.h"
#include "server/daemon/fleet/members.h"
#include "server/daemon/fleet/replica.h"
#include "server/daemon/store/records.h"
#include "server/daemon/store/tokens.h"

#define MARK_FILE "node.json"
#define MARK_VERSION 1

static bool mark_write(const struct fleet_parts *parts, const char *path, struct error *err)
{
    int64_t stored = records_count_shared(parts->records, err);
    if (stored < 0)
        return false;
    if (stored > 0)
        return error_set(
            err, ERROR_CONFLICT,
            "%s has tokens, policies, secrets or quotas of its own, which the fleet's would "
            "replace; delete them first, or choose a new --data-dir",
            parts->config->data_dir);
    AUTO_FREE char *text =
        xasprintf("{\"version\": %d, \"node\": \"%s\"}\n", MARK_VERSION, parts->config->node);
    return file_commit(AT_FDCWD, path, 0600, text, strlen(text), err);
}

/* A data folder joins a fleet once, and under one name, since its ids start with that. */
static bool mark_check(const struct fleet_parts *parts, struct error *err)
{
    AUTO_FREE char *path = xasprintf("%s/" MARK_FILE, parts->config->data_dir);
    AUTO_BUFFER struct buffer text = {0};
    if (!file_read(AT_FDCWD, path, KIB, &text, err))
        return err->code == ERROR_NOT_FOUND && mark_write(parts, path, err);
    json_auto_t *mark = json_parse(buffer_text(&text), text.length, err);
    const char *name = json_get_string(mark, "node", NULL);
    if (json_get_integer(mark, "version", 0) != MARK_VERSION || !name)
        return error_set(err, ERROR_INTERNAL, "%s is damaged, or from a newer Deskbox", path);
    return text_equal(name, parts->config->node) ||
           error_set(err, ERROR_CONFLICT, "%s belongs to the node %.30s; start it with that --node",
                     parts->config->data_dir, name);
}

struct fleet *fleet_open(const struct fleet_parts *parts, struct error *err)
{
    const json_t *settings = parts->config->fleet;
    if (!mark_check(parts, err) ||
        !tokens_set_admin(parts->records->database, parts->config->data_dir,
                          json_get_string(settings, "admin_token", NULL), err))
        return NULL;
    struct fleet *fleet = NEW(struct fleet);
    *fleet = (struct fleet){
        .parts = *parts,
        .name = parts->config->node,
        .settings = settings,
        .key = envelope_key_from(json_get_string(settings, "key", NULL)),
        .http = http_client_new(parts->loop, json_get_string(settings, "ca", NULL)),
    };
    crypto_random_name(fleet->instance_id, sizeof(fleet->instance_id));
    fleet->members = members_new(fleet);
    fleet->callers = callers_new(fleet);
    claims_start_sweeping(fleet);
    fleet->events = fleet_events_new(fleet);
    fleet->replica = replica_new(fleet);
    parts->records->share = fleet_share;
    parts->records->fleet = fleet;
    return fleet;
}

void fleet_close(struct fleet *fleet)
{
    if (!fleet)
        return;
    fleet->closed = true;
    replica_close(fleet->replica);
    fleet_events_close(fleet->events);
    timer_free(&fleet->claim_sweep);
    members_close(fleet->members);
    http_client_close(fleet->http);
}

void fleet_free(struct fleet *fleet)
{
    if (!fleet)
        return;
    replica_free(fleet->replica);
    fleet_events_free(fleet->events);
    callers_free(fleet->callers);
    members_free(fleet->members);
    http_client_free(fleet->http);
    uv_run(fleet->parts.loop, UV_RUN_NOWAIT); /* libuv lets go of the last handles */
    free(fleet);
}

bool fleet_is_current(const struct fleet *fleet, struct error *err)
{
    return !fleet ||
           (replica_is_current(fleet->replica, err) &&
            (members_know_this_node(fleet->members) ||
             error_set(err, ERROR_UNAVAILABLE,
                       "node %s has not joined the fleet: it is starting, cannot write to Nomad, "
                       "shares its name with another, or the fleet has its %d nodes",
                       fleet->name, FLEET_NODES)));
}
