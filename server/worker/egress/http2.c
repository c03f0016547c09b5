#include "common/clock.h"
#include "common/limits.h"
#include "common/timer.h"
#include "server/worker/egress/http2_stream.h"

/* A stream's window is credited only as its owner takes the bytes. The connection's is credited on
 * arrival, so that a stream that waits holds up no other. */
#define STREAM_WINDOW (256 * KIB)
#define CONNECTION_WINDOW (64 * MIB)
/* A few long bodies get a window that fills the line to a distant site. */
#define WIDE_WINDOW (4 * MIB)
#define WIDE_WINDOWS_MAX 8

/* A head up to this size still gets a refusal that names HTTP_HEAD_MAX. */
#define HEADER_BLOCK_MAX (2 * HTTP_HEAD_MAX)
#define FIELD_OVERHEAD 32 /* RFC 9113, section 6.5.2 */
#define CONTINUATIONS_MAX 8
#define RESETS_BURST 500
#define RESET_INTERVAL_MS 40
#define QUEUED_FRAMES_MAX 1024
#define WRITE_SIZE (64 * KIB)
#define IDLE_MS 120000
#define SETTINGS_MS 25000

struct http2 {
    nghttp2_session *session;
    struct transport *wire; /* NULL once closed */
    void (*wire_callback)(void *owner);
    void *wire_owner;
    struct http2_usage *usage;
    const struct http2_ops *ops;
    void *owner;

    TAILQ_HEAD(, http2_stream) streams;
    size_t stream_count;
    struct timer wake, idle;
    bool has_settings, draining, requires_http1;
    bool busy; /* callbacks are running, so nothing may be freed */
    bool over;
    struct error problem;
    int64_t resets_paid_ms; /* when the resets so far will have been made up for */
};

static bool is_server(const struct http2 *http2)
{
    return http2->ops->on_stream;
}

static void wake(struct http2 *http2)
{
    if (!timer_running(&http2->wake))
        timer_start(&http2->wake, 0);
}

static struct http2_stream *find(const struct http2 *http2, int32_t id)
{
    struct http2_stream *stream;
    TAILQ_FOREACH(stream, &http2->streams, link)
        if (id && stream->id == id && !stream->closed)
            break;
    return stream;
}

/* Ends the connection for the peer's fault. Returns what makes nghttp2 stop reading. */
static int reject(struct http2 *http2, uint32_t code, const char *problem)
{
    if (!http2->problem.code)
        error_set(&http2->problem, ERROR_BAD_REQUEST, "%s", problem);
    nghttp2_submit_goaway(http2->session, NGHTTP2_FLAG_NONE,
                          nghttp2_session_get_last_proc_stream_id(http2->session), code,
                          (const uint8_t *)problem, strlen(problem));
    http2->over = true;
    return NGHTTP2_ERR_CALLBACK_FAILURE;
}

/* A site's whole reply stands whatever follows it. A request does not: its sender has given up. */
static void mark_closed(struct http2_stream *stream, const char *reason)
{
    struct transport *transport = &stream->transport;
    if (stream->closed)
        return;
    transport->failed = !stream->finished || (is_server(stream->http2) && !stream->sent_end);
    error_set(&transport->error, ERROR_INTERNAL, "%s", reason);
    transport->ended = transport->write_closed = stream->closed = stream->changed = true;
    buffer_free(&transport->output);
}

void http2_reset(struct transport *transport, uint32_t code)
{
    struct http2_stream *stream = transport->http2;
    if (stream->closed)
        return;
    if (stream->id)
        nghttp2_submit_rst_stream(stream->http2->session, NGHTTP2_FLAG_NONE, stream->id, code);
    mark_closed(stream, "the stream was reset");
    wake(stream->http2);
}

uint32_t http2_reset_code(const struct transport *stream)
{
    if (!stream->http2 || !stream->failed)
        return NGHTTP2_NO_ERROR;
    return stream->http2->http2->requires_http1 ? NGHTTP2_HTTP_1_1_REQUIRED
                                                : stream->http2->reset_code;
}

