/* A bounded log of a tab: its console's messages, or its requests. The oldest entries make room for
 * new ones. Each change moves the log's cursor on, so that a reader can ask for what is new. No I/O
 * happens here, and the caller gives the time. */
#pragma once

#include "common/list.h"
#include "server/worker/cdp/message.h"

#define CDP_LOG_ENTRIES_MAX 500
#define CDP_LOG_BYTES_MAX (256 * 1024)

struct cdp_log_entry {
    TAILQ_ENTRY(cdp_log_entry) in_log;
    json_t *item;
    char key[CDP_ID_SIZE]; /* may be empty */
    double started_s;      /* for the log's owner */
    int64_t cursor;        /* of its last change */
    size_t size;
};

struct cdp_log {
    TAILQ_HEAD(cdp_log_entries, cdp_log_entry) entries; /* oldest first */
    size_t count, size;
    int64_t cursor, dropped; /* of the last change, and of the last that can no longer be read */
};

typedef bool cdp_log_filter_fn(const json_t *item, const json_t *query);

/* A cursor starts from the time, so that one from a session's earlier worker is in the past. */
void cdp_log_init(struct cdp_log *log, int64_t wall_ms);
void cdp_log_free(struct cdp_log *log);

/* Steals `item`. `key` may be NULL. Other entries may be freed. */
struct cdp_log_entry *cdp_log_add(struct cdp_log *log, const char *key, json_t *item);
/* The newest entry with that key, or NULL. */
struct cdp_log_entry *cdp_log_find(const struct cdp_log *log, const char *key);
/* Steals `members`, and puts them in the entry's item. A null removes its member. */
void cdp_log_update(struct cdp_log *log, struct cdp_log_entry *entry, json_t *members);

/* `query` is {cursor?, limit?}, and whatever `wanted` reads. Gives {items, cursor, truncated}, with
 * the newest items if there are more than the limit. */
json_t *cdp_log_read(const struct cdp_log *log, const json_t *query, cdp_log_filter_fn *wanted);
