#include "server/worker/events.h"

#include "common/clock.h"
#include "common/log.h"
#include "common/text.h"
#include "recorder/writer/allowance.h"
#include "recorder/writer/writer.h"
#include "server/imaging/cursor.h"
#include "server/worker/clients.h"
#include "server/worker/control.h"
#include "server/worker/screen/mirror.h"
#include "server/worker/secrets.h"

#define FRAME_MS 200
/* After a call, the screen is recorded as soon as it rests. The agent is then waiting for it to
 * settle, so the screenshot that follows finds its frame written. */
#define REST_MS 20
#define RESTS_PER_CALL 3
#define TALLY_MS 1000
/* For this long after a person's input, its effect is recorded at the full rate. */
#define PERSON_MS 2000

struct entry {
    int64_t seq;
    char *text;
    TAILQ_ENTRY(entry) in_backlog;
};

struct events {
    struct worker *worker;
    struct replay_writer *writer;
    struct mirror_listener listener;
    struct timer frame, rest, tick, tally;
    bool started, failing, sealed, pointer_moved, frames_slowed, frames_stopped;
    bool frame_failed; /* the last frame could not be written */
    uint64_t frame_bytes_charged;
    int64_t person_until_ms;
    int rests_left;
    struct allowances *allowances;
    TAILQ_HEAD(, entry) backlog;
    size_t backlog_size;
};

static void events_log_failure(struct events *events, const struct error *err)
{
    if (!events->failing && !events->sealed)
        log_error("recording: %s", err->message);
    events->failing = true;
}

static void on_tick(void *owner)
{
    struct events *events = owner;
    struct error err;
    if (!replay_writer_tick(events->writer, &err))
        events_log_failure(events, &err);
}

static void events_tick_soon(struct events *events)
{
    if (!timer_running(&events->tick))
        timer_start(&events->tick, REPLAY_TICK_MS);
}

static bool follows_person(const struct events *events)
{
    return clock_monotonic_ms() < events->person_until_ms;
}

void events_frame_start(struct events *events)
{
    if (!control_private(events->worker->control))
        replay_writer_start_frame(events->writer, mirror_picture(events->worker->mirror));
}

bool events_frame(struct events *events, struct error *err)
{
    struct worker *worker = events->worker;
    if (!events->pointer_moved)
        timer_stop(&events->frame);
    timer_stop(&events->rest);
    if (control_private(worker->control))
        return true;
    events_tick_soon(events);
    events->frame_failed =
        !replay_writer_frame(events->writer, mirror_picture(worker->mirror), err);

    /* A screenshot's frame is never refused, but it uses the allowance like a background frame. */
    uint64_t bytes = replay_writer_frame_bytes(events->writer);
    if (!follows_person(events))
        allowances_charge_frame(events->allowances, bytes - events->frame_bytes_charged,
                                clock_monotonic_ms());
    events->frame_bytes_charged = bytes;
    return !events->frame_failed;
}

bool events_check_screen(struct events *events, struct error *err)
{
    return !events->frame_failed || events_frame(events, err);
}

static void record_background_frame(struct events *events)
{
    /* Background frames stop at half of the size limit; the rest is for calls and screenshots. */
    bool stopped = replay_writer_is_half_full(events->writer) && !follows_person(events);
    if (stopped && !events->frames_stopped)
        events_note(events, "recording.slowed", NULL, json_pack("{sn}", "interval_ms"));
    events->frames_stopped |= stopped;
    struct error err;
    if (!stopped && !events_frame(events, &err))
        events_log_failure(events, &err);
    /* Encoding took time. Without this, libuv's stale clock would lengthen the next sleep, and so
     * the wait for the screen to settle. */
    uv_update_time(events->worker->loop);
}

void events_note_person(struct events *events)
{
    if (!follows_person(events))
        timer_start(&events->frame, FRAME_MS);
    events->person_until_ms = clock_monotonic_ms() + PERSON_MS;
}