/* Frees the streams that nobody needs, and after the last of them a connection that is closed. */
static void sweep(struct http2 *http2)
{
    struct http2_stream *stream;
    TAILQ_FOREACH_SAFE(stream, &http2->streams, link) {
        if (!stream->closed || (stream->delivered && !stream->released))
            continue;
        TAILQ_REMOVE(&http2->streams, stream, link);
        http2->stream_count--;
        http2->usage->guest_streams -= is_server(http2);
        http2->usage->wide_windows -= stream->wide;
        http_message_free(&stream->head);
        http_message_free(&stream->trailers);
        http_message_free(&stream->trailers_to_send);
        buffer_free(&stream->transport.input);
        free(stream->websocket_key);
        free(stream);
    }
    if (http2->wire || http2->stream_count > 0)
        return;
    nghttp2_session_del(http2->session);
    timer_free(&http2->wake);
    timer_free(&http2->idle);
    free(http2);
}

static void on_stream_used(struct transport *transport)
{
    const struct http2_stream *stream = transport->http2;
    if (!stream->closed && (stream->uncredited > transport->input.length ||
                            transport->output.length > 0 || transport->ending != stream->sent_end))
        wake(stream->http2);
}

static void on_stream_released(struct transport *transport)
{
    struct http2_stream *stream = transport->http2;
    struct http2 *http2 = stream->http2;
    stream->released = true;
    buffer_free(&transport->input);
    bool ends_well = transport->ending &&
                     (is_server(http2) || (stream->finished && transport->output.length == 0));
    if (!ends_well)
        http2_reset(transport, is_server(http2) ? NGHTTP2_INTERNAL_ERROR : NGHTTP2_CANCEL);
    if (http2->wire)
        wake(http2);
    else if (!http2->busy)
        sweep(http2);
}

static struct http2_stream *add_stream(struct http2 *http2, int32_t id)
{
    static const struct carrier_ops OPS = {on_stream_used, on_stream_released};
    struct http2_stream *stream = NEW(struct http2_stream);
    *stream = (struct http2_stream){
        .transport = {.http2 = stream, .carrier = &OPS, .fd = -1}, .http2 = http2, .id = id};
    TAILQ_INSERT_TAIL(&http2->streams, stream, link);
    http2->stream_count++;
    http2->usage->guest_streams += is_server(http2);
    return stream;
}

static int on_begin_headers(nghttp2_session *session, const nghttp2_frame *frame, void *owner)
{
    struct http2 *http2 = owner;
    int32_t id = frame->hd.stream_id;
    struct http2_stream *stream = find(http2, id);
    if (http2->over)
        return NGHTTP2_ERR_CALLBACK_FAILURE;
    if (stream)
        stream->block_size = 0;
    if (frame->hd.type != NGHTTP2_HEADERS || frame->headers.cat != NGHTTP2_HCAT_REQUEST)
        return 0;
    if (http2->usage->guest_streams >= HTTP2_SESSION_STREAMS_MAX) {
        nghttp2_submit_rst_stream(session, NGHTTP2_FLAG_NONE, id, NGHTTP2_REFUSED_STREAM);
        return NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE;
    }
    add_stream(http2, id);
    return 0;
}

static int on_header(nghttp2_session *session, const nghttp2_frame *frame, const uint8_t *name,
                     size_t name_length, const uint8_t *value, size_t value_length, uint8_t flags,
                     void *owner)
{
    struct http2_stream *stream = find(owner, frame->hd.stream_id);
    if (!stream)
        return NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE;
    stream->block_size += name_length + value_length + FIELD_OVERHEAD;
    if (stream->block_size > HEADER_BLOCK_MAX)
        return reject(owner, NGHTTP2_ENHANCE_YOUR_CALM, "its headers unpack to more than 128 KiB");
    /* nghttp2 has refused NUL, CR and LF in both, and has put a NUL after each. */
    http_message_add(stream->has_head ? &stream->trailers : &stream->head, (const char *)name,
                     (const char *)value);
    return 0;
}

static int on_data(nghttp2_session *session, uint8_t flags, int32_t id, const uint8_t *data,
                   size_t size, void *owner)
{
    struct http2_stream *stream = find(owner, id);
    nghttp2_session_consume_connection(session, size);
    if (!stream)
        return 0;
    if (!stream->released)
        buffer_append(&stream->transport.input, data, size);
    stream->uncredited += size;
    stream->transport.received += size;
    stream->changed = true;
    return 0;
}

