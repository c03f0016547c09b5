#include "server/protocol/limits.h"

#include "common/limits.h"
#include "common/text.h"

#include <inttypes.h>
#include <stddef.h>

#define DAY_S INT64_C(86400)

/* clang-format off */
#define NAMED(member) #member, offsetof(struct limits, member)
/* For a limit that can only be lowered: the guest, a format, an array or the API's schema is built
 * for its default and no more. */
#define UP_TO(ceiling, least) ceiling, least, ceiling

const struct limit LIMITS[] = {
    {NAMED(sessions), 64, 1, 100000, "Live sessions on this server"},
    {NAMED(sessions_starting), LIMIT_SESSIONS_STARTING, 1, 1000, "Sessions that start at once"},
    {NAMED(sessions_queued), LIMIT_SESSIONS_QUEUED, 1, 100000, "Sessions that wait to start"},
    {NAMED(free_disk_percent), LIMIT_FREE_DISK_PERCENT, 0, 100,
     "With less of the data folder's disk free, no session, snapshot or export starts"},
    {NAMED(snapshots), LIMIT_SNAPSHOTS, 1, 1000, "Snapshots of one session"},
    {NAMED(call_bytes), UP_TO(LIMIT_CALL_JSON, 4 * KIB), "A JSON body, or a message on a control socket"},
    {NAMED(list_items), UP_TO(LIMIT_LIST, 1), "The longest page of a list"},
    {NAMED(list_default_items), LIMIT_LIST_DEFAULT, 1, LIMIT_LIST, "A page with no `limit`", "list_items"},
    {NAMED(socket_ping_s), LIMIT_SOCKET_PING_S, 1, 3599, "From a WebSocket's last pong to its next ping"},
    {NAMED(socket_dead_s), LIMIT_SOCKET_DEAD_S, 2, 3600,
     "A connection that is silent or reads nothing for this long is closed"},
    {NAMED(idle_connections), 1024, 8, 30000,
     "Connections with no authorized request; past it, the oldest is closed"},
    {NAMED(token_connections), 1024, 1, 30000, "One token's open requests and WebSockets"},
    {NAMED(token_buffer_bytes), 256 * MIB, 4 * MIB, 64 * GIB,
     "One token's unfinished bodies and unread answers; past it, the largest are cut off"},

    {NAMED(session_ttl_s), UP_TO(LIMIT_SESSION_TTL_S, 1), "A session's longest life, however it is extended, without its time asleep"},
    {NAMED(session_default_ttl_s), LIMIT_SESSION_TTL_DEFAULT_S, 1, LIMIT_SESSION_TTL_S,
     "A session's life with no `ttl_s`, unless it sleeps", "session_ttl_s"},
    {NAMED(session_default_idle_s), LIMIT_SESSION_IDLE_DEFAULT_S, 1, LIMIT_SESSION_TTL_S,
     "How long it lives unused with no `idle_timeout_s`", "session_ttl_s"},
    {NAMED(session_sleep_s), UP_TO(LIMIT_SESSION_SLEEP_S, 1), "A session's longest sleep; then it ends"},
    {NAMED(session_disk_bytes), LIMIT_SESSION_DISK, MACHINE_DISK_MIN_MIB * MIB, MACHINE_DISK_MAX_MIB * MIB,
     "What a guest may write, in whole MiB"},
    {NAMED(screen_width), UP_TO(LIMIT_SCREEN_WIDTH, 640), "The widest screen"},
    {NAMED(screen_height), UP_TO(LIMIT_SCREEN_HEIGHT, 480), "The tallest screen"},
    {NAMED(fork), UP_TO(LIMIT_FORK, 1), "Children of one `fork`"},

    {NAMED(calls_in_flight), LIMIT_CALLS_IN_FLIGHT, 1, 256, "One token's unfinished calls in a session"},
    {NAMED(batch_calls), UP_TO(LIMIT_BATCH_CALLS, 1), "The `calls` of a batch or of a vendor's method"},
    {NAMED(type_characters), UP_TO(LIMIT_TYPE_CHARACTERS, 1), "The text of one `type`"},
    {NAMED(scroll_notches), UP_TO(LIMIT_SCROLL_NOTCHES, 1), "One `scroll`, along each axis"},
    {NAMED(settle_ms), LIMIT_SETTLE_MS, 100, LIMIT_WAIT_MS, "The longest that a call waits for an action to take effect"},
    {NAMED(exec_default_ms), LIMIT_EXEC_DEFAULT_MS, 1, LIMIT_SESSION_TTL_S * INT64_C(1000),
     "How long an `exec` runs with no `timeout_ms`"},
    {NAMED(exec_output_bytes), UP_TO(LIMIT_EXEC_OUTPUT, 1), "What a result has of stdout, and of stderr"},
    {NAMED(execs), UP_TO(LIMIT_EXECS, 1), "A session's commands in the foreground, and its terminals"},

    {NAMED(file_bytes), UP_TO(LIMIT_FILE, 1), "A file that is put, got or downloaded"},
    {NAMED(quarantine_bytes), LIMIT_QUARANTINE, 1, 1024 * GIB, "A session's held downloads"},
    {NAMED(kept_download_s), 30 * DAY_S, 1, 3650 * DAY_S, "How long a held download outlasts its session"},
    {NAMED(kept_downloads_bytes), 20 * GIB, 1, 1024 * (1024 * GIB),
     "The held downloads of a project's ended sessions; past it, the oldest are removed"},
    {NAMED(replay_bytes), UP_TO(LIMIT_REPLAY, 2 * MIB), "A replay; once it is full, calls are refused"},
    {NAMED(cdp_message_bytes), UP_TO(LIMIT_CDP_MESSAGE, 4 * KIB), "A message from a CDP client"},
    {NAMED(profile_bytes), UP_TO(LIMIT_PROFILE, MIB), "A browser profile that a session saves"},
    {NAMED(volume_bytes), LIMIT_VOLUME, MIB, LIMIT_VOLUME_MOST, "The largest `quota_bytes` of a volume, and its default"},

    {NAMED(viewers), LIMIT_VIEWERS, 1, 64, "A session's live views; an operator displaces the newest watcher"},
    {NAMED(cdp_clients), LIMIT_CDP_CLIENTS, 1, 64, "A session's CDP clients"},
    {NAMED(control_sockets), LIMIT_CONTROL_SOCKETS, 1, 128, "A session's control sockets, for each role"},
    {NAMED(egress_connections), LIMIT_EGRESS_CONNECTIONS, 1, 500, "A guest's connections through the proxy"},
    {NAMED(pending_approvals), LIMIT_PENDING_APPROVALS, 1, 256, "A session's approvals that wait for a person"},
    {0},
};
/* clang-format on */

