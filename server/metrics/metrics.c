#include "server/metrics/metrics.h"

#include "common/clock.h"
#include "common/limits.h"
#include "common/text.h"
#include "server/api/listener.h"
#include "server/machine/cache.h"
#include "server/metrics/registry.h"
#include "server/session/pool.h"
#include "server/session/sessions.h"
#include "server/webhook/webhook.h"
#include "server/worker/methods.h"

#include <sys/statvfs.h>

enum {
    SESSIONS,
    SESSIONS_MAX,
    DRAINING,
    POOL_READY,
    POOL_SIZE,
    STARTS,
    ENDS,
    CALLS,
    CALL_ERRORS,
    REQUESTS,
    EGRESS,
    APPROVALS,
    DOWNLOADS,
    TAKEOVERS,
    WAITING,
    WEBHOOK,
    DISK_FREE,
    DISK_SIZE,
    CERTIFICATE,
    BUILD,
    STARTED,
    CPU,
    MEMORY,
};

/* clang-format off */
static const struct metric METRICS[] = {
    [SESSIONS] = {"deskbox_sessions", METRIC_GAUGE, "Live sessions.", {"phase", "isolation"}},
    [SESSIONS_MAX] = {"deskbox_sessions_max", METRIC_GAUGE, "The most that may live at once."},
    [DRAINING] = {"deskbox_draining", METRIC_GAUGE, "1 while the server starts no sessions."},
    [POOL_READY] = {"deskbox_pool_ready", METRIC_GAUGE, "Spare sessions that are ready."},
    [POOL_SIZE] = {"deskbox_pool_size", METRIC_GAUGE, "How many the pool should hold."},
    [STARTS] = {"deskbox_session_start_seconds", METRIC_HISTOGRAM,
                "From a session's creation until it runs.", {"isolation"}},
    [ENDS] = {"deskbox_sessions_ended_total", METRIC_COUNTER, "Sessions that are over.", {"state"}},
    [CALLS] = {"deskbox_call_seconds", METRIC_HISTOGRAM,
               "From a call's arrival at its worker to its outcome.", {"method"}},
    [CALL_ERRORS] = {"deskbox_call_errors_total", METRIC_COUNTER, "Calls that failed.",
                     {"method", "code"}},
    [REQUESTS] = {"deskbox_http_requests_total", METRIC_COUNTER, "HTTP answers.", {"route", "code"}},
    [EGRESS] = {"deskbox_egress_total", METRIC_COUNTER, "Verdicts on guests' traffic.", {"verdict"}},
    [APPROVALS] = {"deskbox_approvals_total", METRIC_COUNTER, "Approvals that reached a state.",
                   {"state"}},
    [DOWNLOADS] = {"deskbox_downloads_total", METRIC_COUNTER, "Downloads that reached a state.",
                   {"state"}},
    [TAKEOVERS] = {"deskbox_takeovers_total", METRIC_COUNTER, "Times that a person took control."},
    [WAITING] = {"deskbox_waiting", METRIC_GAUGE, "What waits for a person now.", {"kind"}},
    [WEBHOOK] = {"deskbox_webhook_backlog", METRIC_GAUGE, "Events that the webhook has yet to take."},
    [DISK_FREE] = {"deskbox_disk_free_bytes", METRIC_GAUGE, "Room on a folder's disk.", {"folder"}},
    [DISK_SIZE] = {"deskbox_disk_size_bytes", METRIC_GAUGE, "The size of that disk.", {"folder"}},
    [CERTIFICATE] = {"deskbox_tls_expiry_timestamp_seconds", METRIC_GAUGE,
                     "When the certificate in use expires."},
    [BUILD] = {"deskbox_build_info", METRIC_GAUGE, "Always 1.", {"version"}},
    [STARTED] = {"process_start_time_seconds", METRIC_GAUGE, "When the server started."},
    [CPU] = {"process_cpu_seconds_total", METRIC_COUNTER, "The server's CPU time, without sessions'."},
    [MEMORY] = {"process_resident_memory_bytes", METRIC_GAUGE, "The server's memory, without sessions'."},
};
/* clang-format on */

