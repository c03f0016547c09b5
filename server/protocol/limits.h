/* The limits that an operator can set. One table gives `--limit`, the configuration file, /v1/info,
 * the help and the reference. The server owns one set, which never changes, and each worker has a
 * copy of the set that its session started with. */
#pragma once

#include "common/json.h"

/* Each is explained in the table. */
struct limits {
    int64_t sessions, sessions_starting, sessions_queued, free_disk_percent, snapshots;
    int64_t call_bytes, list_items, list_default_items, socket_ping_s, socket_dead_s;
    int64_t idle_connections, token_connections, token_buffer_bytes;

    int64_t session_ttl_s, session_default_ttl_s, session_default_idle_s, session_disk_bytes;
    int64_t session_sleep_s, screen_width, screen_height, fork;
    int64_t calls_in_flight, batch_calls, type_characters, scroll_notches, settle_ms;
    int64_t exec_default_ms, exec_output_bytes, execs;
    int64_t file_bytes, quarantine_bytes, replay_bytes, cdp_message_bytes, profile_bytes;
    int64_t volume_bytes, kept_download_s, kept_downloads_bytes;
    int64_t viewers, cdp_clients, control_sockets, egress_connections, pending_approvals;
};

struct limit {
    const char *name;
    size_t offset;
    int64_t preset, least, most;
    const char *summary;
    const char *within; /* an earlier limit that this one cannot pass, or NULL */
};

/* Ends with a zeroed entry. */
extern const struct limit LIMITS[];

/* NULL if there is none. */
const struct limit *limit_find(const char *name);
/* Whether its value is a number of bytes. */
bool limit_is_size(const struct limit *limit);
int64_t limit_value(const struct limit *limit, const struct limits *limits);
/* "16", or "2GiB": what limit_parse() reads. The caller frees it. */
char *limit_format(const struct limit *limit, int64_t value);
bool limit_parse(const struct limit *limit, const char *text, int64_t *value, struct error *err);

/* `settings` is {name: integer}, and may be NULL. What it lacks gets its default. */
bool limits_read(struct limits *limits, const json_t *settings, struct error *err);
/* {name: integer} */
json_t *limits_to_json(const struct limits *limits);
/* The table itself: {name: {default, minimum, maximum, description}}. */
json_t *limits_describe(void);

/* The part of a list that a client asks for: `limit` items after `cursor`, which is 0 at first. */
struct page {
    uint64_t cursor;
    size_t limit;
};
