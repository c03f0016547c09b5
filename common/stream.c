/* One stream of a link: its queue, its credit, and the frames that arrive for it. */
#include "common/link_private.h"

#include "common/json.h"

#define STREAM_WINDOW ((size_t)256 * 1024)
#define STREAM_CREDIT_MAX ((size_t)1 << 30)
#define STREAMS_FROM_PEER_MAX 1024

static struct stream *stream_new(struct link *link, uint32_t id)
{
    struct stream *stream = NEW(struct stream);
    *stream =
        (struct stream){.link = link, .id = id, .credit = STREAM_WINDOW, .allowed = STREAM_WINDOW};
    TAILQ_INSERT_TAIL(&link->streams, stream, in_link);
    link->streams_from_peer += !link_opened(link, id);
    return stream;
}

static void stream_leave_turn(struct stream *stream)
{
    if (stream->turn)
        TAILQ_REMOVE(stream->turn, stream, in_turn);
    stream->turn = NULL;
}

/* Nothing more is sent or delivered. The memory goes at the next sweep, when no caller can be
 * holding the stream any longer. */
static void stream_finish(struct stream *stream)
{
    stream_leave_turn(stream);
    buffer_free(&stream->queue);
    if (!stream->finished)
        stream->link->streams_from_peer -= !link_opened(stream->link, stream->id);
    stream->ops = NULL;
    stream->closed = stream->finished = true;
    link_wake(stream->link);
}

static bool is_data(enum link_frame_type type)
{
    return type == LINK_DATA || type == LINK_LAST;
}

static bool stream_next_frame(const struct stream *stream, struct link_frame *frame)
{
    struct error unused;
    return link_frame_parse(stream->queue.data, stream->queue.length, frame, &unused) ==
               PARSE_DONE &&
           (!is_data(frame->type) || frame->size <= stream->credit);
}

static void stream_take_turn(struct stream *stream)
{
    struct link_frame frame;
    if (stream->turn || !stream_next_frame(stream, &frame))
        return;
    stream->turn = stream->bulk ? &stream->link->bulk : &stream->link->urgent;
    TAILQ_INSERT_TAIL(stream->turn, stream, in_turn);
    link_wake(stream->link);
}

static void stream_enqueue(struct stream *stream, enum link_frame_type type, const void *payload,
                           size_t size)
{
    if (stream->closed || stream->link->broken)
        return;
    link_frame_write(&stream->queue, &(struct link_frame){type, stream->id, payload, size});
    stream->wants_drain |= stream_congested(stream);
    stream_take_turn(stream);
}

void stream_send_frame(struct stream *stream)
{
    struct link *link = stream->link;
    struct link_frame frame;
    stream_leave_turn(stream);
    if (!stream_next_frame(stream, &frame))
        return;
    link_frame_write(&link->output, &frame);
    buffer_consume(&stream->queue, LINK_HEADER_SIZE + frame.size);
    if (is_data(frame.type))
        stream->credit -= frame.size;
    if (stream->wants_drain)
        link_wake(link);
    trim(&stream->queue);
    if (frame.type == LINK_CLOSE)
        stream_finish(stream);
    else
        stream_take_turn(stream);
}

static void stream_grant(struct stream *stream, size_t size)
{
    AUTO_BUFFER struct buffer payload = {0};
    buffer_put_u32(&payload, (uint32_t)size);
    stream->allowed += size;
    link_post(stream->link, LINK_CREDIT, stream->id, &payload);
}

static void stream_repay(struct stream *stream)
{
    if (stream->paused || stream->finished || stream->unacknowledged < STREAM_WINDOW / 4)
        return;
    stream_grant(stream, stream->unacknowledged);
    stream->unacknowledged = 0;
}

void stream_report_closed(struct stream *stream, json_t *result, const struct error *err)
{
    const struct stream_ops *ops = stream->ops;
    stream_finish(stream);
    if (ops && ops->on_close)
        ops->on_close(stream->owner, result, err);
}

