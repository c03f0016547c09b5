#include "server/worker/viewers.h"

#include "server/protocol/methods.h"
#include "server/worker/control.h"
#include "server/worker/events.h"
#include "server/worker/gate.h"
#include "server/worker/screen/vnc.h"
#include "server/worker/sleep.h"

#define INPUT_EVENT_MS 2000

struct viewer {
    struct viewers *viewers;
    struct vnc_viewer *vnc;
    json_t *actor;
    struct token token;
    struct stream *input; /* to the guest; closing it releases what this person holds down */
    struct sleep_hold hold;
    TAILQ_ENTRY(viewer) in_viewers;
};

struct viewers {
    struct worker *worker;
    struct vnc *vnc;
    struct stream *clipboard; /* the guest's copies, while a person holds control */
    uint64_t recorded_ms;
    TAILQ_HEAD(, viewer) all;
};

static bool viewer_in_control(const struct viewer *viewer)
{
    return control_holds(viewer->viewers->worker->control, &viewer->token);
}

/* The replay says that a person acted, and not which keys they pressed. */
static bool viewer_may_act(struct viewer *viewer)
{
    struct viewers *viewers = viewer->viewers;
    struct worker *worker = viewers->worker;
    struct error err;
    bool is_due = uv_now(worker->loop) - viewers->recorded_ms >= INPUT_EVENT_MS;
    if (!gate_pass(worker, &VNC_INPUT, viewer->actor, is_due ? "control.input" : NULL,
                   json_object(), &err))
        return false;
    events_note_person(worker->events);
    if (is_due)
        viewers->recorded_ms = uv_now(worker->loop);
    return true;
}

static void on_input_close(void *owner, json_t *result, const struct error *err)
{
    struct viewer *viewer = owner;
    viewer->input = NULL;
}

static void viewer_send(struct viewer *viewer, json_t *event)
{
    static const struct stream_ops OPS = {.on_close = on_input_close};
    json_auto_t *message = event;
    if (!viewer_may_act(viewer))
        return;
    if (!viewer->input)
        viewer->input = stream_open(viewer->viewers->worker->guest,
                                    json_pack("{ss}", "op", "person"), &OPS, viewer);
    if (stream_congested(viewer->input))
        stream_close(STEAL(viewer->input), NULL);
    else
        stream_send_json(viewer->input, STEAL(message));
}

static void on_key(void *owner, uint32_t keysym, bool down)
{
    viewer_send(owner, json_pack("{sI sb}", "keysym", (json_int_t)keysym, "down", down));
}

static void on_pointer(void *owner, int x, int y, unsigned buttons)
{
    viewer_send(owner, json_pack("{si si si}", "x", x, "y", y, "buttons", (int)buttons));
}

static void on_clipboard(void *owner, const char *text, size_t length)
{
    struct viewer *viewer = owner;
    if (viewer_may_act(viewer))
        worker_tell_guest(viewer->viewers->worker, json_pack("{ss so}", "op", "clipboard_set",
                                                             "text", json_lossy(text, length)));
}

static void on_gone(void *owner)
{
    struct viewer *viewer = owner;
    stream_close(viewer->input, NULL);
    sleep_release(&viewer->hold);
    TAILQ_REMOVE(&viewer->viewers->all, viewer, in_viewers);
    json_decref(viewer->actor);
    free(viewer);
}

struct viewers *viewers_new(struct worker *worker)
{
    static const struct vnc_ops OPS = {on_key, on_pointer, on_clipboard, on_gone};
    struct viewers *viewers = NEW(struct viewers);
    *viewers = (struct viewers){worker, vnc_new(worker->loop, worker->mirror, &OPS)};
    TAILQ_INIT(&viewers->all);
    return viewers;
}

static void viewer_check_control(struct viewer *viewer)
{
    bool in_control = viewer_in_control(viewer);
    if (!in_control)
        stream_close(STEAL(viewer->input), NULL);
    vnc_viewer_set_hidden(viewer->vnc,
                          control_private(viewer->viewers->worker->control) && !in_control);
}

/* At the limit, an operator replaces the newest viewer, so viewers cannot block a takeover. */
static bool make_room(struct viewers *viewers, const struct token *token, struct error *err)
{
    size_t count = 0;
    struct viewer *viewer, *newest = NULL;
    TAILQ_FOREACH(viewer, &viewers->all, in_viewers) {
        count++;
        if (!(viewer->token.role & ROLES_OPERATE))
            newest = viewer;
    }
    if (count < (size_t)viewers->worker->limits.viewers)
        return true;
    if (!newest || !(token->role & ROLES_OPERATE))
        return error_set(err, ERROR_RATE_LIMITED,
                         "the session already has %zu viewers; close one (limit viewers)", count);
    vnc_viewer_close(newest->vnc, ERROR(ERROR_RATE_LIMITED, "an operator needed this place"));
    on_gone(newest);
    return true;
}

/* Meanwhile the viewer has seen the screen as it was left. */
static void on_awake(void *owner, const struct error *err)
{
    struct viewer *viewer = owner;
    if (!err)
        return;
    vnc_viewer_close(viewer->vnc, err);
    on_gone(viewer);
}

void viewers_accept(struct worker *worker, struct stream *stream, json_t *head)
{
    struct viewers *viewers = worker->viewers;
    struct token token = token_from_actor(json_object_get(head, "actor"));
    struct error err;
    if (!make_room(viewers, &token, &err)) {
        stream_fail(stream, &err);
        return;
    }
    struct viewer *viewer = NEW(struct viewer);
    *viewer = (struct viewer){viewers, .actor = json_incref(json_object_get(head, "actor")), token};
    viewer->vnc = vnc_add_viewer(viewers->vnc, stream, viewer);
    TAILQ_INSERT_TAIL(&viewers->all, viewer, in_viewers);
    viewer_check_control(viewer);
    sleep_hold(worker, &viewer->hold, viewer->actor, on_awake, viewer);
}

void viewers_close_tokenless(struct viewers *viewers, const struct error *why)
{
    struct viewer *viewer;
    TAILQ_FOREACH_SAFE(viewer, &viewers->all, in_viewers)
        if (!*viewer->token.id) {
            vnc_viewer_close(viewer->vnc, why);
            on_gone(viewer);
        }
}

static void on_guest_copy(void *owner, const uint8_t *data, size_t size)
{
    struct viewers *viewers = owner;
    json_auto_t *text = json_lossy(data, size);
    struct viewer *viewer;
    TAILQ_FOREACH(viewer, &viewers->all, in_viewers)
        if (viewer_in_control(viewer))
            vnc_viewer_send_clipboard(viewer->vnc, json_string_value(text),
                                      json_string_length(text));
}

static void on_clipboard_close(void *owner, json_t *result, const struct error *err)
{
    struct viewers *viewers = owner;
    viewers->clipboard = NULL;
}

void viewers_check_control(struct viewers *viewers)
{
    static const struct stream_ops OPS = {.on_message = on_guest_copy,
                                          .message_limit = LIMIT_CLIPBOARD,
                                          .on_close = on_clipboard_close};
    struct worker *worker = viewers->worker;
    struct viewer *viewer;
    TAILQ_FOREACH(viewer, &viewers->all, in_viewers)
        viewer_check_control(viewer);
    viewers->recorded_ms = 0;
    stream_close(STEAL(viewers->clipboard), NULL);
    if (control_held(worker->control))
        viewers->clipboard =
            stream_open(worker->guest, json_pack("{ss}", "op", "clipboard_watch"), &OPS, viewers);
}
