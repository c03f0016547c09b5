#include "server/server.h"

#include "common/crypto.h"
#include "common/file.h"
#include "common/limits.h"
#include "common/log.h"
#include "common/slice.h"
#include "server/api/feed.h"
#include "server/api/listener.h"
#include "server/api/tickets.h"
#include "server/egress/authority.h"
#include "server/fleet/fleet.h"
#include "server/machine/cache.h"
#include "server/mcp/peer.h"
#include "server/metrics/metrics.h"
#include "server/quarantine/quarantine.h"
#include "server/replays/replays.h"
#include "server/session/folder.h"
#include "server/session/images.h"
#include "server/session/pool.h"
#include "server/session/sessions.h"
#include "server/snapshots/snapshots.h"
#include "server/store/tokens.h"
#include "server/store/vault.h"
#include "server/webhook/webhook.h"

#include <string.h>
#include <sys/file.h>
#include <systemd/sd-daemon.h>

#define REVIEW_MS 1000

static const int STOP_SIGNALS[] = {SIGINT, SIGTERM};

struct run {
    struct server server;
    uv_signal_t signals[ARRAY_SIZE(STOP_SIGNALS)];
    uv_timer_t review;
    bool told_of_damage;
};

char *server_new_id(const struct server *server)
{
    char random[17];
    crypto_random_name(random, sizeof(random));
    const char *node = server->config->node;
    return node ? xasprintf("%s-%s", node, random) : xstrdup(random);
}

static bool lock_data_folder(int folder, const char *path, struct error *err)
{
    if (folder < 0)
        return error_errno(err, "%s", path);
    return flock(folder, LOCK_EX | LOCK_NB) == 0 ||
           error_set(err, ERROR_CONFLICT,
                     "another server is using %s; stop it, or choose another --data-dir", path);
}

static void on_replay_deleted(void *owner, const char *id)
{
    struct server *server = owner;
    quarantine_forget(server->quarantine, id);
    sessions_forget(server->sessions, id);
}

static bool open_storage(struct server *server, struct error *err)
{
    static const struct replays_ops REPLAYS = {on_replay_deleted};
    const char *data_dir = server->config->data_dir;
    AUTO_FREE char *authority = cache_authority_folder(err);
    return authority && folder_check_all(data_dir, err) &&
           (server->database = database_open(server->loop, data_dir, err)) &&
           (server->config->fleet || tokens_ensure_admin(server->database, data_dir, err)) &&
           (server->vault = vault_open(server->database, data_dir, err)) &&
           (server->authority = authority_open(authority, err)) &&
           (server->replays = replays_open(server->loop, data_dir, &REPLAYS, server, err)) &&
           replays_connect(server->replays, server->database, &server->config->archive, err);
}

static bool server_open(struct server *server, struct error *err)
{
    const struct server_config *config = server->config;
    machine_limits_enable();
    server->jobs = jobs_new(LIMIT_CALLS_IN_FLIGHT);
    server->feed = feed_new();
    server->peers = peers_new();
    server->metrics = metrics_new(server);
    server->sessions = sessions_new(server);
    server->pool = pool_new(server);
    server->quarantine = quarantine_new(server);
    server->listener = listener_new(server);
    if (!listener_open(server->listener, err) || !open_storage(server, err))
        return false;
    if (config->fleet && !(server->fleet = fleet_open(server, config->fleet, err)))
        return false;
    server->tickets = tickets_new(server->database);
    if (config->webhook_url && !(server->webhook = webhook_open(server, err)))
        return false;
    server->guest_ca =
        images_guest_ca(authority_certificate(server->authority), config->upstream_ca);
    server->images = images_new(server->loop, server->guest_ca);
    for (size_t i = 0; i < config->level_count; i++)
        if (!images_prepare_default(server->images, config->levels[i], err))
            return false;
    pool_review(server->pool);
    return snapshots_open(server, err) && sessions_adopt(server->sessions, err);
}

static void on_sessions_gone(void *owner)
{
    struct server *server = owner;
    uv_stop(server->loop);
}

static void on_signal(uv_signal_t *handle, int signal)
{
    struct run *run = handle->data;
    bool keep = signal == SIGTERM;
    log_info(keep ? "stopping; sessions run on" : "stopping, and ending the sessions");
    /* A second signal stops the server at once. */
    for (size_t i = 0; i < ARRAY_SIZE(run->signals); i++)
        uv_close((uv_handle_t *)&run->signals[i], NULL);
    sessions_shut_down(run->server.sessions, keep, on_sessions_gone, &run->server);
}

static void on_review(uv_timer_t *timer)
{
    struct run *run = timer->data;
    struct error err;
    if (database_check(run->server.database, &err)) {
        database_review(run->server.database);
    } else if (!run->told_of_damage) {
        log_error("%s", err.message);
        run->told_of_damage = true;
    }
}

static void serve(struct run *run)
{
    const struct server_config *config = run->server.config;
    for (size_t i = 0; i < ARRAY_SIZE(STOP_SIGNALS); i++) {
        run->signals[i].data = run;
        uv_signal_init(run->server.loop, &run->signals[i]);
        uv_signal_start(&run->signals[i], on_signal, STOP_SIGNALS[i]);
    }
    run->review.data = run;
    uv_timer_init(run->server.loop, &run->review);
    uv_timer_start(&run->review, on_review, REVIEW_MS, REVIEW_MS);
    bool ipv6 = strchr(config->listen_host, ':');
    printf("listening on %s://%s%s%s:%d\n", config->tls_cert ? "https" : "http", ipv6 ? "[" : "",
           config->listen_host, ipv6 ? "]" : "", listener_port(run->server.listener));
    fflush(stdout);
    sd_notify(0, "READY=1");
    slice_shorten();
    uv_run(run->server.loop, UV_RUN_DEFAULT);
    uv_close((uv_handle_t *)&run->review, NULL);
}

static void server_close(struct server *server)
{
    pool_close(server->pool);
    peers_free(server->peers);
    listener_close(server->listener);
    fleet_close(server->fleet);
    webhook_close(server->webhook);
    quarantine_close(server->quarantine);
    replays_close(server->replays);
    uv_run(server->loop, UV_RUN_DEFAULT);

    fleet_free(server->fleet);
    listener_free(server->listener);
    webhook_free(server->webhook);
    quarantine_free(server->quarantine);
    images_free(server->images);
    pool_free(server->pool);
    sessions_free(server->sessions);
    feed_free(server->feed);
    metrics_free(server->metrics);
    tickets_free(server->tickets);
    jobs_free(server->jobs);
    free(server->guest_ca);
    authority_free(server->authority);
    vault_close(server->vault);
    database_close(server->database);
    uv_run(server->loop, UV_RUN_DEFAULT); /* frees its handles */
}

bool server_run(const struct server_config *config, struct assets *assets, struct error *err)
{
    AUTO_CLOSE int folder = open(config->data_dir, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (!lock_data_folder(folder, config->data_dir, err))
        return false;
    struct run run = {.server = {.config = config, .loop = uv_default_loop(), .assets = assets}};
    bool opened = server_open(&run.server, err);
    if (opened)
        serve(&run);
    server_close(&run.server);
    return opened;
}