/* An event is counted if it has this type and, where one is given, this `state`. */
static const struct {
    const char *type, *state;
    size_t metric;
    const char *label;
} EVENTS[] = {
    {"egress.allowed", NULL, EGRESS, "allowed"},
    {"egress.denied", NULL, EGRESS, "denied"},
    {"egress.failed", NULL, EGRESS, "failed"},
    {"approval.requested", NULL, APPROVALS, "pending"},
    {"approval.decided", "allowed", APPROVALS, "allowed"},
    {"approval.decided", "denied", APPROVALS, "denied"},
    {"approval.decided", "expired", APPROVALS, "expired"},
    {"approval.decided", "cancelled", APPROVALS, "cancelled"},
    {"download.held", NULL, DOWNLOADS, "held"},
    {"download.released", NULL, DOWNLOADS, "released"},
    {"download.rejected", NULL, DOWNLOADS, "rejected"},
    {"download.removed", NULL, DOWNLOADS, "removed"},
    {"download.failed", NULL, DOWNLOADS, "failed"},
    {"control.takeover", NULL, TAKEOVERS},
};

struct metrics {
    struct server *server;
    struct registry *registry;
    int64_t started_ms;
    double cpu_s; /* as last reported */
};

struct metrics *metrics_new(struct server *server)
{
    struct registry *registry = registry_new(METRICS, ARRAY_SIZE(METRICS));
    for (size_t i = 0; i < ARRAY_SIZE(EVENTS); i++)
        registry_declare(registry, EVENTS[i].metric, EVENTS[i].label, NULL);
    for (size_t i = 0; i < server->config->level_count; i++)
        registry_declare(registry, STARTS, isolation_name(server->config->levels[i]), NULL);
    registry_declare(registry, ENDS, "ended", NULL);
    registry_declare(registry, ENDS, "failed", NULL);

    struct metrics *metrics = NEW(struct metrics);
    *metrics = (struct metrics){server, registry, clock_wall_ms()};
    return metrics;
}

void metrics_free(struct metrics *metrics)
{
    if (metrics)
        registry_free(metrics->registry);
    free(metrics);
}

void metrics_note_request(struct metrics *metrics, const struct route *route, int status)
{
    char name[128] = "none", code[16];
    if (route)
        snprintf(name, sizeof(name), "%s %s", route->verb, route->pattern);
    snprintf(code, sizeof(code), "%d", status);
    registry_add(metrics->registry, REQUESTS, name, code, 1);
}

void metrics_note_start(struct metrics *metrics, const json_t *record)
{
    int64_t created_ms;
    if (clock_parse(json_get_string(record, "created_at", ""), &created_ms))
        registry_add(metrics->registry, STARTS, json_get_string(record, "isolation", NULL), NULL,
                     (double)MAX(clock_wall_ms() - created_ms, 0) / 1e3);
}

void metrics_note_end(struct metrics *metrics, const json_t *record)
{
    bool ended = text_equal(json_get_string(record, "state", NULL), "ended");
    registry_add(metrics->registry, ENDS, ended ? "ended" : "failed", NULL, 1);
}

void metrics_note_event(struct metrics *metrics, const json_t *event)
{
    const char *type = json_get_string(event, "type", NULL);
    const char *state = json_get_string(json_object_get(event, "data"), "state", NULL);
    for (size_t i = 0; i < ARRAY_SIZE(EVENTS); i++)
        if (text_equal(type, EVENTS[i].type) &&
            (!EVENTS[i].state || text_equal(state, EVENTS[i].state)))
            registry_add(metrics->registry, EVENTS[i].metric, EVENTS[i].label, NULL, 1);
}

void metrics_note_calls(struct metrics *metrics, const json_t *calls)
{
    for (size_t i = 0; i < json_array_size(calls); i++) {
        const json_t *call = json_array_get(calls, i);
        const struct method *method = method_find(json_string_value(json_array_get(call, 0)));
        json_t *code = json_array_get(call, 1);
        json_int_t us = json_integer_value(json_array_get(call, 2));
        if (!method || us < 0 || us > LIMIT_SESSION_TTL_S * INT64_C(1000000))
            continue;
        registry_add(metrics->registry, CALLS, method->name, NULL, (double)us / 1e6);
        if (json_is_string(code)) {
            struct error known;
            json_auto_t *error = json_pack("{sO}", "code", code);
            error_from_json(&known, error);
            registry_add(metrics->registry, CALL_ERRORS, method->name, error_name(known.code), 1);
        }
    }
}

