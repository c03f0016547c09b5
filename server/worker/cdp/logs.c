#include "server/worker/cdp/logs.h"

#include "common/json.h"
#include "common/text.h"

/* Leaves each millisecond of an earlier worker's life this many changes. */
#define CHANGES_PER_MS 100

void cdp_log_init(struct cdp_log *log, int64_t wall_ms)
{
    *log = (struct cdp_log){.cursor = wall_ms * CHANGES_PER_MS};
    TAILQ_INIT(&log->entries);
}

static void entry_free(struct cdp_log *log, struct cdp_log_entry *entry)
{
    TAILQ_REMOVE(&log->entries, entry, in_log);
    log->count--;
    log->size -= entry->size;
    log->dropped = MAX(log->dropped, entry->cursor);
    json_decref(entry->item);
    free(entry);
}

void cdp_log_free(struct cdp_log *log)
{
    struct cdp_log_entry *entry;
    TAILQ_FOREACH_SAFE(entry, &log->entries, in_log)
        entry_free(log, entry);
}

static void entry_changed(struct cdp_log *log, struct cdp_log_entry *entry)
{
    log->size -= entry->size;
    entry->size = json_written_size(entry->item);
    log->size += entry->size;
    entry->cursor = ++log->cursor;
}

struct cdp_log_entry *cdp_log_add(struct cdp_log *log, const char *key, json_t *item)
{
    struct cdp_log_entry *entry = NEW(struct cdp_log_entry), *old;
    entry->item = item;
    text_copy(entry->key, sizeof(entry->key), key ? key : "");
    entry_changed(log, entry);
    TAILQ_FOREACH_SAFE(old, &log->entries, in_log) {
        if (log->count < CDP_LOG_ENTRIES_MAX && log->size <= CDP_LOG_BYTES_MAX)
            break;
        entry_free(log, old);
    }
    TAILQ_INSERT_TAIL(&log->entries, entry, in_log);
    log->count++;
    return entry;
}

struct cdp_log_entry *cdp_log_find(const struct cdp_log *log, const char *key)
{
    struct cdp_log_entry *entry;
    TAILQ_FOREACH_REVERSE(entry, &log->entries, cdp_log_entries, in_log)
    if (entry->key[0] && text_equal(entry->key, key))
        break;
    return entry;
}

void cdp_log_update(struct cdp_log *log, struct cdp_log_entry *entry, json_t *members)
{
    const char *name;
    json_t *value;
    json_object_foreach(members, name, value) {
        if (json_is_null(value))
            json_object_del(entry->item, name);
        else
            json_object_set(entry->item, name, value);
    }
    json_decref(members);
    entry_changed(log, entry);
}

json_t *cdp_log_read(const struct cdp_log *log, const json_t *query, cdp_log_filter_fn *wanted)
{
    int64_t since = json_get_integer(query, "cursor", 0);
    size_t limit = (size_t)json_get_integer(query, "limit", CDP_LOG_ENTRIES_MAX);
    bool truncated = log->dropped > since;
    json_t *items = json_array();
    const struct cdp_log_entry *entry;
    TAILQ_FOREACH_REVERSE(entry, &log->entries, cdp_log_entries, in_log)
    {
        if (entry->cursor <= since || !wanted(entry->item, query))
            continue;
        if (json_array_size(items) < limit)
            json_array_insert_new(items, 0, json_copy(entry->item));
        else
            truncated = true;
    }
    return json_pack("{so sI sb}", "items", items, "cursor", (json_int_t)log->cursor, "truncated",
                     truncated);
}
