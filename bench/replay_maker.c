/* Makes replays for bench/replay.py, faster than a session could live them.
 *
 *   replay_maker record FOLDER ID FILM        as a worker would; checks that nothing was lost
 *   replay_maker loop FOLDER ID FILM SECONDS  the film over and over, with a clock of its own
 *   replay_maker events FOLDER REPLAYS EACH   calls and results, with words to search for
 *
 * A film is 1280x800 frames of bgr0, ten to the second. */
#include "recorder/format/event.h"
#include "recorder/format/frame_encoder.h"
#include "recorder/format/tail.h"
#include "recorder/store/store.h"
#include "recorder/writer/writer.h"

#include <err.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

enum {
    WIDTH = 1280,
    HEIGHT = 800,
    FRAME_MS = 100,
    VOCABULARY = 50000,
    WORDS_EACH = 8
};

#define FRAME_SIZE ((size_t)WIDTH * HEIGHT * sizeof(uint32_t))

struct maker {
    struct replay_store *store;
    json_t *credentials;
    int fd, film;
    uint32_t *frame; /* the film's */
    struct picture picture;
    struct error err;
};

static void must(const struct maker *maker, bool succeeded)
{
    if (!succeeded)
        errx(EXIT_FAILURE, "%s", maker->err.message);
}

static int open_or_exit(const char *path, int flags)
{
    int fd = open(path, flags);
    if (fd < 0)
        err(EXIT_FAILURE, "%s", path);
    return fd;
}

static void begin(struct maker *maker, const char *id)
{
    json_auto_t *session =
        json_pack("{ss ss s{ss}}", "id", id, "project", "default", "labels", "job", id);
    json_decref(maker->credentials);
    maker->credentials = replay_store_begin(maker->store, session, &maker->err);
    must(maker, maker->credentials);
    fd_close(&maker->fd);
    maker->fd = open_or_exit(json_get_string(maker->credentials, "path", ""), O_RDWR);
}

static struct replay_writer *open_writer(struct maker *maker)
{
    struct replay_writer *writer = replay_writer_prepare();
    must(maker, replay_writer_begin(writer, dup(maker->fd), maker->credentials, &maker->err));
    return writer;
}

static bool read_frame(struct maker *maker, int64_t number)
{
    return pread(maker->film, maker->frame, FRAME_SIZE, (off_t)(number * FRAME_SIZE)) == FRAME_SIZE;
}

/* Copies the tiles that differ, which is what a session's mirror does with or without a replay. */
static void mirror_frame(struct maker *maker)
{
    struct picture *picture = &maker->picture;
    for (int y = 0; y < HEIGHT; y++)
        for (int x = 0; x < WIDTH; x += PICTURE_TILE) {
            const uint32_t *row = maker->frame + y * WIDTH + x;
            if (memcmp(picture_at(picture, x, y), row, PICTURE_TILE * sizeof(*row)) == 0)
                continue;
            memcpy(picture_at(picture, x, y), row, PICTURE_TILE * sizeof(*row));
            picture_touch(picture, (struct rect){x, y, PICTURE_TILE, 1});
        }
}

static double cpu_seconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

/* The film's frame `number` is followed by event `number + 1`. */
static bool is_lossless(struct maker *maker)
{
    CLEANUP(frame_decoder_free_cleanup) struct frame_decoder *decoder = frame_decoder_new();
    AUTO_SCANNER struct scanner scanner = scanner_of(maker->fd, NULL);
    uint32_t differences = 0;
    while (scanner_next(&scanner, &maker->err) == SCAN_RECORD) {
        const struct record *record = &scanner.record;
        if (record_is_frame(record->kind))
            must(maker, frame_decoder_apply(decoder, record->kind,
                                            record_content(record, scanner.body), &maker->err));
        if (record->kind != RECORD_EVENT || !read_frame(maker, record->seq - 1))
            continue;
        const uint32_t *decoded = frame_decoder_picture(decoder)->pixels;
        for (int i = 0; i < WIDTH * HEIGHT; i++)
            differences |= decoded[i] ^ maker->frame[i];
    }
    return scanner.state.phase == PHASE_SEALED && !(differences & 0xffffff);
}

