/* A worker's end of a link, with streams of each kind open, reading whatever its guest sends. */
#include "common/link.h"
#include "common/json.h"
#include "tests/fuzz/targets.h"

#include <sys/socket.h>
#include <unistd.h>

#define MESSAGE_LIMIT 100
#define INPUT_MAX 100000
#define TURNS_MAX 1000

struct ends {
    size_t open;
    bool down;
};

static void on_message(void *owner, const uint8_t *data, size_t size)
{
    REQUIRE(size <= MESSAGE_LIMIT);
}

static void on_close(void *owner, json_t *result, const struct error *err)
{
    struct ends *ends = owner;
    REQUIRE(ends->open-- > 0 && (err || json_is_object(result)));
}

static const struct stream_ops CALL = {.on_close = on_close};
static const struct stream_ops MESSAGES = {
    .on_message = on_message, .message_limit = MESSAGE_LIMIT, .on_close = on_close};

static void on_open(void *owner, struct stream *stream, json_t *head)
{
    struct ends *ends = owner;
    REQUIRE(json_is_object(head));
    if (json_object_get(head, "refuse")) {
        stream_fail(stream, ERROR(ERROR_FORBIDDEN, "no"));
        return;
    }
    ends->open++;
    stream_accept(stream, &MESSAGES, ends);
    stream_send(stream, "hello", 5);
    if (json_object_get(head, "pause"))
        stream_pause(stream);
}

static void on_down(void *owner, const struct error *err)
{
    struct ends *ends = owner;
    REQUIRE(!ends->down && ends->open == 0);
    ends->down = true;
}

static void run(struct reader input)
{
    static const struct link_ops OPS = {on_open, on_down};
    struct ends ends = {.open = 2};
    uv_loop_t *loop = uv_default_loop();
    int pair[2];
    REQUIRE(socketpair(AF_UNIX, SOCK_STREAM, 0, pair) == 0);
    struct link *link = link_new(loop, pair[0], LINK_DIALLER, &OPS, &ends);
    stream_open(link, json_object(), &CALL, &ends);
    stream_open(link, json_object(), &MESSAGES, &ends);

    send(pair[1], input.data, MIN(input.remaining, INPUT_MAX), MSG_DONTWAIT);
    shutdown(pair[1], SHUT_WR);
    for (int turn = 0; turn < TURNS_MAX && !ends.down; turn++)
        uv_run(loop, UV_RUN_NOWAIT);
    REQUIRE(ends.down);
    link_free(link);
    close(pair[1]);
    uv_run(loop, UV_RUN_DEFAULT);
}

#define FRAME(type, stream, size) "\0\0\0" type "\0\0\0" stream "\0\0\0" size

const struct target link_target = {
    "link", run,
    SEEDS(SEED(FRAME("\1", "\2", "\2") "{}" FRAME("\2", "\2", "\2") "ab" FRAME(
              "\3", "\2", "\1") "c" FRAME("\5", "\2", "\0") FRAME("\6", "\2", "\2") "{}"),
          SEED(FRAME("\1", "\2", "\14") "{\"refuse\":1}" FRAME(
              "\1", "\4", "\13") "{\"pause\":1}" FRAME("\3", "\4", "\1") "x"),
          SEED(FRAME("\4", "\3", "\4") "\0\0\1\0" FRAME(
              "\7", "\1", "\22") "{\"code\":\"timeout\"}" FRAME("\10", "\0", "\0")))};
