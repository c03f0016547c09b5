#include "server/daemon/webhook/webhook.h"

#include "common/log.h"
#include "common/text.h"
#include "common/timer.h"
#include "recorder/store/playback.h"
#include "recorder/store/store.h"
#include "server/daemon/store/tables.h"
#include "server/daemon/webhook/outbox.h"

#define TYPES                                                                            \
    "approval.requested,approval.decided,help.requested,download.held,download.removed," \
    "session.expiring,session.sleep_failed,volume.failed"
#define EVENTS_PER_READ 100
#define RETRY_MS 1000

/* How far the outbox has a session's events. The database has `seq` too, as of the last event that
 * went there. */
struct cursor {
    char *session;
    int64_t seq;
    int64_t seen;   /* the last event that the worker has sent */
    bool is_behind; /* so that what follows `seq` must be read from the replay */
    bool has_ended;
    TAILQ_ENTRY(cursor) in_webhook;
};

/* One page of a replay's events, on its way from a thread. */
struct reading {
    struct webhook *webhook;
    struct cursor *cursor; /* NULL while nothing is being read */
    bool is_last;          /* the session had ended when it began */
    json_t *page;
    int64_t last_seq;
    struct error err;
};

struct webhook {
    struct database *database;
    struct replays *replays;
    struct webhook_outbox *outbox;
    TAILQ_HEAD(, cursor) cursors;
    struct reading reading;
    struct timer catch_up;
    bool closed;
};

static bool is_wanted(const json_t *event)
{
    AUTO_FREE char *item = xasprintf(",%s,", json_get_string(event, "type", ""));
    return strstr("," TYPES ",", item);
}

static bool is_full(const struct webhook *webhook)
{
    return webhook_outbox_count(webhook->outbox) >= LIMIT_WEBHOOK_OUTBOX;
}

static void catch_up_in(struct webhook *webhook, uint64_t ms)
{
    if (!webhook->closed && !timer_running(&webhook->catch_up))
        timer_start(&webhook->catch_up, ms);
}

static struct cursor *cursor_find(const struct webhook *webhook, const char *session)
{
    struct cursor *cursor;
    TAILQ_FOREACH(cursor, &webhook->cursors, in_webhook)
        if (text_equal(cursor->session, session))
            break;
    return cursor;
}

static struct cursor *cursor_new(struct webhook *webhook, const char *session, int64_t seq)
{
    struct cursor *cursor = NEW(struct cursor);
    *cursor = (struct cursor){xstrdup(session), seq};
    TAILQ_INSERT_TAIL(&webhook->cursors, cursor, in_webhook);
    return cursor;
}

static void cursor_free(struct webhook *webhook, struct cursor *cursor)
{
    TAILQ_REMOVE(&webhook->cursors, cursor, in_webhook);
    free(cursor->session);
    free(cursor);
}

static void cursor_pass(struct webhook *webhook, struct cursor *cursor, json_t *event)
{
    cursor->seq = json_get_integer(event, "seq", 0);
    if (!is_wanted(event))
        return;
    webhook_outbox_add(webhook->outbox, event);
    store_cursor(webhook->database, cursor->session, cursor->seq);
}

static void read_page(void *owner, struct index *index)
{
    struct reading *reading = owner;
    struct event_query query = {reading->cursor->seq, EVENTS_PER_READ, TYPES};
    AUTO_PLAYBACK struct playback playback = {0};
    if (replay_store_read(replays_store(reading->webhook->replays), index, NULL,
                          reading->cursor->session, &playback, &reading->err))
        reading->page = playback_events(&playback, &query, &reading->err);
    reading->last_seq = playback.replay.scanned.chain.seq;
}

static void take_page(struct webhook *webhook, struct cursor *cursor, const json_t *page)
{
    size_t i;
    json_t *event;
    json_array_foreach(json_object_get(page, "items"), i, event) {
        json_object_del(event, "at_ms");
        json_object_set_new(event, "session", json_string(cursor->session));
        cursor_pass(webhook, cursor, event);
    }
}

