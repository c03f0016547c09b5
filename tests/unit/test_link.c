/* The link's streams: order, flow control, holds, redials and a peer that lies. */
#include "common/json.h"
#include "common/link.h"
#include "common/link_frame.h"
#include "tests/unit/unit.h"

#include <signal.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <unistd.h>

#define MEGABYTE ((size_t)1 << 20)

/* One end of a link, and all that it has heard. */
struct end {
    struct link *link;
    struct stream *stream;
    struct buffer received;
    int messages, drains, closes, holds;
    bool down;
    struct error why;
};

struct pair {
    uv_loop_t loop;
    struct end near, far;
    int far_fd;
};

static void on_message(void *owner, const uint8_t *data, size_t size)
{
    struct end *end = owner;
    buffer_append(&end->received, data, size);
    end->messages++;
}

static void on_drain(void *owner)
{
    ((struct end *)owner)->drains++;
}

static void on_close(void *owner, json_t *result, const struct error *err)
{
    struct end *end = owner;
    end->closes++;
    if (err)
        end->why = *err;
}

static const struct stream_ops STREAM_OPS = {.on_message = on_message,
                                             .message_limit = 4 * MEGABYTE,
                                             .on_drain = on_drain,
                                             .on_close = on_close};

static void on_open(void *owner, struct stream *stream, json_t *head)
{
    struct end *end = owner;
    if (json_get_boolean(head, "call", false)) {
        stream_close(stream, NULL);
        return;
    }
    end->stream = stream;
    stream_accept(stream, &STREAM_OPS, end);
    if (json_get_boolean(head, "pause", false))
        stream_pause(stream);
}

static void on_down(void *owner, const struct error *err)
{
    struct end *end = owner;
    end->down = true;
    end->why = *err;
    link_free(STEAL(end->link));
}

static void on_hold(void *owner)
{
    ((struct end *)owner)->holds++;
}

static const struct link_ops LINK_OPS = {on_open, on_down, on_hold};

/* Returns the near descriptor. */
static int pair_start(struct pair *pair)
{
    int fds[2];
    *pair = (struct pair){0};
    uv_loop_init(&pair->loop);
    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM, 0, fds), 0);
    pair->far.link = link_new(&pair->loop, fds[1], LINK_ANSWERER, &LINK_OPS, &pair->far);
    pair->far_fd = fds[1];
    return fds[0];
}

static void pair_join(struct pair *pair)
{
    int fd = pair_start(pair);
    pair->near.link = link_new(&pair->loop, fd, LINK_DIALLER, &LINK_OPS, &pair->near);
}

static void pair_run(struct pair *pair)
{
    for (int turn = 0; turn < 1000; turn++)
        uv_run(&pair->loop, UV_RUN_NOWAIT);
}

static void pair_free(struct pair *pair)
{
    link_free(pair->near.link);
    link_free(pair->far.link);
    uv_run(&pair->loop, UV_RUN_DEFAULT);
    assert_int_equal(uv_loop_close(&pair->loop), 0);
    buffer_free(&pair->near.received);
    buffer_free(&pair->far.received);
}

static void messages_arrive_whole_and_before_the_close(void **state)
{
    struct pair pair;
    pair_join(&pair);
    struct stream *stream = stream_open(pair.near.link, json_object(), &STREAM_OPS, &pair.near);

    uint64_t seed = 1;
    AUTO_BUFFER struct buffer sent = {0};
    const size_t sizes[] = {0, 1, LINK_DATA_MAX, LINK_DATA_MAX + 1, 3 * MEGABYTE, 7};
    for (size_t i = 0; i < ARRAY_SIZE(sizes); i++) {
        uint8_t *message = buffer_reserve(&sent, sizes[i]);
        random_fill(&seed, message, sizes[i]);
        sent.length += sizes[i];
        stream_send(stream, message, sizes[i]);
    }
    stream_close(stream, NULL);
    pair_run(&pair);

    assert_int_equal(pair.far.messages, ARRAY_SIZE(sizes));
    assert_int_equal(pair.far.received.length, sent.length);
    assert_memory_equal(pair.far.received.data, sent.data, sent.length);
    assert_int_equal(pair.far.closes, 1);
    assert_int_equal(pair.near.closes, 0);
    pair_free(&pair);
}

