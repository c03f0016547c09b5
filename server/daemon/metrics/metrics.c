#include "server/daemon/metrics/metrics.h"

#include "common/clock.h"
#include "common/limits.h"
#include "common/text.h"
#include "server/daemon/metrics/registry.h"
#include "server/machine/image/cache.h"
#include "server/protocol/methods.h"

#include <sys/statvfs.h>
#include <uv.h>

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
    const struct config *config;
    struct registry *registry;
    int64_t started_ms;
    double cpu_s; /* as last reported */
};

static void gauge_waiting(struct registry *registry, const json_t *waiting)
{
    static const char *const COUNTED[] = {"approvals", "downloads"};
    for (size_t i = 0; i < ARRAY_SIZE(COUNTED); i++)
        registry_add(registry, WAITING, COUNTED[i], NULL,
                     (double)MAX(json_get_integer(waiting, COUNTED[i], 0), 0));
    const json_t *help = json_object_get(waiting, "help");
    registry_add(registry, WAITING, "help", NULL, help && !json_is_null(help));
}

static void reset_gauges(struct metrics *metrics)
{
    static const char *const PHASES[] = {"queued",   "starting", "paused",
                                         "sleeping", "running",  "ending"};
    registry_forget_gauges(metrics->registry);
    for (size_t level = 0; level < metrics->config->level_count; level++)
        for (size_t i = 0; i < ARRAY_SIZE(PHASES); i++)
            registry_declare(metrics->registry, SESSIONS, PHASES[i],
                             ISOLATION_NAMES[metrics->config->levels[level]]);
    gauge_waiting(metrics->registry, NULL);
}

struct metrics *metrics_new(const struct config *config)
{
    struct registry *registry = registry_new(METRICS, ARRAY_SIZE(METRICS));
    for (size_t i = 0; i < ARRAY_SIZE(EVENTS); i++)
        registry_declare(registry, EVENTS[i].metric, EVENTS[i].label, NULL);
    for (size_t i = 0; i < config->level_count; i++)
        registry_declare(registry, STARTS, ISOLATION_NAMES[config->levels[i]], NULL);
    registry_declare(registry, ENDS, "ended", NULL);
    registry_declare(registry, ENDS, "failed", NULL);

    struct metrics *metrics = NEW(struct metrics);
    *metrics = (struct metrics){config, registry, clock_wall_ms()};
    reset_gauges(metrics);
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

void metrics_note_start(struct metrics *metrics, const struct session_record *record)
{
    int64_t created_ms;
    if (clock_parse(record->created_at, &created_ms))
        registry_add(metrics->registry, STARTS, ISOLATION_NAMES[record->isolation], NULL,
                     (double)MAX(clock_wall_ms() - created_ms, 0) / 1e3);
}

void metrics_note_end(struct metrics *metrics, const struct session_record *record)
{
    registry_add(metrics->registry, ENDS, SESSION_STATE_NAMES[record->state], NULL, 1);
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

void metrics_count_session(struct metrics *metrics, const char *phase,
                           const struct session_record *record)
{
    registry_add(metrics->registry, SESSIONS, phase, ISOLATION_NAMES[record->isolation], 1);
    gauge_waiting(metrics->registry, record->waiting);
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

void metrics_write(struct metrics *metrics, const struct gauges *gauges, struct buffer *out)
{
    struct registry *registry = metrics->registry;
    const struct config *config = metrics->config;
    AUTO_FREE char *cache = cache_folder();
    registry_add(registry, SESSIONS_MAX, NULL, NULL, (double)config->limits.sessions);
    registry_add(registry, DRAINING, NULL, NULL, gauges->draining);
    registry_add(registry, POOL_READY, NULL, NULL, (double)gauges->pool_ready);
    registry_add(registry, POOL_SIZE, NULL, NULL, (double)config->pool);
    gauge_disk(registry, "data", config->data_dir);
    gauge_disk(registry, "cache", cache);
    gauge_process(metrics);
    registry_add(registry, WEBHOOK, NULL, NULL, (double)gauges->webhook_backlog);
    if (config->tls_cert)
        registry_add(registry, CERTIFICATE, NULL, NULL, (double)gauges->certificate_expiry_s);
    registry_write(registry, out);
    reset_gauges(metrics);
}
