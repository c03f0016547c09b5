/* What a replay keeps when its writer is killed. */
#include "recorder/format/frame_decoder.h"
#include "tests/unit/recording.h"

#include <signal.h>
#include <stdatomic.h>
#include <sys/wait.h>

enum {
    KILLS = 200,
    WIDTH = 512, /* enough tiles for the frame thread */
    HEIGHT = 8,
};

/* Shared with the process that records. */
struct progress {
    atomic_int_least64_t acknowledged;
};

static json_int_t last_pixel(const struct picture *picture)
{
    return *picture_at(picture, WIDTH - 1, HEIGHT - 1) & 0xffffff;
}

static void record_until_killed(const struct recording *recording, struct progress *progress,
                                int started, uint64_t seed)
{
    alarm(20);
    struct replay_writer *writer = recording_writer(recording);
    struct picture picture = {0};
    picture_resize(&picture, WIDTH, HEIGHT);
    replay_writer_encode_ahead(writer, &picture);
    close(started);
    for (struct error err;;) {
        /* Noise makes records of several pages, which a kill can tear. */
        if (random_below(&seed, 4) == 0) {
            random_fill(&seed, picture.pixels, sizeof(*picture.pixels) * WIDTH * HEIGHT);
            picture_touch(&picture, (struct rect){0, 0, WIDTH, HEIGHT});
            replay_writer_start_frame(writer, &picture);
            usleep((useconds_t)random_below(&seed, 100)); /* the thread may get there first */
        }
        json_auto_t *data = json_pack("{sI sI}", "number", (json_int_t)progress->acknowledged + 1,
                                      "seen", last_pixel(&picture));
        if (!replay_writer_frame(writer, &picture, &err) ||
            replay_writer_event(writer, "call", NULL, data, &err) < 0)
            _exit(EXIT_FAILURE);
        progress->acknowledged = replay_writer_seq(writer);
        if (random_below(&seed, 16) == 0)
            replay_writer_tick(writer, &err);
    }
}

static int64_t count_calls(const struct recording *recording)
{
    AUTO_SCANNER struct scanner scanner = scanner_of(recording->fd, &recording->keys);
    int64_t calls = 0;
    struct error err;
    enum scan_status status;
    CLEANUP(frame_decoder_free_cleanup) struct frame_decoder *decoder = frame_decoder_new();
    while ((status = scanner_next(&scanner, &err)) == SCAN_RECORD) {
        const struct record *record = &scanner.record;
        if (record_is_frame(record->kind))
            assert_true(frame_decoder_apply(decoder, record->kind,
                                            record_content(record, scanner.body), &err));
        if (record->kind != RECORD_EVENT)
            continue;
        const json_t *data = json_object_get(scanner.json, "data");
        assert_int_equal(json_get_integer(data, "number", 0), ++calls);
        assert_int_equal(json_get_integer(data, "seen", -1),
                         last_pixel(frame_decoder_picture(decoder)));
    }
    assert_int_equal(status, SCAN_END);
    assert_int_equal(scanner.state.phase, PHASE_RECOVERED);
    return calls;
}

static void every_acknowledged_action_and_its_screen_survive_a_kill(void **state)
{
    struct progress *progress =
        mmap(NULL, sizeof(*progress), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    uint64_t seed = 1;
    int64_t total = 0;
    for (int round = 0; round < KILLS; round++) {
        AUTO_RECORDING struct recording recording = recording_begin();
        progress->acknowledged = 0;
        int started[2];
        assert_int_equal(pipe(started), 0);
        pid_t child = fork();
        assert_true(child >= 0);
        if (child == 0)
            record_until_killed(&recording, progress, started[1], seed);
        close(started[1]);
        assert_int_equal(read(started[0], &(char){0}, 1), 0);
        close(started[0]);

        usleep((useconds_t)random_below(&seed, 2000)); /* the random moment */
        kill(child, SIGKILL);
        int status;
        waitpid(child, &status, 0);
        assert_true(WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL);

        assert_true(recording_recover(&recording));
        assert_in_range(count_calls(&recording), progress->acknowledged,
                        progress->acknowledged + 1);
        total += progress->acknowledged;
    }
    assert_true(total > 0);
    munmap(progress, sizeof(*progress));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_acknowledged_action_and_its_screen_survive_a_kill)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
