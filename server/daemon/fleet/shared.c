#include "server/daemon/fleet/shared.h"

#include "common/clock.h"
#include "common/limits.h"
#include "common/text.h"
#include "server/daemon/fleet/variables.h"
#include "server/daemon/store/tokens.h"

char *record_variable(const char *kind, const char *project, const char *name)
{
    AUTO_FREE char *folder = xasprintf(RECORDS_PREFIX "%s", kind);
    /* A token's variable ignores the project: its id is unique, and a child token has only its
     * parent's id to find it by. */
    return variable_name(folder, text_equal(kind, "token") ? "" : project, name);
}

static json_t *record_at(const json_t *entries, const char *variable)
{
    return json_object_get(json_object_get(entries, variable), "record");
}

/* Deleting a token ends the tokens of its sessions, so an expired one stays for as long as a
 * session can live and sleep. */
#define KEPT_EXPIRED_MS ((2 * LIMIT_SESSION_TTL_S + LIMIT_SESSION_SLEEP_S) * INT64_C(1000))

static bool is_long_expired(const json_t *record, int64_t now_ms)
{
    int64_t expires_ms;
    return text_equal(json_get_string(record, "kind", NULL), "token") &&
           clock_parse(json_get_string(json_object_get(record, "document"), "expires_at", ""),
                       &expires_ms) &&
           expires_ms + KEPT_EXPIRED_MS < now_ms;
}

static bool record_counts(const json_t *entries, const json_t *record)
{
    if (!text_equal(json_get_string(record, "kind", NULL), "token"))
        return record;
    for (size_t steps = json_object_size(entries); record && steps; steps--) {
        const char *parent = json_get_string(record, "parent", "");
        if (text_equal(parent, TOKENS_FIRST_ADMIN))
            return true;
        AUTO_FREE char *variable = record_variable("token", "", parent);
        record = record_at(entries, variable);
    }
    return false;
}

bool shared_store(struct records *records, json_t *entries, int64_t now_ms, json_t *obsolete,
                  struct error *err)
{
    json_auto_t *counting = json_array();
    const char *variable;
    json_t *entry;
    json_object_foreach(entries, variable, entry) {
        const json_t *record = json_object_get(entry, "record");
        bool counts = record_counts(entries, record);
        if (counts)
            json_array_append(counting, entry);
        if (record && (!counts || is_long_expired(record, now_ms)))
            json_array_append_new(obsolete, json_string(variable));
    }
    return records_mirror(records, counting, err);
}