static int on_frame(nghttp2_session *session, const nghttp2_frame *frame, void *owner)
{
    struct http2 *http2 = owner;
    struct http2_stream *stream = find(http2, frame->hd.stream_id);
    if (frame->hd.type == NGHTTP2_SETTINGS && !http2->has_settings) {
        http2->has_settings = true;
        timer_stop(&http2->idle);
    }
    if (frame->hd.type == NGHTTP2_GOAWAY)
        http2->requires_http1 |= frame->goaway.error_code == NGHTTP2_HTTP_1_1_REQUIRED;
    if (!stream || (frame->hd.type != NGHTTP2_HEADERS && frame->hd.type != NGHTTP2_DATA))
        return 0;

    const char *status = http_message_get(&stream->head, ":status");
    if (!stream->has_head && status && status[0] == '1')
        http_message_free(&stream->head);
    else
        stream->has_head = stream->changed = true;
    if (frame->hd.flags & NGHTTP2_FLAG_END_STREAM)
        stream->finished = true;
    stream->transport.ended = stream->finished && stream->is_websocket;
    return 0;
}

static int on_frame_sent(nghttp2_session *session, const nghttp2_frame *frame, void *owner)
{
    struct http2 *http2 = owner;
    struct http2_stream *stream = find(http2, frame->hd.stream_id);
    if (frame->hd.type == NGHTTP2_GOAWAY && frame->goaway.error_code && !http2->problem.code)
        error_set(&http2->problem, ERROR_BAD_REQUEST, "it breaks the rules of HTTP/2 (%s)",
                  nghttp2_http2_strerror(frame->goaway.error_code));
    if (stream && (frame->hd.type == NGHTTP2_HEADERS || frame->hd.type == NGHTTP2_DATA) &&
        frame->hd.flags & NGHTTP2_FLAG_END_STREAM)
        stream->sent_end = true;
    return 0;
}

/* Counts every stream that the guest cuts short, whether by a reset or by provoking one. */
static void count_reset(struct http2 *http2)
{
    int64_t now = clock_monotonic_ms();
    http2->resets_paid_ms = MAX(http2->resets_paid_ms, now) + RESET_INTERVAL_MS;
    if (http2->resets_paid_ms - now > (int64_t)RESETS_BURST * RESET_INTERVAL_MS && !http2->over)
        reject(http2, NGHTTP2_ENHANCE_YOUR_CALM, "it resets too many streams");
}

static int on_stream_closed(nghttp2_session *session, int32_t id, uint32_t code, void *owner)
{
    struct http2_stream *stream = find(owner, id);
    if (!stream)
        return 0;
    AUTO_FREE char *reason = xasprintf("its stream was reset (%s)", nghttp2_http2_strerror(code));
    stream->reset_code = code;
    mark_closed(stream, reason);
    if (is_server(owner) && !stream->sent_end)
        count_reset(owner);
    return 0;
}

static nghttp2_nv *list_fields(const struct http_message *message)
{
    nghttp2_nv *fields = xcalloc(message->header_count + 1, sizeof(*fields));
    for (size_t i = 0; i < message->header_count; i++) {
        const struct http_header *header = &message->headers[i];
        /* In the compression table, a secret would make a right guess shorter than a wrong one. */
        fields[i] =
            (nghttp2_nv){(uint8_t *)header->name, (uint8_t *)header->value, strlen(header->name),
                         strlen(header->value), header->has_secret ? NGHTTP2_NV_FLAG_NO_INDEX : 0};
    }
    return fields;
}

static ssize_t read_body(nghttp2_session *session, int32_t id, uint8_t *data, size_t size,
                         uint32_t *flags, nghttp2_data_source *source, void *owner)
{
    struct http2_stream *stream = find(owner, id);
    if (!stream || (stream->transport.output.length == 0 && !stream->transport.ending))
        return NGHTTP2_ERR_DEFERRED;
    struct buffer *output = &stream->transport.output;
    size = MIN(size, output->length);
    if (size > 0)
        memcpy(data, output->data, size);
    buffer_consume(output, size);
    stream->changed |= !transport_congested(&stream->transport);
    if (output->length > 0 || !stream->transport.ending)
        return (ssize_t)size;

    *flags |= NGHTTP2_DATA_FLAG_EOF;
    size_t count = stream->trailers_to_send.header_count;
    AUTO_FREE nghttp2_nv *trailers = list_fields(&stream->trailers_to_send);
    if (count > 0 && nghttp2_submit_trailer(session, id, trailers, count) < 0)
        return NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE;
    if (count > 0)
        *flags |= NGHTTP2_DATA_FLAG_NO_END_STREAM;
    return (ssize_t)size;
}