static json_t *parse_object(const struct link_frame *frame, struct error *err)
{
    json_auto_t *value = json_parse(frame->payload, frame->size, err);
    if (value && !json_is_object(value))
        error_set(err, ERROR_GUEST_FAILED, "a frame holds JSON that is not an object");
    return json_is_object(value) ? STEAL(value) : NULL;
}

static bool receive_open(struct link *link, const struct link_frame *frame, struct error *err)
{
    if (frame->stream != link->next_peer_id)
        return error_set(err, ERROR_GUEST_FAILED, "stream %u is out of order", frame->stream);
    json_auto_t *head = parse_object(frame, err);
    if (!head)
        return false;

    link->next_peer_id += 2;
    struct stream *stream = stream_new(link, frame->stream);
    if (link->streams_from_peer > STREAMS_FROM_PEER_MAX)
        stream_fail(stream, ERROR(ERROR_RATE_LIMITED, "too many streams are open"));
    else if (link->ops->on_open)
        link->ops->on_open(link->owner, stream, head);
    if (!stream->ops)
        stream_fail(stream, ERROR(ERROR_UNSUPPORTED, "the stream was not accepted"));
    return true;
}

static bool receive_data(struct stream *stream, const struct link_frame *frame, struct error *err)
{
    if (stream->peer_ended || frame->size > stream->allowed)
        return error_set(err, ERROR_GUEST_FAILED, "stream %u overran its credit", stream->id);
    stream->allowed -= frame->size;
    stream->unacknowledged += frame->size;

    const struct stream_ops *ops = stream->ops;
    struct buffer *message = &stream->message;
    bool last = frame->type == LINK_LAST;
    if (ops && ops->on_data) {
        ops->on_data(stream->owner, frame->payload, frame->size, last);
    } else if (ops && ops->on_message) {
        if (message->length + frame->size > ops->message_limit)
            return error_set(err, ERROR_GUEST_FAILED, "a message is longer than %zu bytes",
                             ops->message_limit);
        if (last && message->length == 0) {
            ops->on_message(stream->owner, frame->payload, frame->size);
        } else {
            buffer_append(message, frame->payload, frame->size);
            if (last) {
                ops->on_message(stream->owner, message->data, message->length);
                buffer_clear(message);
                trim(message);
            }
        }
    }
    stream_repay(stream);
    return true;
}

static bool receive_credit(struct stream *stream, const struct link_frame *frame, struct error *err)
{
    struct reader reader = reader_of(frame->payload, frame->size);
    stream->credit += reader_u32(&reader);
    if (stream->credit > STREAM_CREDIT_MAX)
        return error_set(err, ERROR_GUEST_FAILED, "stream %u got too much credit", stream->id);
    stream_take_turn(stream);
    return true;
}

static bool receive_close(struct stream *stream, const struct link_frame *frame, struct error *err)
{
    json_auto_t *object = parse_object(frame, err);
    if (!object)
        return false;
    if (frame->type == LINK_CLOSE) {
        stream_report_closed(stream, object, NULL);
    } else {
        struct error reason;
        error_from_json(&reason, object);
        stream_report_closed(stream, NULL, &reason);
    }
    return true;
}

bool stream_receive(struct link *link, const struct link_frame *frame, struct error *err)
{
    if (frame->type == LINK_OPEN)
        return receive_open(link, frame, err);

    struct stream *stream;
    TAILQ_FOREACH(stream, &link->streams, in_link)
        if (stream->id == frame->stream)
            break;
    if (!stream || stream->finished) {
        /* The peer may have sent a frame before it saw our close, so one for a closed stream is not
         * an error. */
        uint32_t next = link_opened(link, frame->stream) ? link->next_id : link->next_peer_id;
        return (frame->stream > 0 && frame->stream < next) ||
               error_set(err, ERROR_GUEST_FAILED, "stream %u was never opened", frame->stream);
    }

    if (is_data(frame->type))
        return receive_data(stream, frame, err);
    if (frame->type == LINK_CREDIT)
        return receive_credit(stream, frame, err);
    if (frame->type != LINK_END)
        return receive_close(stream, frame, err);
    if (!stream->peer_ended && stream->ops && stream->ops->on_end)
        stream->ops->on_end(stream->owner);
    stream->peer_ended = true;
    return true;
}