static void a_paused_stream_holds_up_only_itself(void **state)
{
    struct pair pair;
    pair_join(&pair);
    struct stream *slow =
        stream_open(pair.near.link, json_pack("{s:b}", "pause", true), &STREAM_OPS, &pair.near);
    AUTO_FREE uint8_t *data = xcalloc(1, MEGABYTE);
    stream_send(slow, data, MEGABYTE);
    stream_open(pair.near.link, json_pack("{s:b}", "call", true), &STREAM_OPS, &pair.near);
    pair_run(&pair);
    assert_int_equal(pair.near.closes, 1);
    assert_true(stream_congested(slow));
    assert_int_equal(pair.far.messages, 0);

    stream_resume(pair.far.stream);
    pair_run(&pair);
    assert_int_equal(pair.far.messages, 1);
    assert_int_equal(pair.near.drains, 1);
    pair_free(&pair);
}

static void an_error_crosses_with_its_code(void **state)
{
    struct pair pair;
    pair_join(&pair);
    stream_open(pair.near.link, json_object(), &STREAM_OPS, &pair.near);
    pair_run(&pair);
    stream_fail(pair.far.stream, ERROR(ERROR_TIMEOUT, "too slow"));
    pair_run(&pair);
    assert_int_equal(pair.near.why.code, ERROR_TIMEOUT);
    assert_string_equal(pair.near.why.message, "too slow");
    pair_free(&pair);
}

/* Feeds raw bytes to a link, hangs up, and returns why the link went down. */
static struct error feed(const struct buffer *bytes)
{
    struct pair pair;
    int fd = pair_start(&pair);
    for (size_t done = 0; done < bytes->length && !pair.far.down;) {
        ssize_t sent = send(fd, bytes->data + done, bytes->length - done, MSG_DONTWAIT);
        done += sent > 0 ? (size_t)sent : 0;
        uv_run(&pair.loop, UV_RUN_NOWAIT);
    }
    close(fd);
    uv_run(&pair.loop, UV_RUN_DEFAULT);
    assert_true(pair.far.down);
    pair_free(&pair);
    return pair.far.why;
}

static void put(struct buffer *out, enum link_frame_type type, uint32_t stream, const char *text)
{
    link_frame_write(out, &(struct link_frame){type, stream, (const uint8_t *)text, strlen(text)});
}

static void a_lying_peer_is_cut_off_with_a_reason(void **state)
{
    const struct {
        enum link_frame_type type;
        uint32_t stream;
        const char *payload, *reason;
    } lies[] = {
        {LINK_DATA, 9, "x", "never opened"},
        {LINK_DATA, 2, "x", "never opened"},
        {LINK_OPEN, 1, "{}", "out of order"},
        {LINK_OPEN, 3, "[]", "not an object"},
        {LINK_CLOSE, 1, "{{", "malformed JSON"},
        {LINK_CREDIT, 1, "\xff\xff\xff\xff", "too much credit"},
        {LINK_END, 1, "x", "cannot hold"},
        {LINK_PROCEED, 0, "", "out of turn"},
        {LINK_REDIAL, 0, "", "out of turn"},
        {99, 1, "", "unknown frame type"},
    };
    for (size_t i = 0; i < ARRAY_SIZE(lies); i++) {
        AUTO_BUFFER struct buffer bytes = {0};
        put(&bytes, LINK_OPEN, 1, "{}");
        put(&bytes, lies[i].type, lies[i].stream, lies[i].payload);
        struct error why = feed(&bytes);
        assert_contains(why.message, lies[i].reason);
    }

    AUTO_BUFFER struct buffer flood = {0};
    put(&flood, LINK_OPEN, 1, "{\"pause\": true}");
    while (flood.length < MEGABYTE)
        put(&flood, LINK_LAST, 1, "more than was asked for");
    struct error why = feed(&flood);
    assert_contains(why.message, "overran its credit");
}

static int unread(int fd)
{
    int count = -1;
    assert_int_equal(ioctl(fd, FIONREAD, &count), 0);
    return count;
}