void http2_submit_interim(struct http2_stream *stream, const struct http_message *fields)
{
    AUTO_FREE nghttp2_nv *list = list_fields(fields);
    if (stream->closed)
        return;
    nghttp2_submit_headers(stream->http2->session, NGHTTP2_FLAG_NONE, stream->id, NULL, list,
                           fields->header_count, NULL);
    wake(stream->http2);
}

void http2_submit_head(struct http2_stream *stream, const struct http_message *fields, bool last)
{
    static const nghttp2_data_provider BODY = {.read_callback = read_body};
    nghttp2_session *session = stream->http2->session;
    AUTO_FREE nghttp2_nv *list = list_fields(fields);
    const nghttp2_data_provider *body = last ? NULL : &BODY;
    if (stream->closed)
        return;
    int32_t status =
        stream->id ? nghttp2_submit_response(session, stream->id, list, fields->header_count, body)
                   : nghttp2_submit_request(session, NULL, list, fields->header_count, body, NULL);
    stream->transport.ending = last;
    if (status < 0)
        mark_closed(stream, nghttp2_strerror(status));
    else if (!stream->id)
        stream->id = status;
    wake(stream->http2);
}

static void receive(struct http2 *http2)
{
    struct buffer *input = &http2->wire->input;
    /* A peer that reads none of our answers to its frames is not read either. */
    if (input->length == 0 || http2->over ||
        nghttp2_session_get_outbound_queue_size(http2->session) >= QUEUED_FRAMES_MAX)
        return;
    ssize_t status = nghttp2_session_mem_recv(http2->session, input->data, input->length);
    buffer_clear(input);
    if (status == NGHTTP2_ERR_TOO_MANY_CONTINUATIONS)
        reject(http2, NGHTTP2_ENHANCE_YOUR_CALM, "its headers take over 8 CONTINUATION frames");
    else if (status == NGHTTP2_ERR_FLOODED)
        reject(http2, NGHTTP2_ENHANCE_YOUR_CALM, "it sends too many PING or SETTINGS frames");
    else if (status < 0 && !http2->over)
        reject(http2, NGHTTP2_PROTOCOL_ERROR, "it breaks the rules of HTTP/2");
}

static void transmit(struct http2 *http2)
{
    AUTO_BUFFER struct buffer frames = {0};
    ssize_t size = 1;
    while (size > 0 && !transport_congested(http2->wire)) {
        const uint8_t *data;
        while (frames.length < WRITE_SIZE &&
               (size = nghttp2_session_mem_send(http2->session, &data)) > 0)
            buffer_append(&frames, data, (size_t)size);
        transport_drain(http2->wire, &frames);
    }
    http2->over |= size < 0;
}

/* Tells nghttp2 what the stream's owner has read and written. */
static void catch_up(struct http2_stream *stream)
{
    struct http2 *http2 = stream->http2;
    struct transport *transport = &stream->transport;
    if (stream->uncredited > transport->input.length)
        nghttp2_session_consume_stream(http2->session, stream->id,
                                       stream->uncredited - transport->input.length);
    stream->uncredited = transport->input.length;
    if (!stream->wide && transport->received > WIDE_WINDOW / 4 &&
        http2->usage->wide_windows < WIDE_WINDOWS_MAX) {
        stream->wide = true;
        http2->usage->wide_windows++;
        nghttp2_session_set_local_window_size(http2->session, NGHTTP2_FLAG_NONE, stream->id,
                                              WIDE_WINDOW);
    }
    if (transport->output.length > 0 || transport->ending)
        nghttp2_session_resume_data(http2->session, stream->id);
    /* The reply is whole, so the rest of the request is not wanted (RFC 9113, section 8.1). */
    if (stream->released && stream->sent_end)
        http2_reset(transport, NGHTTP2_NO_ERROR);
}

