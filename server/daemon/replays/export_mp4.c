/* H.264 in MP4, through ffmpeg. It gets PNGs with their times, in an IVF stream, so the video keeps
 * the session's clock and an idle hour costs little; only the time asleep is left out. It is
 * fragmented, so that it can be sent as it is made. */
#include "common/text.h"
#include "recorder/format/frame_decoder.h"
#include "server/daemon/replays/export.h"
#include "server/imaging/screenshot.h"

#include <endian.h>
#include <errno.h>
#include <signal.h>
#include <spawn.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

/* Players seek badly across a long frame, so a still screen is repeated. */
#define REPEAT_MS 1000
#define DURATION_MAX_MS (INT64_C(2) * LIMIT_SESSION_TTL_S * 1000)

struct encoding {
    pid_t ffmpeg;
    int input;
    int64_t next_ms; /* where the next picture goes */
    int64_t end_ms;
    int64_t slept_at_ms, cut_ms; /* when it fell asleep, or 0; how long it slept before that */
    bool is_private;             /* a person has the screen, and it is not recorded */
};

static int spawn_ffmpeg(const struct exporter *exporter, int input)
{
    struct encoding *encoding = exporter->state;
    /* H.264 needs even sides. A smaller screen is shown in the top left corner, so that a point has
     * the same coordinates in both. */
    AUTO_FREE char *filter =
        xasprintf("pad=%d:%d", roundup(exporter->most_width, 2), roundup(exporter->most_height, 2));
    /* clang-format off */
    const char *const argv[] = {
        "ffmpeg", "-nostdin", "-loglevel", "error", "-f", "ivf", "-i", "pipe:0",
        "-vf", filter, "-vsync", "vfr", "-enc_time_base", "1/1000",
        "-c:v", "libx264", "-preset", "veryfast", "-crf", "20", "-bf", "0", "-g", "50",
        "-pix_fmt", "yuv420p", "-threads", "2",
        "-movflags", "frag_keyframe+empty_moov+default_base_moof", "-f", "mp4", "pipe:1", NULL,
    };
    /* clang-format on */
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, input, STDIN_FILENO);
    posix_spawn_file_actions_adddup2(&actions, exporter->fd, STDOUT_FILENO);
    posix_spawn_file_actions_addclosefrom_np(&actions, STDERR_FILENO + 1);
    int failure =
        posix_spawnp(&encoding->ffmpeg, argv[0], &actions, NULL, (char **)argv, (char *[]){NULL});
    posix_spawn_file_actions_destroy(&actions);
    return failure;
}

static bool begin(struct exporter *exporter, struct error *err)
{
    struct encoding *encoding = exporter->state = NEW(struct encoding);
    encoding->input = -1;
    /* A socket, which unlike a pipe can be written to without the risk of a signal. */
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return error_errno(err, "cannot start ffmpeg");
    encoding->input = ends[0];
    AUTO_CLOSE int theirs = ends[1];
    errno = spawn_ffmpeg(exporter, theirs);
    if (!errno)
        return true;
    encoding->ffmpeg = 0;
    if (errno == ENOENT)
        return error_set(err, ERROR_UNSUPPORTED,
                         "MP4 needs ffmpeg, which the server lacks; install it, or export html");
    return error_errno(err, "cannot start ffmpeg");
}

static bool ffmpeg_failed(struct error *err)
{
    return error_set(err, ERROR_INTERNAL, "ffmpeg failed; the server's log has its message");
}

static bool feed(const struct encoding *encoding, const void *data, size_t size, struct error *err)
{
    for (size_t done = 0; done < size;) {
        ssize_t sent = TEMP_FAILURE_RETRY(
            send(encoding->input, (const uint8_t *)data + done, size - done, MSG_NOSIGNAL));
        if (sent < 0)
            return ffmpeg_failed(err);
        done += (size_t)sent;
    }
    return true;
}

static void put_little_endian(struct buffer *out, uint64_t value, size_t size)
{
    value = htole64(value);
    buffer_append(out, &value, size);
}

static void put_stream_header(struct buffer *out, const struct screenshot *first)
{
    buffer_append_text(out, "DKIF");
    put_little_endian(out, 0, 2);  /* version */
    put_little_endian(out, 32, 2); /* of this header */
    buffer_append_text(out, "MPNG");
    put_little_endian(out, (uint64_t)first->width, 2);
    put_little_endian(out, (uint64_t)first->height, 2);
    put_little_endian(out, 1000, 4); /* times are thousandths... */
    put_little_endian(out, 1, 4);    /* ...of one second */
    put_little_endian(out, 0, 8);    /* length unknown */
}