static void on_frame_due(void *owner)
{
    struct events *events = owner;
    struct worker *worker = events->worker;
    record_background_frame(events);

    /* Only a person's pointer is recorded here; an agent's is in its calls. */
    const struct cursor *cursor = mirror_cursor(worker->mirror);
    if (events->pointer_moved && !control_private(worker->control))
        events_note(events, "pointer", control_actor(worker->control),
                    json_pack("{si si}", "x", cursor->x, "y", cursor->y));
    events->pointer_moved = false;
}

static void on_rest(void *owner)
{
    struct events *events = owner;
    events->rests_left--;
    record_background_frame(events);
}

static void schedule_frame(struct events *events)
{
    if (follows_person(events)) {
        timer_start(&events->frame, FRAME_MS);
        return;
    }
    int64_t wait_ms = allowances_frame_wait_ms(events->allowances, clock_monotonic_ms());
    timer_start(&events->frame, (uint64_t)MAX(FRAME_MS, wait_ms));
    /* The flag stays set until the allowance has recovered, so that the event is written once. */
    if (wait_ms > FRAME_MS && !events->frames_slowed)
        events_note(events, "recording.slowed", NULL,
                    json_pack("{sI}", "interval_ms", (json_int_t)wait_ms));
    events->frames_slowed = wait_ms > (events->frames_slowed ? 0 : FRAME_MS);
}

static void on_frame(void *owner, const struct mirror_change *change)
{
    struct events *events = owner;
    events->pointer_moved |= change->moved && control_held(events->worker->control);
    if ((change->pixels || events->pointer_moved) && !timer_running(&events->frame))
        schedule_frame(events);
    if (change->pixels && !change->caret && events->rests_left > 0 && !events->frames_slowed)
        timer_start(&events->rest, REST_MS);
}

static void on_tally_due(void *owner)
{
    struct events *events = owner;
    for (json_t *tally; (tally = allowances_take_tally(events->allowances));)
        events_note(events, "recording.omitted", NULL, tally);
}

struct events *events_new(struct worker *worker)
{
    struct events *events = NEW(struct events);
    *events = (struct events){worker, replay_writer_prepare(), .listener = {on_frame, events},
                              .allowances = allowances_new()};
    TAILQ_INIT(&events->backlog);
    timer_init(&events->frame, worker->loop, on_frame_due, events);
    timer_init(&events->rest, worker->loop, on_rest, events);
    timer_init(&events->tick, worker->loop, on_tick, events);
    timer_init(&events->tally, worker->loop, on_tally_due, events);
    return events;
}

void events_warm(struct events *events)
{
    replay_writer_encode_ahead(events->writer, mirror_picture(events->worker->mirror));
}

bool events_start(struct events *events, struct error *err)
{
    struct worker *worker = events->worker;
    events->started =
        replay_writer_begin(events->writer, worker->replay, worker->order.credentials, err);
    if (events->started)
        mirror_listen(worker->mirror, &events->listener);
    return events->started;
}

void events_close(struct events *events, json_t *actor, json_t *data)
{
    if (!events->started) {
        json_decref(data);
        return;
    }
    struct error err;
    if (timer_running(&events->frame))
        on_frame_due(events);
    on_tally_due(events);
    events_note(events, "session.ended", actor, data);
    if (!replay_writer_seal(events->writer, &err))
        events_log_failure(events, &err);
    events->sealed = true;
}

static void backlog_add(struct events *events, int64_t seq, const char *text)
{
    struct entry *entry = NEW(struct entry);
    *entry = (struct entry){seq, xstrdup(text)};
    TAILQ_INSERT_TAIL(&events->backlog, entry, in_backlog);
    events->backlog_size += strlen(text);
    TAILQ_FOREACH_SAFE(entry, &events->backlog, in_backlog) {
        if (events->backlog_size <= LIMIT_EVENT_BACKLOG)
            break;
        TAILQ_REMOVE(&events->backlog, entry, in_backlog);
        events->backlog_size -= strlen(entry->text);
        free(entry->text);
        free(entry);
    }
}

