#include "server/daemon/sessions/event_stream.h"

#include "common/limits.h"
#include "common/text.h"
#include "server/daemon/feed/feed.h"
#include "server/daemon/metrics/metrics.h"
#include "server/daemon/sessions/life.h"
#include "server/daemon/sessions/sessions.h"
#include "server/daemon/store/database.h"
#include "server/daemon/store/tables.h"

static enum session_state state_of(const struct session_record *record, const json_t *status)
{
    if (session_record_wakes(record) && record->on_disk && json_is_object(record->asleep))
        return json_get_boolean(status, "waking", false) ? STATE_RUNNING : STATE_SLEEPING;
    return json_get_boolean(status, "paused", false) ? STATE_PAUSED : STATE_RUNNING;
}

void event_stream_take_status(struct session *session, const json_t *status)
{
    struct session_record *record = &session->record;
    AUTO_FREE char *old_expiry = xstrdup(record->expires_at ?: "");
    bool was_on_disk = record->on_disk;
    int64_t old_width = record->width, old_height = record->height;
    json_auto_t *old_firewall = json_incref(record->firewall);
    session_record_read(record, SESSION_REPORTED, status);
    if (record->width < 1 || record->width > LIMIT_SCREEN_WIDTH || record->height < 1 ||
        record->height > LIMIT_SCREEN_HEIGHT) {
        record->width = old_width;
        record->height = old_height;
    }
    int64_t idle_s = json_get_integer(status, "idle_timeout_s", 0);
    if (idle_s > 0 && idle_s <= LIMIT_SESSION_TTL_S)
        record->idle_timeout_s = idle_s;
    session->was_on_disk |= record->on_disk;
    linger_note_status(session, status);

    /* The row is written only for what the next daemon must know. */
    enum session_state state = state_of(record, status);
    bool same_firewall =
        old_firewall == record->firewall || json_equal(old_firewall, record->firewall);
    if (!(session->phase & (SESSION_RUNNING | SESSION_RESTORING)) ||
        (state == record->state && was_on_disk == record->on_disk && old_width == record->width &&
         old_height == record->height && same_firewall &&
         text_equal(old_expiry, record->expires_at ?: "")))
        return;
    record->state = state;
    /* A power cut ends any session but one that is paused to disk. */
    database_set_durable(session->sessions->database, record->on_disk);
    store_session_change(session->sessions->database, record);
    database_set_durable(session->sessions->database, true);
}

static void take_approval(struct session *session, json_t *shown)
{
    /* Once it is decided, what was asked lives in the replay alone, where it can be erased. */
    json_auto_t *approval = json_copy(shown);
    if (!text_equal(json_get_string(approval, "state", NULL), "pending")) {
        json_object_del(approval, "params");
        json_object_del(approval, "body");
    }
    if (text_after(json_get_string(approval, "id", ""), session->record.id))
        store_approval(session->sessions->database, session_record_ownership(&session->record),
                       approval);
}

static void on_event(struct session *session, json_t *event)
{
    json_object_set_new(event, "session", json_string(session->record.id));
    session->record.seq = json_get_integer(event, "seq", 0);
    if (text_after(json_get_string(event, "type", ""), "approval."))
        take_approval(session, json_object_get(event, "data"));
    feed_publish(session->sessions->feed, session_record_ownership(&session->record), event);
}

static void on_message(void *owner, const uint8_t *data, size_t size)
{
    struct session *session = owner;
    struct error err;
    json_auto_t *message = json_parse(data, size, &err);
    if (json_object_get(message, "seq"))
        on_event(owner, message);
    else if (json_object_get(message, "calls"))
        metrics_note_calls(session->sessions->metrics, json_object_get(message, "calls"));
    else if (json_object_get(message, "ending"))
        session_advance(session, ON_END);
    else
        event_stream_take_status(owner, message);
}

void event_stream_follow(struct session *session)
{
    static const struct stream_ops OPS = {.on_message = on_message, .message_limit = 8 * MIB};
    stream_open(session->link, json_pack("{ss}", "op", "news"), &OPS, session);
}