static void on_page(void *owner, const struct error *refusal)
{
    struct reading *reading = owner;
    struct webhook *webhook = reading->webhook;
    struct cursor *cursor = STEAL(reading->cursor);
    json_auto_t *page = STEAL(reading->page);
    bool is_gone = !page && !refusal && reading->err.code == ERROR_NOT_FOUND;
    take_page(webhook, cursor, page);
    bool is_whole = is_gone || (page && !json_get_string(page, "next", NULL));
    if (is_whole) {
        cursor->seq = is_gone ? cursor->seen : MAX(cursor->seq, reading->last_seq);
        cursor->is_behind = cursor->has_ended || cursor->seq < cursor->seen;
    }
    if (is_whole && reading->is_last) {
        store_forget_cursor(webhook->database, cursor->session);
        cursor_free(webhook, cursor);
    } else if (!page) {
        /* A replay that cannot be read holds up no other. */
        TAILQ_REMOVE(&webhook->cursors, cursor, in_webhook);
        TAILQ_INSERT_TAIL(&webhook->cursors, cursor, in_webhook);
    }
    catch_up_in(webhook, page || is_gone ? 1 : RETRY_MS);
}

static void on_catch_up(void *owner)
{
    struct webhook *webhook = owner;
    struct cursor *cursor = TAILQ_FIRST(&webhook->cursors);
    while (cursor && !cursor->is_behind)
        cursor = TAILQ_NEXT(cursor, in_webhook);
    if (!cursor || webhook->reading.cursor)
        return;
    if (is_full(webhook)) {
        catch_up_in(webhook, RETRY_MS);
        return;
    }
    cursor->has_ended |= !replay_store_is_running(replays_store(webhook->replays), cursor->session);
    webhook->reading = (struct reading){webhook, cursor, cursor->has_ended};
    replays_submit(webhook->replays, read_page, on_page, &webhook->reading);
}

struct webhook *webhook_open(uv_loop_t *loop, const struct config *config,
                             struct database *database, struct replays *replays, struct error *err)
{
    json_auto_t *rows = store_cursors(database, err);
    if (!rows)
        return NULL;
    struct webhook *webhook = NEW(struct webhook);
    *webhook = (struct webhook){database, replays, webhook_outbox_new(loop, config, database)};
    TAILQ_INIT(&webhook->cursors);
    timer_init(&webhook->catch_up, loop, on_catch_up, webhook);
    size_t i;
    json_t *row;
    json_array_foreach(rows, i, row)
        cursor_new(webhook, json_string_value(json_array_get(row, 0)),
                   json_integer_value(json_array_get(row, 1)))
            ->is_behind = true;
    catch_up_in(webhook, 0);
    return webhook;
}

void webhook_close(struct webhook *webhook)
{
    if (!webhook)
        return;
    webhook->closed = true;
    timer_free(&webhook->catch_up);
    webhook_outbox_close(webhook->outbox);
}

void webhook_free(struct webhook *webhook)
{
    if (!webhook)
        return;
    struct cursor *cursor;
    TAILQ_FOREACH_SAFE(cursor, &webhook->cursors, in_webhook)
        cursor_free(webhook, cursor);
    webhook_outbox_free(webhook->outbox);
    free(webhook);
}

void webhook_note_event(struct webhook *webhook, json_t *event)
{
    if (!webhook)
        return;
    const char *session = json_get_string(event, "session", "");
    int64_t seq = json_get_integer(event, "seq", 0);
    if (seq <= 0) {
        if (is_wanted(event) && webhook_backlog(webhook) < 2 * LIMIT_WEBHOOK_OUTBOX)
            webhook_outbox_add(webhook->outbox, event);
        else if (is_wanted(event))
            log_warning("the webhook's outbox is full, so only the replays' log tells of a removed "
                        "download");
        return;
    }
    struct cursor *cursor = cursor_find(webhook, session);
    if (!cursor) {
        cursor = cursor_new(webhook, session, seq - 1);
        store_cursor(webhook->database, cursor->session, cursor->seq);
    }
    cursor->seen = seq;
    if (seq <= cursor->seq)
        return;
    cursor->is_behind |= seq != cursor->seq + 1 || (is_full(webhook) && is_wanted(event));
    if (cursor->is_behind)
        catch_up_in(webhook, 0);
    else
        cursor_pass(webhook, cursor, event);
}

void webhook_note_end(struct webhook *webhook, const char *session)
{
    struct cursor *cursor = webhook ? cursor_find(webhook, session) : NULL;
    if (!cursor)
        return;
    cursor->has_ended = cursor->is_behind = true;
    catch_up_in(webhook, 0);
}

int64_t webhook_backlog(const struct webhook *webhook)
{
    return webhook ? webhook_outbox_count(webhook->outbox) : 0;
}