void events_resend(const struct events *events, int64_t seq,
                   void (*send)(void *owner, json_t *event, const char *text), void *owner)
{
    const struct entry *entry;
    TAILQ_FOREACH(entry, &events->backlog, in_backlog) {
        json_auto_t *event = entry->seq > seq ? json_loads(entry->text, 0, NULL) : NULL;
        if (event)
            send(owner, event, entry->text);
    }
}

/* Sockets get a long event without its long members. The replay has it whole. */
static json_t *abridged(json_t *data)
{
    json_t *brief = json_pack("{sb}", "truncated", true);
    const char *name;
    json_t *value;
    json_object_foreach(data, name, value)
        if (json_written_size(value) <= KIB)
            json_object_set(brief, name, value);
    return brief;
}

static void events_publish(struct events *events, const char *type, json_t *actor, json_t *data)
{
    struct worker *worker = events->worker;
    int64_t seq = events_seq(events);
    json_auto_t *event = json_pack("{sI so ss sO sO}", "seq", (json_int_t)seq, "time",
                                   json_time(replay_writer_time_ms(events->writer)), "type", type,
                                   "actor", actor, "data", data);
    AUTO_BUFFER struct buffer text = {0};
    json_write(&text, event);
    /* Whoever decides an approval must see all of it. */
    if (text.length > LIMIT_EVENT_DATA && !text_after(type, "approval.")) {
        json_object_set_new(event, "data", abridged(data));
        buffer_clear(&text);
        json_write(&text, event);
    }
    backlog_add(events, seq, buffer_text(&text));
    clients_publish(worker->clients, event, buffer_text(&text));
    if (worker->event_stream && stream_queued(worker->event_stream) < LIMIT_SOCKET_QUEUE)
        stream_send(worker->event_stream, text.data, text.length);
}

/* Only whoever holds control is known to be a person. An admin who drives counts as an agent. */
static json_t *actor_of(const struct worker *worker, const char *type, json_t *actor)
{
    if (!actor)
        return json_pack("{ss}", "kind", "system");
    struct token token = token_from_actor(actor);
    bool decides = text_equal(type, "approval.decided") || text_after(type, "download.") ||
                   text_equal(type, "policy.changed") || text_equal(type, "control.handback");
    const char *kind =
        control_holds(worker->control, &token) || text_equal(type, "control.takeover") ? "human"
        : token.role == ROLE_ADMIN && !decides                                         ? "agent"
                                                                                       : NULL;
    json_t *who = kind ? json_copy(actor) : json_incref(actor);
    if (kind)
        json_object_set_new(who, "kind", json_string(kind));
    return who;
}

bool events_record(struct events *events, const char *type, json_t *actor, json_t *data,
                   struct error *err)
{
    struct worker *worker = events->worker;
    json_auto_t *given = data;
    if (!allowances_admit(events->allowances, type, actor, given, clock_monotonic_ms())) {
        if (!timer_running(&events->tally))
            timer_start(&events->tally, TALLY_MS);
        return error_set(err, ERROR_RATE_LIMITED,
                         "the guest causes %s events faster than they may be recorded", type);
    }
    if (text_equal(type, "call"))
        events->rests_left = RESTS_PER_CALL;
    json_auto_t *who = actor_of(worker, type, actor);
    json_auto_t *clean = secrets_mask(worker, json_incref(given));
    if (replay_writer_event(events->writer, type, who, clean, err) < 0) {
        events_log_failure(events, err);
        return false;
    }
    events->failing = false;
    events_tick_soon(events);
    events_publish(events, type, who, clean);
    return true;
}

void events_note(struct events *events, const char *type, json_t *actor, json_t *data)
{
    struct error err;
    events_record(events, type, actor, data, &err);
}

int64_t events_seq(const struct events *events)
{
    return replay_writer_seq(events->writer);
}