/* A stream that was reset in the same read as it was opened is never delivered. */
static void notify(struct http2 *http2)
{
    struct http2_stream *stream;
    TAILQ_FOREACH(stream, &http2->streams, link) {
        if (!stream->delivered && stream->has_head && !stream->closed && !http2->over) {
            stream->delivered = true;
            http2->ops->on_stream(http2->owner, &stream->transport);
        }
        bool changed = stream->changed;
        stream->changed = false;
        if (changed && stream->delivered && !stream->released)
            stream->transport.on_change(stream->transport.owner);
    }
}

static bool is_over(const struct http2 *http2)
{
    return http2->over || http2->wire->ended ||
           (http2->draining && !is_server(http2) && http2_is_idle(http2)) ||
           (!nghttp2_session_want_read(http2->session) &&
            !nghttp2_session_want_write(http2->session));
}

static void exchange_frames(struct http2 *http2)
{
    struct http2_stream *stream;
    TAILQ_FOREACH(stream, &http2->streams, link)
        if (!stream->closed)
            catch_up(stream);
    transmit(http2);
    TAILQ_FOREACH(stream, &http2->streams, link)
        if (stream->changed || (stream->released && stream->sent_end && !stream->closed))
            wake(http2);
    if (http2->wire->input.length > 0 && !transport_congested(http2->wire))
        wake(http2);
    transport_refresh(http2->wire);

    if (is_over(http2))
        return http2->ops->on_end(http2->owner,
                                  http2->problem.code ? http2->problem.message : NULL);
    if (!http2_is_idle(http2))
        timer_stop(&http2->idle);
    else if (!timer_running(&http2->idle))
        timer_start(&http2->idle, IDLE_MS);
    if (http2->ops->on_room)
        http2->ops->on_room(http2->owner);
}

static void advance(void *owner)
{
    struct http2 *http2 = owner;
    http2->busy = true;
    if (http2->wire)
        receive(http2);
    notify(http2);
    timer_stop(&http2->wake); /* what the owners just did is sent below */
    if (http2->wire)
        exchange_frames(http2);
    else
        notify(http2);
    http2->busy = false;
    sweep(http2);
}

static void on_idle(void *owner)
{
    struct http2 *http2 = owner;
    if (!http2->has_settings)
        error_set(&http2->problem, ERROR_BAD_REQUEST, "it sent no HTTP/2 settings within 25 s");
    http2->over |= http2_is_idle(http2);
    advance(http2);
}

static nghttp2_session *new_session(struct http2 *http2)
{
    nghttp2_session_callbacks *callbacks;
    nghttp2_option *options;
    nghttp2_session *session;
    if (nghttp2_session_callbacks_new(&callbacks) < 0 || nghttp2_option_new(&options) < 0)
        abort(); /* out of memory */
    nghttp2_session_callbacks_set_on_begin_headers_callback(callbacks, on_begin_headers);
    nghttp2_session_callbacks_set_on_header_callback(callbacks, on_header);
    nghttp2_session_callbacks_set_on_data_chunk_recv_callback(callbacks, on_data);
    nghttp2_session_callbacks_set_on_frame_recv_callback(callbacks, on_frame);
    nghttp2_session_callbacks_set_on_frame_send_callback(callbacks, on_frame_sent);
    nghttp2_session_callbacks_set_on_stream_close_callback(callbacks, on_stream_closed);
    nghttp2_option_set_no_auto_window_update(options, true);
    nghttp2_option_set_no_closed_streams(options, true);
    nghttp2_option_set_max_continuations(options, CONTINUATIONS_MAX);
    /* Secrets make a head longer than it came, and nghttp2 overestimates it. */
    nghttp2_option_set_max_send_header_block_length(options, 4 * HEADER_BLOCK_MAX);
    nghttp2_option_set_no_rfc9113_leading_and_trailing_ws_validation(options, true);
    if ((is_server(http2) ? nghttp2_session_server_new2
                          : nghttp2_session_client_new2)(&session, callbacks, http2, options) < 0)
        abort();
    nghttp2_session_callbacks_del(callbacks);
    nghttp2_option_del(options);

    bool server = is_server(http2);
    const nghttp2_settings_entry settings[] = {
        {NGHTTP2_SETTINGS_MAX_CONCURRENT_STREAMS, HTTP2_STREAMS_MAX},
        {NGHTTP2_SETTINGS_INITIAL_WINDOW_SIZE, STREAM_WINDOW},
        {NGHTTP2_SETTINGS_MAX_HEADER_LIST_SIZE, HEADER_BLOCK_MAX},
        {server ? NGHTTP2_SETTINGS_ENABLE_CONNECT_PROTOCOL : NGHTTP2_SETTINGS_ENABLE_PUSH, server},
    };
    nghttp2_submit_settings(session, NGHTTP2_FLAG_NONE, settings, ARRAY_SIZE(settings));
    nghttp2_session_set_local_window_size(session, NGHTTP2_FLAG_NONE, 0, CONNECTION_WINDOW);
    return session;
}