static void gauge_waiting(struct registry *registry, const json_t *waiting)
{
    static const char *const COUNTED[] = {"approvals", "downloads"};
    for (size_t i = 0; i < ARRAY_SIZE(COUNTED); i++)
        registry_add(registry, WAITING, COUNTED[i], NULL,
                     (double)MAX(json_get_integer(waiting, COUNTED[i], 0), 0));
    const json_t *help = json_object_get(waiting, "help");
    registry_add(registry, WAITING, "help", NULL, help && !json_is_null(help));
}

static void gauge_sessions(struct registry *registry, struct server *server)
{
    static const char *const PHASES[] = {[SESSION_QUEUED] = "queued",
                                         [SESSION_STARTING] = "starting",
                                         [SESSION_RESTORING] = "paused",
                                         [SESSION_RUNNING] = "running",
                                         [SESSION_ENDING] = "ending"};
    const struct server_config *config = server->config;
    for (size_t level = 0; level < config->level_count; level++) {
        const char *isolation = isolation_name(config->levels[level]);
        for (size_t phase = 0; phase < ARRAY_SIZE(PHASES); phase++)
            registry_declare(registry, SESSIONS, PHASES[phase], isolation);
    }
    gauge_waiting(registry, NULL);
    for (size_t phase = 0; phase < ARRAY_SIZE(PHASES); phase++)
        for (struct session *session = NULL;
             (session = sessions_next(server->sessions, session, phase));) {
            const json_t *record = session->record;
            bool paused = phase == SESSION_RUNNING &&
                          text_equal(json_get_string(record, "state", NULL), "paused");
            if (session->owned)
                registry_add(registry, SESSIONS, paused ? "paused" : PHASES[phase],
                             json_get_string(record, "isolation", NULL), 1);
            gauge_waiting(registry, json_object_get(record, "waiting"));
        }
    registry_add(registry, SESSIONS_MAX, NULL, NULL, (double)config->limits.sessions);
    registry_add(registry, DRAINING, NULL, NULL, sessions_closed(server->sessions));
    registry_add(registry, POOL_READY, NULL, NULL, (double)pool_ready(server->pool));
    registry_add(registry, POOL_SIZE, NULL, NULL, (double)config->pool);
}

static void gauge_disk(struct registry *registry, const char *name, const char *folder)
{
    struct statvfs disk;
    if (statvfs(folder, &disk) != 0)
        return;
    registry_add(registry, DISK_FREE, name, NULL, (double)(disk.f_bavail * disk.f_frsize));
    registry_add(registry, DISK_SIZE, name, NULL, (double)(disk.f_blocks * disk.f_frsize));
}

static void gauge_process(struct metrics *metrics)
{
    struct timespec used;
    clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &used);
    double cpu_s = (double)used.tv_sec + (double)used.tv_nsec / 1e9;
    registry_add(metrics->registry, CPU, NULL, NULL, cpu_s - metrics->cpu_s);
    metrics->cpu_s = cpu_s;
    size_t resident;
    if (uv_resident_set_memory(&resident) == 0)
        registry_add(metrics->registry, MEMORY, NULL, NULL, (double)resident);
    registry_add(metrics->registry, STARTED, NULL, NULL, (double)metrics->started_ms / 1e3);
    registry_add(metrics->registry, BUILD, PACKAGE_VERSION, NULL, 1);
}

void metrics_write(struct metrics *metrics, struct buffer *out)
{
    struct registry *registry = metrics->registry;
    struct server *server = metrics->server;
    AUTO_FREE char *cache = cache_folder();
    registry_forget_gauges(registry);
    gauge_sessions(registry, server);
    gauge_disk(registry, "data", server->config->data_dir);
    gauge_disk(registry, "cache", cache);
    gauge_process(metrics);
    registry_add(registry, WEBHOOK, NULL, NULL, (double)webhook_backlog(server->webhook));
    if (server->config->tls_cert)
        registry_add(registry, CERTIFICATE, NULL, NULL,
                     (double)listener_certificate_expiry_s(server->listener));
    registry_write(registry, out);
}
