/* Both ends of HTTP/2, as the proxy reads and translates them, and gRPC's messages and headers. */
#include "server/worker/egress/http2.h"
#include "common/text.h"
#include "server/worker/egress/grpc.h"
#include "server/worker/egress/http2_message.h"
#include "server/worker/egress/http_io.h"
#include "tests/fuzz/targets.h"

#define CANARY "canary/token"
#define EXCHANGES_MAX 8

struct exchange {
    struct transport *stream;
    struct http_message message;
    struct buffer body;
};

struct end {
    struct http2 *http2;
    struct exchange exchanges[EXCHANGES_MAX];
    size_t count;
};

/* An HTTP/1.1 peer must see just this message, and no second one inside it. */
static void check_translated(struct http_message *message, const struct buffer *body)
{
    AUTO_BUFFER struct buffer text = {0}, again = {0};
    CLEANUP(http_message_free) struct http_message reread = {0};
    struct error err;
    http_message_strip_hops(message);
    buffer_printf(&text, "%s %s HTTP/1.1\r\n", message->method, message->target);
    http_message_write_headers(message, message->framing, &text);
    buffer_append_text(&text, "\r\n");
    http_message_write_body(message->framing, body, true, &text);
    http_message_expect(&reread, NULL);
    if (http_message_read_head(&reread, &text, &err) != PARSE_DONE) {
        REQUIRE(text.length > HTTP_HEAD_MAX); /* it was at the limit, and has grown */
        return;
    }
    REQUIRE(http_message_read_body(&reread, &text, false, &again, &err) == PARSE_DONE);
    REQUIRE(text.length == 0 && again.length == body->length);
    REQUIRE(text_equal(reread.target, message->target));
}

static void on_change(void *owner)
{
    static const struct http_message OK = {.status = HTTP_STATUS_OK};
    struct exchange *exchange = owner;
    struct http_message *message = &exchange->message;
    struct error err;
    enum parse_status status =
        message->head_done ? PARSE_DONE : http_io_read_head(exchange->stream, message, &err);
    if (status == PARSE_DONE)
        status = http_io_read_body(exchange->stream, message, &exchange->body, &err);
    if (status == PARSE_DONE && message->method) {
        check_translated(message, &exchange->body);
        http_io_write_response(exchange->stream, &OK, HTTP_FRAMING_CHUNKED, false);
        http_io_write_body(exchange->stream, HTTP_FRAMING_CHUNKED, &exchange->body, true,
                           message->trailers);
    }
    if (status != PARSE_NEED_MORE || exchange->stream->ended)
        transport_free(STEAL(exchange->stream));
    transport_refresh(exchange->stream);
}

static void on_stream(void *owner, struct transport *stream)
{
    struct end *end = owner;
    if (end->count == EXCHANGES_MAX)
        return transport_free(stream);
    struct exchange *exchange = stream->owner = &end->exchanges[end->count++];
    stream->on_change = on_change;
    exchange->stream = stream;
    http_message_expect(&exchange->message, NULL);
}

static void on_end(void *owner, const char *problem)
{
    struct end *end = owner;
    http2_close(STEAL(end->http2));
}

static void send_requests(struct end *end)
{
    static const struct http_message REQUESTS[] = {
        {.method = "GET"}, {.method = "HEAD"}, {.method = "GET", .is_websocket = true}};
    for (; end->count < ARRAY_SIZE(REQUESTS); end->count++) {
        struct exchange *exchange = &end->exchanges[end->count];
        exchange->stream = http2_open(end->http2, on_change, exchange);
        http_message_expect(&exchange->message, REQUESTS[end->count].method);
        http2_write_request(exchange->stream, &REQUESTS[end->count], true, "a.test", "/", true);
    }
}

static void discard_output(struct transport *wire)
{
    buffer_free(&wire->output);
}

/* The first byte says whose frames follow, and the second how many bytes arrive at a time. */
static void run_http2(struct reader input)
{
    static const struct http2_ops SERVER = {.on_stream = on_stream, .on_end = on_end};
    static const struct http2_ops CLIENT = {.on_end = on_end};
    static const struct carrier_ops MEMORY = {.on_use = discard_output};
    bool from_guest = reader_u8(&input) & 1;
    size_t step = 1 + reader_u8(&input);
    struct transport wire = {.carrier = &MEMORY, .fd = -1};
    struct http2_usage usage = {0};
    struct end end = {0};
    uv_loop_t *loop = uv_default_loop();
    end.http2 = http2_start(loop, &wire, &usage, from_guest ? &SERVER : &CLIENT, &end);
    if (from_guest)
        buffer_append_text(&wire.input, NGHTTP2_CLIENT_MAGIC);
    else
        send_requests(&end);
    wire.on_change(wire.owner);

    while (end.http2) {
        size_t size = MIN(step, input.remaining);
        buffer_append(&wire.input, reader_bytes(&input, size), size);
        wire.ended = size == 0;
        wire.on_change(wire.owner);
    }
    uv_run(loop, UV_RUN_NOWAIT);
    for (size_t i = 0; i < end.count; i++) {
        REQUIRE(!end.exchanges[i].stream); /* every owner was told of the end */
        http_message_free(&end.exchanges[i].message);
        buffer_free(&end.exchanges[i].body);
    }
    REQUIRE(usage.guest_streams == 0 && usage.wide_windows == 0);
    buffer_free(&wire.input);
}

