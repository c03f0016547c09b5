#include "server/worker/observe.h"

#include "common/crypto.h"
#include "server/imaging/screenshot.h"
#include "server/worker/control.h"
#include "server/worker/events.h"
#include "server/worker/page_text.h"
#include "server/worker/settling.h"

#define QUIET_MS 16

/* `settle` says when the picture is taken, and is not a screenshot option. */
static bool parse_options(struct screenshot_options *options, json_t *params, struct error *err)
{
    json_auto_t *rest = json_copy(params);
    json_object_del(rest, "settle");
    return screenshot_options_parse(options, rest, err);
}

bool observe_check(struct worker *worker, json_t *params, struct error *err)
{
    json_t *observe = json_object_get(params, "observe");
    const struct picture *screen = mirror_picture(worker->mirror);
    int width = screen->width, height = screen->height;
    struct screenshot_options options;
    if (!json_is_object(observe) ||
        (fields_check(method_find("screenshot")->fields, observe, err) &&
         parse_options(&options, observe, err) &&
         screenshot_options_measure(&options, &width, &height, err)))
        return true;
    return error_prefix(err, "observe");
}

bool observe_wanted(const struct call *call)
{
    const json_t *observe = json_object_get(call->params, "observe");
    return observe && !json_is_false(observe) && !(call->method->flags & METHOD_NESTS);
}

static json_t *describe(const struct screenshot_options *options, const struct screenshot *shot,
                        const struct cursor *cursor)
{
    return json_pack("{so si ss si si so*}", "options", screenshot_options_to_json(options),
                     "encoding", SCREENSHOT_ENCODING, "sha256",
                     crypto_sha256(shot->bytes.data, shot->bytes.length).text, "width", shot->width,
                     "height", shot->height, "cursor",
                     options->cursor ? cursor_to_json(cursor) : NULL);
}

/* The replay's frame and the image are made side by side. The frame is one long piece of work and
 * a plain PNG many short ones, so this thread takes the frame and then helps with what is left. */
static bool take_screenshot(struct call *call, struct screenshot_options *options,
                            struct screenshot *shot, struct error *err)
{
    struct worker *worker = call->worker;
    const struct cursor *cursor = mirror_cursor(worker->mirror);
    bool recorded = true;
    if (screenshot_options_are_plain(options)) {
        screenshot_encoder_start(worker->encoder);
        recorded = events_frame(worker->events, err);
    } else {
        events_frame_start(worker->events);
    }
    bool rendered = screenshot_render_within(worker->encoder, options, cursor, shot, err);
    json_auto_t *data =
        rendered && !control_private(worker->control) ? describe(options, shot, cursor) : NULL;
    if (!recorded || !events_frame(worker->events, err) || !rendered)
        return false;
    if (!data)
        return true;
    if (!events_record(worker->events, "screenshot", call->actor, STEAL(data), err))
        return false;
    page_text_note_screenshot(worker->page_text);
    return true;
}

static json_t *deliver(struct call *call, enum screenshot_format format,
                       const struct screenshot *shot)
{
    json_int_t seq = events_seq(call->worker->events);
    if (call->raw_io) {
        raw_io_answer(call->raw_io,
                      json_pack("{ss sI sI sO*}", "type", screenshot_media_type(format), "size",
                                (json_int_t)shot->bytes.length, "seq", seq, "settled",
                                json_object_get(call->unsettled, "settled")));
        stream_write(call->raw_io->stream, shot->bytes.data, shot->bytes.length);
        return json_object();
    }
    AUTO_BUFFER struct buffer text = {0};
    crypto_base64_encode(&text, shot->bytes.data, shot->bytes.length);
    return json_pack(
        "{so ss si si sI}", "image", json_stringn_nocheck((char *)text.data, text.length), "format",
        screenshot_format_name(format), "width", shot->width, "height", shot->height, "seq", seq);
}

json_t *observe_now(struct call *call, json_t *params, struct error *err)
{
    struct worker *worker = call->worker;
    struct screenshot_options options;
    struct screenshot shot = {0};
    json_t *result = NULL;
    if (parse_options(&options, params, err) && take_screenshot(call, &options, &shot, err))
        result = deliver(call, options.format, &shot);
    buffer_free(&shot.bytes);
    if (call->caller.role & ROLES_AUTOMATE)
        worker->last_mark = settle_mark(worker->settle);
    return result;
}

static void on_settled(void *owner, const struct settle_result *settled, const struct error *why)
{
    struct call *call = owner;
    struct error err;
    call->settle = NULL;
    json_t *shot = why ? NULL : observe_now(call, json_object_get(call->params, "observe"), &err);
    if (!shot) {
        call_fail(call, why ? why : &err);
        return;
    }
    json_object_set_new(call->result, "screenshot", shot);
    json_object_del(call->result, "waiting_for");
    json_object_update_new(call->result, settling_describe(call->worker, settled));
    call_finish(call, STEAL(call->result));
}

/* Starts encoding early: a screen that has been still for a while is likely the final one. */
static void on_quiet_check(struct call *call)
{
    int64_t left_ms = QUIET_MS - settle_quiet_ms(call->worker->settle);
    if (left_ms <= 0)
        screenshot_encoder_warm(call->worker->encoder);
    call_set_timer(call, left_ms > 0 ? (uint64_t)left_ms : QUIET_MS, on_quiet_check);
}

void observe_after(struct call *call)
{
    struct screenshot_options options;
    struct error err;
    json_t *observe = json_object_get(call->params, "observe");
    if (parse_options(&options, observe, &err) && screenshot_options_are_plain(&options))
        call_set_timer(call, QUIET_MS, on_quiet_check);
    call->settle = settle_wait(
        call->worker->settle, SETTLE_UNTIL_SETTLED, call->mark,
        json_get_boolean(observe, "settle", true) ? SETTLE_DEFAULT_TIMEOUT : 0, on_settled, call);
}