struct stream *stream_open(struct link *link, json_t *head, const struct stream_ops *ops,
                           void *owner)
{
    AUTO_BUFFER struct buffer payload = {0};
    json_write(&payload, head);
    json_decref(head);
    /* An oversized frame would end the whole link. Send a head with no op instead, so that the peer
     * refuses only this stream. */
    if (payload.length > LINK_JSON_MAX) {
        buffer_clear(&payload);
        buffer_append_text(&payload, "{}");
    }

    struct stream *stream = stream_new(link, link->next_id);
    link->next_id += 2;
    stream_accept(stream, ops, owner);
    link_post(link, LINK_OPEN, stream->id, &payload);
    return stream;
}

void stream_accept(struct stream *stream, const struct stream_ops *ops, void *owner)
{
    stream->ops = ops;
    stream->owner = owner;
    stream->bulk = ops->bulk;
}

void stream_write(struct stream *stream, const void *data, size_t size)
{
    for (size_t done = 0; done < size; done += LINK_DATA_MAX)
        stream_enqueue(stream, LINK_DATA, (const uint8_t *)data + done,
                       MIN(size - done, LINK_DATA_MAX));
}

void stream_send(struct stream *stream, const void *data, size_t size)
{
    size_t leading = size ? (size - 1) / LINK_DATA_MAX * LINK_DATA_MAX : 0;
    stream_write(stream, data, leading);
    stream_enqueue(stream, LINK_LAST, size ? (const uint8_t *)data + leading : NULL,
                   size - leading);
}

void stream_send_json(struct stream *stream, json_t *value)
{
    AUTO_BUFFER struct buffer text = {0};
    json_write(&text, value);
    json_decref(value);
    stream_send(stream, text.data, text.length);
}

void stream_end(struct stream *stream)
{
    stream_enqueue(stream, LINK_END, NULL, 0);
}

size_t stream_queued(const struct stream *stream)
{
    return stream->queue.length;
}

bool stream_congested(const struct stream *stream)
{
    return stream->queue.length >= STREAM_WINDOW;
}

void stream_pause(struct stream *stream)
{
    stream->paused = true;
}

void stream_resume(struct stream *stream)
{
    stream->paused = false;
    stream_repay(stream);
}

void stream_widen(struct stream *stream, uint32_t extra)
{
    stream_grant(stream, extra);
}

void stream_close(struct stream *stream, json_t *result)
{
    json_auto_t *object = result ? result : json_object();
    if (!stream)
        return;
    AUTO_BUFFER struct buffer payload = {0};
    json_write(&payload, object);
    if (payload.length > LINK_JSON_MAX) {
        stream_fail(stream,
                    ERROR(ERROR_TOO_LARGE, "the result is longer than %zu bytes", LINK_JSON_MAX));
        return;
    }
    stream_enqueue(stream, LINK_CLOSE, payload.data, payload.length);
    stream->ops = NULL;
    stream->closed = true;
    /* The peer may need credit to finish writing before it reads what we have queued. */
    stream_resume(stream);
}

void stream_fail(struct stream *stream, const struct error *err)
{
    if (!stream || stream->closed)
        return;
    json_auto_t *object = error_to_json(err);
    AUTO_BUFFER struct buffer payload = {0};
    json_write(&payload, object);
    link_post(stream->link, LINK_FAIL, stream->id, &payload);
    stream_finish(stream);
}