/* A frame is three bytes of length, a type, flags, and four bytes of stream. */
#define SETTINGS "\0\0\0\4\0\0\0\0\0"
#define SITE "\x87\x84\1\6a.test"

const struct target http2_target = {
    "http2", run_http2,
    SEEDS(SEED("\1\7" SETTINGS "\0\0\x0b\1\5\0\0\0\1\x82" SITE "\0\0\x0f\1\4\0\0\0\3\x83" SITE
               "\x0f\x0d\1"
               "2"
               "\0\0\2\0\1\0\0\0\3hi"),
          SEED("\1\xff" SETTINGS "\0\0\x0b\1\0\0\0\0\1\x83" SITE "\0\0\x08\x09\4\0\0\0\1\x60\3a=1"
               "\x60\1b"
               "\0\0\2\0\0\0\0\0\1hi"
               "\0\0\5\1\5\0\0\0\1\0\1t\1v"
               "\0\0\4\3\0\0\0\0\1\0\0\0\x08"),
          SEED("\1\3" SETTINGS "\0\0\0\4\1\0\0\0\0"
               "\0\0\x28\1\4\0\0\0\1\2\7CONNECT" SITE "\0\x09:protocol\x09websocket"
               "\0\0\x08\6\0\0\0\0\0"
               "12345678"),
          SEED("\0\7" SETTINGS "\0\0\5\1\4\0\0\0\1\x08\3"
               "103"
               "\0\0\1\1\4\0\0\0\1\x88"
               "\0\0\2\0\0\0\0\0\1hi"
               "\0\0\5\1\5\0\0\0\1\0\1t\1v"
               "\0\0\1\1\5\0\0\0\3\x8d"
               "\0\0\1\1\4\0\0\0\5\x88"
               "\0\0\x08\7\0\0\0\0\0\0\0\0\3\0\0\0\0"))};

/* The offsets at which messages end, with `step` bytes arriving at a time. */
static void find_ends(struct reader input, size_t step, struct buffer *ends)
{
    struct grpc_reader reader = {0};
    AUTO_BUFFER struct buffer message = {0}, content = {0};
    while (input.remaining > 0) {
        size_t size = grpc_step(&reader, input.data, MIN(step, input.remaining));
        REQUIRE(size > 0);
        buffer_append(&message, reader_bytes(&input, size), size);
        if (!grpc_between_messages(&reader))
            continue;
        buffer_put_u64(ends, input.remaining);
        if (reader.compressed && grpc_inflate(&message, &content, &(struct error){0}))
            REQUIRE(content.length <= GRPC_INFLATED_MAX);
        buffer_clear(&message);
        buffer_clear(&content);
    }
}

/* Once masked, a header has nothing left to mask. */
static void check_header(const char *name, const char *value)
{
    CLEANUP(scrubber_free) struct scrubber scrubber = {0};
    CLEANUP(http_message_free) struct http_message head = {0};
    struct http_header *header = http_message_add(&head, name, value);
    scrubber_add(&scrubber, "key", CANARY);
    grpc_mask_header(&scrubber, header);
    json_array_clear(scrubber.found);
    grpc_mask_header(&scrubber, header);
    REQUIRE(json_array_size(scrubber.found) == 0);
}

static void run_grpc(struct reader input)
{
    AUTO_BUFFER struct buffer whole = {0}, trickled = {0};
    find_ends(input, SIZE_MAX, &whole);
    find_ends(input, 1, &trickled);
    REQUIRE(whole.length == trickled.length &&
            (whole.length == 0 || memcmp(whole.data, trickled.data, whole.length) == 0));
    AUTO_FREE char *value = text_of(input);
    check_header("a-bin", value);
    check_header("grpc-message", value);
}

const struct target grpc_target = {
    "grpc", run_grpc,
    SEEDS(SEED("\0\0\0\0\2hi\0\0\0\0\0\1\0\0\0\x0a\x78\x9c\xcb\xc8\4\0\1\x3b\0\xd2"),
          SEED("AA, Y2FuYXJ5L3Rva2VuIQ"), SEED("bad%20canary%2Ftoken%21"))};