struct http2 *http2_start(uv_loop_t *loop, struct transport *wire, struct http2_usage *usage,
                          const struct http2_ops *ops, void *owner)
{
    struct http2 *http2 = NEW(struct http2);
    *http2 = (struct http2){.wire = wire,
                            .wire_callback = wire->on_change,
                            .wire_owner = wire->owner,
                            .usage = usage,
                            .ops = ops,
                            .owner = owner};
    TAILQ_INIT(&http2->streams);
    http2->session = new_session(http2);
    wire->on_change = advance;
    wire->owner = http2;
    timer_init(&http2->wake, loop, advance, http2);
    timer_init(&http2->idle, loop, on_idle, http2);
    timer_start(&http2->idle, SETTINGS_MS);
    wake(http2);
    return http2;
}

void http2_close(struct http2 *http2)
{
    if (!http2)
        return;
    transmit(http2);
    if (!http2->problem.code)
        nghttp2_session_terminate_session(http2->session, NGHTTP2_NO_ERROR);
    transmit(http2);
    struct transport *wire = STEAL(http2->wire);
    wire->on_change = http2->wire_callback;
    wire->owner = http2->wire_owner;

    struct http2_stream *stream;
    TAILQ_FOREACH(stream, &http2->streams, link)
        mark_closed(stream, http2->problem.code ? http2->problem.message
                            : wire->failed      ? wire->error.message
                                                : "the connection was closed");
    timer_stop(&http2->idle);
    wake(http2);
    if (!http2->busy)
        sweep(http2);
}

void http2_drain(struct http2 *http2)
{
    /* Some servers take a client's GOAWAY for the end of its open streams too. */
    if (!http2->draining && is_server(http2))
        nghttp2_submit_goaway(http2->session, NGHTTP2_FLAG_NONE,
                              nghttp2_session_get_last_proc_stream_id(http2->session),
                              NGHTTP2_NO_ERROR, NULL, 0);
    http2->draining = true;
    wake(http2);
}

/* A head that is still arriving does not count, so it must be whole before the idle timeout. */
bool http2_is_idle(const struct http2 *http2)
{
    const struct http2_stream *stream;
    TAILQ_FOREACH(stream, &http2->streams, link)
        if (stream->delivered && !(stream->closed && stream->released))
            return false;
    return true;
}

bool http2_has_room(const struct http2 *http2)
{
    size_t open = 0, most = nghttp2_session_get_remote_settings(
                         http2->session, NGHTTP2_SETTINGS_MAX_CONCURRENT_STREAMS);
    const struct http2_stream *stream;
    TAILQ_FOREACH(stream, &http2->streams, link)
        open += !stream->closed;
    return http2->has_settings && !http2->draining && !is_over(http2) &&
           open < MIN(most, HTTP2_STREAMS_MAX) &&
           nghttp2_session_check_request_allowed(http2->session);
}

bool http2_carries_websockets(const struct http2 *http2)
{
    return nghttp2_session_get_remote_settings(http2->session,
                                               NGHTTP2_SETTINGS_ENABLE_CONNECT_PROTOCOL);
}

struct transport *http2_open(struct http2 *http2, void (*on_change)(void *owner), void *owner)
{
    struct http2_stream *stream = add_stream(http2, 0);
    stream->delivered = true;
    stream->transport.on_change = on_change;
    stream->transport.owner = owner;
    return &stream->transport;
}