static bool render(struct exporter *exporter, struct screenshot *shot, struct error *err)
{
    static const struct screenshot_options WHOLE = {0};
    if (!((struct encoding *)exporter->state)->is_private)
        return screenshot_render(exporter->encoder, &WHOLE, NULL, shot, err);
    const struct picture *last = frame_decoder_picture(exporter->frames);
    CLEANUP(picture_free) struct picture black = {0};
    picture_resize(&black, last->width, last->height);
    CLEANUP(screenshot_encoder_free_cleanup)
    struct screenshot_encoder *encoder = screenshot_encoder_new(&black);
    return screenshot_render(encoder, &WHOLE, NULL, shot, err);
}

/* `at_ms` is a time in the video. */
static bool show_until(struct exporter *exporter, int64_t at_ms, struct error *err)
{
    struct encoding *encoding = exporter->state;
    if (at_ms > DURATION_MAX_MS)
        return error_set(err, ERROR_TOO_LARGE, "the replay is too long for a video");
    encoding->end_ms = at_ms;
    if (at_ms <= encoding->next_ms)
        return true;

    struct screenshot shot = {0};
    bool rendered = render(exporter, &shot, err);
    AUTO_BUFFER struct buffer png = shot.bytes;
    for (int64_t ms = encoding->next_ms; rendered && ms < at_ms; ms += REPEAT_MS) {
        AUTO_BUFFER struct buffer head = {0};
        if (ms == 0)
            put_stream_header(&head, &shot);
        put_little_endian(&head, png.length, 4);
        put_little_endian(&head, (uint64_t)ms, 8);
        if (!feed(encoding, head.data, head.length, err) ||
            !feed(encoding, png.data, png.length, err))
            return false;
    }
    encoding->next_ms = at_ms;
    return rendered;
}

static bool on_time(struct exporter *exporter, int64_t at_ms, struct error *err)
{
    const struct encoding *encoding = exporter->state;
    return show_until(exporter, (encoding->slept_at_ms ?: at_ms) - encoding->cut_ms, err);
}

static void follow_sleep(struct encoding *encoding, const char *type, int64_t at_ms)
{
    if (text_equal(type, "session.slept")) {
        encoding->slept_at_ms = encoding->slept_at_ms ?: at_ms;
    } else if (text_equal(type, "session.woke") && encoding->slept_at_ms) {
        encoding->cut_ms += at_ms - encoding->slept_at_ms;
        encoding->slept_at_ms = 0;
    }
}

/* A private takeover is black, or the last frame would pass for what the person saw. */
static bool on_event(struct exporter *exporter, json_t *event, struct error *err)
{
    struct encoding *encoding = exporter->state;
    const char *type = json_get_string(event, "type", "");
    follow_sleep(encoding, type, json_get_integer(event, "at_ms", 0));
    bool changes_control =
        text_equal(type, "control.takeover") || text_equal(type, "control.handback");
    bool is_private = json_get_boolean(json_object_get(event, "data"), "private", false);
    if (!changes_control || is_private == encoding->is_private)
        return true;
    if (frame_decoder_picture(exporter->frames)->pixels &&
        !on_time(exporter, json_get_integer(event, "at_ms", 0), err))
        return false;
    encoding->is_private = is_private;
    return true;
}

static int await_ffmpeg(struct encoding *encoding)
{
    int status = -1;
    TEMP_FAILURE_RETRY(waitpid(encoding->ffmpeg, &status, 0));
    encoding->ffmpeg = 0;
    return status;
}

static bool end(struct exporter *exporter, struct error *err)
{
    struct encoding *encoding = exporter->state;
    if (!frame_decoder_picture(exporter->frames)->pixels)
        return error_set(err, ERROR_WRONG_STATE, "the replay has no frames to make a video of");
    /* One more picture marks where the last one ends. */
    if (!show_until(exporter, encoding->end_ms + 1, err))
        return false;
    fd_close(&encoding->input);
    return await_ffmpeg(encoding) == 0 || ffmpeg_failed(err);
}

static void release(struct exporter *exporter)
{
    AUTO_FREE struct encoding *encoding = exporter->state;
    fd_close(&encoding->input);
    if (encoding->ffmpeg) {
        kill(encoding->ffmpeg, SIGKILL);
        await_ffmpeg(encoding);
    }
}

const struct export_format export_mp4 = {
    .name = "mp4",
    .content_type = "video/mp4",
    .of_one_size = true,
    .begin = begin,
    .on_event = on_event,
    .on_time = on_time,
    .end = end,
    .release = release,
};