static void a_hold_leaves_nothing_in_flight_and_loses_nothing(void **state)
{
    uint64_t seed = 3;
    AUTO_FREE uint8_t *data = xmalloc(MEGABYTE);
    random_fill(&seed, data, MEGABYTE);
    for (int turns = 0; turns < 12; turns++) {
        struct pair pair;
        int fd = pair_start(&pair);
        struct link *near = link_new(&pair.loop, fd, LINK_DIALLER, &LINK_OPS, &pair.near);
        pair.near.link = near;
        struct stream *stream = stream_open(near, json_object(), &STREAM_OPS, &pair.near);
        pair_run(&pair);
        stream_send(stream, data, MEGABYTE);
        stream_send(pair.far.stream, data, MEGABYTE);
        for (int turn = 0; turn < turns; turn++)
            uv_run(&pair.loop, UV_RUN_NOWAIT);

        /* The answer to a hold that was given up must not pass for that of the next. */
        link_hold(near, on_drain, NULL);
        link_proceed(near);
        link_hold(near, on_hold, &pair.near);
        for (int turn = 0; turn < 1000 && !pair.near.holds; turn++)
            uv_run(&pair.loop, UV_RUN_NOWAIT);
        assert_int_equal(pair.far.holds, 2);
        assert_int_equal(unread(fd) + unread(pair.far_fd), 0);

        stream_open(near, json_pack("{s:b}", "call", true), &STREAM_OPS, &pair.near);
        stream_send(pair.far.stream, "!", 1);
        link_flush(near);
        link_flush(pair.far.link);
        assert_int_equal(unread(fd) + unread(pair.far_fd), 0);

        link_proceed(near);
        pair_run(&pair);
        assert_int_equal(pair.near.holds, 1);
        assert_int_equal(pair.near.closes, 1);
        assert_int_equal(pair.near.received.length, MEGABYTE + 1);
        assert_memory_equal(pair.near.received.data, data, MEGABYTE);
        assert_int_equal(pair.far.received.length, MEGABYTE);
        assert_memory_equal(pair.far.received.data, data, MEGABYTE);
        pair_free(&pair);
    }
}

static void a_redial_leaves_what_follows_to_the_next_link(void **state)
{
    struct pair pair;
    AUTO_CLOSE int fd = pair_start(&pair);
    AUTO_CLOSE int port = dup(pair.far_fd);
    AUTO_BUFFER struct buffer saved = {0}, cloned = {0};
    put(&saved, LINK_OPEN, 1, "{}");
    put(&saved, LINK_HOLD, 0, "");
    put(&cloned, LINK_REDIAL, 0, "");
    put(&cloned, LINK_OPEN, 1, "{}");

    assert_int_equal(write(fd, saved.data, saved.length), saved.length);
    pair_run(&pair);
    assert_int_equal(write(fd, cloned.data, cloned.length), cloned.length);
    pair_run(&pair);
    assert_true(pair.far.down);
    assert_int_equal(pair.far.closes, 1);
    assert_int_equal(unread(port), cloned.length - LINK_HEADER_SIZE);
    pair_free(&pair);
}

static void damaged_traffic_only_ends_the_link(void **state)
{
    uint64_t seed = 2;
    for (int round = 0; round < 2000; round++) {
        AUTO_BUFFER struct buffer bytes = {0};
        put(&bytes, LINK_OPEN, 1, "{}");
        put(&bytes, LINK_DATA, 1, "ab");
        put(&bytes, LINK_OPEN, 3, "{\"call\": true}");
        put(&bytes, LINK_LAST, 1, "c");
        put(&bytes, LINK_END, 1, "");
        put(&bytes, LINK_FAIL, 1, "{\"code\": \"timeout\"}");
        bytes.data[random_below(&seed, bytes.length)] ^= 1 << random_below(&seed, 8);
        assert_int_equal(feed(&bytes).code, ERROR_GUEST_FAILED);
    }
}

int main(void)
{
    signal(SIGPIPE, SIG_IGN);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(messages_arrive_whole_and_before_the_close),
        cmocka_unit_test(a_paused_stream_holds_up_only_itself),
        cmocka_unit_test(an_error_crosses_with_its_code),
        cmocka_unit_test(a_lying_peer_is_cut_off_with_a_reason),
        cmocka_unit_test(a_hold_leaves_nothing_in_flight_and_loses_nothing),
        cmocka_unit_test(a_redial_leaves_what_follows_to_the_next_link),
        cmocka_unit_test(damaged_traffic_only_ends_the_link),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