/* The largest first. */
static const struct unit {
    const char *name;
    int64_t size;
} UNITS[] = {{"GiB", GIB}, {"MiB", MIB}, {"KiB", KIB}, {"", 1}};

const struct limit *limit_find(const char *name)
{
    for (const struct limit *limit = LIMITS; limit->name; limit++)
        if (text_equal(limit->name, name))
            return limit;
    return NULL;
}

bool limit_is_size(const struct limit *limit)
{
    return text_ends_with(limit->name, "_bytes");
}

int64_t limit_value(const struct limit *limit, const struct limits *limits)
{
    int64_t value;
    memcpy(&value, (const char *)limits + limit->offset, sizeof(value));
    return value;
}

char *limit_format(const struct limit *limit, int64_t value)
{
    const struct unit *unit = UNITS;
    while (unit->size > 1 && (!limit_is_size(limit) || value == 0 || value % unit->size))
        unit++;
    return xasprintf("%" PRId64 "%s", value / unit->size, unit->name);
}

bool limit_parse(const struct limit *limit, const char *text, int64_t *value, struct error *err)
{
    AUTO_FREE char *digits = xstrndup(text, strspn(text, "0123456789"));
    const char *rest = text + strlen(digits);
    rest += strspn(rest, " ");
    for (const struct unit *unit = UNITS; unit < UNITS + ARRAY_SIZE(UNITS); unit++) {
        uint64_t count;
        if ((unit->size == 1 || limit_is_size(limit)) && strcasecmp(rest, unit->name) == 0 &&
            text_to_unsigned(digits, (uint64_t)(INT64_MAX / unit->size), &count)) {
            *value = (int64_t)count * unit->size;
            return true;
        }
    }
    return error_set(err, ERROR_BAD_REQUEST, "the limit %s takes a whole number%s, not \"%.40s\"",
                     limit->name, limit_is_size(limit) ? " of bytes, KiB, MiB or GiB" : "", text);
}

static bool limit_read(const struct limit *limit, struct limits *limits, const json_t *settings,
                       struct error *err)
{
    int64_t most = limit->within ? limit_value(limit_find(limit->within), limits) : limit->most;
    int64_t value = json_get_integer(settings, limit->name, MIN(limit->preset, most));
    memcpy((char *)limits + limit->offset, &value, sizeof(value));
    if (value >= limit->least && value <= most)
        return true;
    AUTO_FREE char *from = limit_format(limit, limit->least);
    AUTO_FREE char *to = limit_format(limit, most);
    AUTO_FREE char *given = limit_format(limit, value);
    return error_set(err, ERROR_BAD_REQUEST, "the limit %s must be from %s to %s%s%s, not %s",
                     limit->name, from, to, limit->within ? ", which is " : "",
                     limit->within ? limit->within : "", given);
}

bool limits_read(struct limits *limits, const json_t *settings, struct error *err)
{
    for (const struct limit *limit = LIMITS; limit->name; limit++)
        if (!limit_read(limit, limits, settings, err))
            return false;
    if (limits->session_disk_bytes % MIB)
        return error_set(err, ERROR_BAD_REQUEST,
                         "the limit session_disk_bytes must be a whole number of MiB");
    return limits->socket_ping_s < limits->socket_dead_s ||
           error_set(err, ERROR_BAD_REQUEST,
                     "the limit socket_ping_s (%" PRId64
                     ") must be less than socket_dead_s (%" PRId64 ")",
                     limits->socket_ping_s, limits->socket_dead_s);
}

json_t *limits_to_json(const struct limits *limits)
{
    json_t *values = json_object();
    for (const struct limit *limit = LIMITS; limit->name; limit++)
        json_object_set_new(values, limit->name, json_integer(limit_value(limit, limits)));
    return values;
}

json_t *limits_describe(void)
{
    json_t *table = json_object();
    for (const struct limit *limit = LIMITS; limit->name; limit++)
        json_object_set_new(table, limit->name,
                            json_pack("{sI sI sI ss}", "default", (json_int_t)limit->preset,
                                      "minimum", (json_int_t)limit->least, "maximum",
                                      (json_int_t)limit->most, "description", limit->summary));
    return table;
}