static void record(struct maker *maker)
{
    struct replay_writer *writer = open_writer(maker);
    double recording = 0;
    double mirroring = 0;
    for (int64_t number = 0; read_frame(maker, number); number++) {
        double start = cpu_seconds();
        mirror_frame(maker);
        double mirrored = cpu_seconds();
        must(maker, replay_writer_frame(writer, &maker->picture, &maker->err) &&
                        replay_writer_event(writer, "shown", NULL, NULL, &maker->err) > 0);
        if (number % (REPLAY_TICK_MS / FRAME_MS) == 0)
            must(maker, replay_writer_tick(writer, &maker->err));
        mirroring += mirrored - start;
        recording += cpu_seconds() - mirrored;
    }
    must(maker, replay_writer_seal(writer, &maker->err));
    replay_writer_free(writer);
    printf("{\"recording_s\": %f, \"mirroring_s\": %f, \"lossless\": %s}\n", recording, mirroring,
           is_lossless(maker) ? "true" : "false");
}

static void loop(struct maker *maker, int64_t seconds)
{
    struct chain chain;
    tail_from_json(&chain, json_object_get(maker->credentials, "tail"));
    AUTO_KEY EVP_PKEY *key = signing_import(json_get_string(maker->credentials, "key", ""));
    struct frame_encoder *encoder = frame_encoder_new();
    int64_t length = lseek(maker->film, 0, SEEK_END) / (off_t)FRAME_SIZE;
    int64_t started_ms = chain.time_ms;
    int64_t last = seconds * 1000 / FRAME_MS;

    /* Every other frame: a worker records five to the second. */
    for (int64_t number = 0; number <= last; number += 2) {
        AUTO_BUFFER struct buffer content = {0};
        AUTO_BUFFER struct buffer bytes = {0};
        uint64_t offset = chain.offset;
        int64_t time_ms = started_ms + number * FRAME_MS;
        enum record_kind kind;
        if (read_frame(maker, number % length))
            mirror_frame(maker);
        if (frame_encoder_encode(encoder, &maker->picture, &content, &kind))
            chain_append(&chain, &bytes, kind, time_ms, span_of(&content), NULL);
        if (number == last)
            chain_append(&chain, &bytes, RECORD_SEAL, time_ms, (struct span){0}, key);
        if (!tail_write(maker->fd, offset, span_of(&bytes)))
            err(EXIT_FAILURE, "cannot write");
    }
    frame_encoder_free(encoder);
}

/* Word n comes about 1/n as often as the first, as in a language. */
static json_t *make_sentence(unsigned short seed[3])
{
    AUTO_BUFFER struct buffer text = {0};
    for (int i = 0; i < WORDS_EACH; i++) {
        long bound = VOCABULARY >> (nrand48(seed) % 16);
        buffer_printf(&text, "w%ld ", nrand48(seed) % bound);
    }
    return json_string(buffer_text(&text));
}

static void make_events(struct maker *maker, long replays, long each)
{
    unsigned short seed[3] = {1, 2, 3};
    for (long number = 0; number < replays; number++) {
        AUTO_FREE char *id = xasprintf("events-%ld", number);
        begin(maker, id);
        struct replay_writer *writer = open_writer(maker);
        json_auto_t *actor =
            json_pack("{ss so}", "kind", "agent", "subject", json_sprintf("bot-%ld", number % 20));
        for (long i = 0; i < each; i++) {
            json_auto_t *data = json_pack("{ss so}", "method", "type", "text", make_sentence(seed));
            const char *type = i % 2 ? "result" : "call";
            must(maker, replay_writer_event(writer, type, actor, data, &maker->err) > 0);
        }
        must(maker, replay_writer_seal(writer, &maker->err));
        replay_writer_free(writer);
    }
}

int main(int argc, char **argv)
{
    if (argc < 5)
        errx(EXIT_FAILURE, "bench/replay.py runs this program");
    struct maker maker = {.fd = -1, .film = -1, .frame = xmalloc(FRAME_SIZE)};
    maker.store = replay_store_open(argv[2], &maker.err);
    must(&maker, maker.store);
    picture_resize(&maker.picture, WIDTH, HEIGHT);

    if (strcmp(argv[1], "events") == 0) {
        make_events(&maker, strtol(argv[3], NULL, 10), strtol(argv[4], NULL, 10));
    } else {
        maker.film = open_or_exit(argv[4], O_RDONLY);
        begin(&maker, argv[3]);
        if (argc > 5)
            loop(&maker, strtol(argv[5], NULL, 10));
        else
            record(&maker);
    }
    free(maker.frame);
    picture_free(&maker.picture);
    json_decref(maker.credentials);
    replay_store_close(maker.store);
    return EXIT_SUCCESS;
}
