/* What a guest says of its screen, and what a viewer says over RFB. */
#include "common/limits.h"
#include "server/worker/screen/frame.h"
#include "server/worker/screen/rfb_reader.h"
#include "tests/fuzz/targets.h"

/* Larger screens only take longer. */
#define TILES_MAX 100

static void run_screen(struct reader input)
{
    static uint32_t shared[SCREEN_FILE_SIZE / sizeof(uint32_t)];
    struct framebuffer framebuffer = {shared};
    struct picture picture = {0};
    AUTO_FREE struct frame *frame = NEW(struct frame);
    AUTO_FREE struct cursor *cursor = NEW(struct cursor);
    picture_resize(&picture, 70, 40);
    enum parse_status status = PARSE_DONE;
    while (input.remaining > 0 && status != PARSE_ERROR) {
        struct reader message = next_piece(&input);
        struct error err;
        status = frame_add(frame, &picture, &framebuffer, message.data, message.remaining, &err);
        if (status != PARSE_DONE)
            continue;
        if (frame->layout.columns * frame->layout.rows > TILES_MAX)
            break;
        frame_apply(frame, &picture, &framebuffer, cursor);
        REQUIRE(cursor_valid(cursor) && cursor->x < picture.width && cursor->y < picture.height);
    }
    frame_free(frame);
    picture_free(&picture);
}

#define END "\0\12\5\0\0\0\1\0\2\0\2\0"
#define SIX_PIXELS "abcdefghijklmnopqrstuvwx"

const struct target screen_target = {"screen", run_screen,
                                     SEEDS(SEED("\0\37\3\0\2\0\0\0\1" SIX_PIXELS END),
                                           SEED("\0\4\2\0\3\1" END),
                                           SEED("\0\5\1\0\100\0\100"
                                                "\0\11\6\0\0\0\40\0\40\0\40"
                                                "\0\35\4\2\3\1\1" SIX_PIXELS END))};

/* What is forwarded reaches LibVNCServer, so it must be a conversation that the reader would let
 * through unchanged itself. */
static bool forward_all(struct reader input, struct buffer *forward)
{
    struct rfb_reader rfb = {0};
    for (;;) {
        size_t before = input.remaining;
        struct rfb_event event;
        struct error err;
        enum parse_status status = rfb_read(&rfb, &input, &event, forward, &err);
        if (status != PARSE_DONE) {
            REQUIRE(input.remaining == before);
            return input.remaining == 0;
        }
        REQUIRE(input.remaining < before);
    }
}

static void run_rfb(struct reader input)
{
    AUTO_BUFFER struct buffer forward = {0};
    AUTO_BUFFER struct buffer again = {0};
    forward_all(input, &forward);
    if (forward.length == 0)
        return;
    buffer_append_text(&again, "RFB ");
    buffer_append(&again, forward.data, forward.length);
    buffer_clear(&forward);
    REQUIRE(forward_all(reader_of(again.data, again.length), &forward));
    REQUIRE(forward.length == again.length - 4);
}

#define HANDSHAKE "RFB 003.008\n\1\1"

const struct target rfb_target = {
    "rfb", run_rfb,
    SEEDS(SEED(HANDSHAKE "\0\0\0\0\40\30\0\1\0\377\0\377\0\377\20\10\0\0\0\0"
                         "\3\1\0\0\0\0\5\0\3\40"),
          SEED(HANDSHAKE "\2\0\0\3\0\0\0\7\300\241\345\316\377\377\377\41"
                         "\6\0\0\0\377\377\377\374\2\0\0\1"),
          SEED(HANDSHAKE "\4\1\0\0\0\0\0a"
                         "\5\1\0\12\0\12"
                         "\6\0\0\0\0\0\0\2hi"))};
