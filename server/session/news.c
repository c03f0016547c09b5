#include "server/session/news.h"

#include "common/limits.h"
#include "common/text.h"
#include "server/api/feed.h"
#include "server/metrics/metrics.h"
#include "server/store/database.h"
#include "server/webhook/webhook.h"

void news_apply_status(struct session *session, const json_t *status)
{
    static const char *const FIELDS[] = {"controller", "waiting",  "page",   "policy",
                                         "expires_at", "expiring", "secrets"};
    bool changed = !json_equal(json_object_get(status, "expires_at"),
                               json_object_get(session->record, "expires_at"));
    for (size_t i = 0; i < ARRAY_SIZE(FIELDS); i++)
        json_object_set(session->record, FIELDS[i], json_object_get(status, FIELDS[i]));
    int64_t idle_s = json_get_integer(status, "idle_timeout_s", 0);
    if (idle_s > 0 && idle_s <= LIMIT_SESSION_TTL_S)
        json_object_set_new(session->record, "idle_timeout_s", json_integer(idle_s));
    bool on_disk = json_get_boolean(status, "on_disk", false);
    changed = changed || on_disk != json_get_boolean(session->record, "on_disk", false);
    json_object_set_new(session->record, "on_disk", json_boolean(on_disk));
    session->was_on_disk |= on_disk;

    const char *state = json_get_boolean(status, "paused", false) ? "paused" : "running";
    if (session->phase != SESSION_RUNNING ||
        (!changed && text_equal(state, json_get_string(session->record, "state", NULL))))
        return;
    json_object_set_new(session->record, "state", json_string(state));
    /* A power cut ends any session but one that is paused to disk. */
    database_set_durable(session->server->database, on_disk);
    session_save_eventually(session);
    database_set_durable(session->server->database, true);
}

static void store_approval(struct session *session, json_t *shown)
{
    /* Once it is decided, what was asked lives in the replay alone, where it can be erased. */
    json_auto_t *approval = json_copy(shown);
    if (!text_equal(json_get_string(approval, "state", NULL), "pending")) {
        json_object_del(approval, "params");
        json_object_del(approval, "body");
    }
    const char *id = json_get_string(approval, "id", "");
    if (text_after(id, session->id))
        database_owe(session->server->database,
                     "INSERT INTO approvals VALUES (?1, ?2, ?3, ?4, ?5, ?6)"
                     " ON CONFLICT (id) DO UPDATE SET state = ?5, document = ?6",
                     json_pack("[s s O s s O]", id, session->project,
                               json_object_get(session->record, "subject"), session->id,
                               json_get_string(approval, "state", ""), approval));
}

void news_cancel_approvals(struct session *session)
{
    database_owe(session->server->database,
                 "UPDATE approvals SET state = 'cancelled',"
                 " document = json_set(json_remove(document, '$.params', '$.body'),"
                 "   '$.state', 'cancelled')"
                 " WHERE session = ? AND +state = 'pending'",
                 json_pack("[s]", session->id));
}

static void on_event(struct session *session, json_t *event)
{
    const char *type = json_get_string(event, "type", "");
    json_object_set_new(event, "session", json_string(session->id));
    json_object_set_new(session->record, "seq", json_integer(json_get_integer(event, "seq", 0)));
    if (text_after(type, "approval."))
        store_approval(session, json_object_get(event, "data"));
    webhook_note_event(session->server->webhook, event);
    metrics_note_event(session->server->metrics, event);
    feed_publish(session->server->feed, session->record, event);
}

static void on_message(void *owner, const uint8_t *data, size_t size)
{
    struct session *session = owner;
    struct error err;
    json_auto_t *message = json_parse(data, size, &err);
    if (json_object_get(message, "seq"))
        on_event(owner, message);
    else if (json_object_get(message, "calls"))
        metrics_note_calls(session->server->metrics, json_object_get(message, "calls"));
    else
        news_apply_status(owner, message);
}

void news_follow(struct session *session)
{
    static const struct stream_ops OPS = {.on_message = on_message, .message_limit = 8 * MIB};
    stream_open(session->link, json_pack("{ss}", "op", "news"), &OPS, session);
}
