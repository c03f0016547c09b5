/* Holds, erasure and retention of stored replays. */
#include "common/clock.h"
#include "recorder/format/event.h"
#include "tests/unit/store_fixture.h"

#include <dirent.h>

#define FIXTURE SOURCE_DIR "/tests/fixtures/replays-1"

#define ACT(fixture, ...) \
    (&(struct act){.store = (fixture)->store, .index = (fixture)->index, __VA_ARGS__})

static json_t *make_actor(void)
{
    return json_pack("{ss ss}", "kind", "person", "subject", "dana");
}

static bool succeeds(json_t *answer)
{
    json_decref(answer);
    return answer;
}

static bool folder_holds(const struct fixture *fixture, const char *text)
{
    bool found = false;
    DIR *listing = opendir(fixture->path);
    assert_non_null(listing);
    for (struct dirent *entry; (entry = readdir(listing));) {
        AUTO_BUFFER struct buffer bytes = {0};
        struct error err;
        if (file_read(dirfd(listing), entry->d_name, GIB, &bytes, &err) && bytes.length)
            found |= memmem(bytes.data, bytes.length, text, strlen(text)) != NULL;
    }
    closedir(listing);
    return found;
}

static json_t *log_of(struct fixture *fixture, const char *project)
{
    struct journal_query query = {.project = project, .limit = 100};
    return journal_list(fixture->store->journal, &query, &fixture->err);
}

static void erasure_leaves_a_note_and_no_trace(void **state)
{
    struct fixture *fixture = *state;
    json_auto_t *actor = make_actor();
    struct replay_writer *writer = fixture_begin(fixture, "a", "default");
    write_text(writer, "call", "zyxwvutsrq", &fixture->err);
    write_text(writer, "result", "kept", &fixture->err);
    assert_null(erasure_of_event(ACT(fixture, actor), "a", 1, &fixture->err));
    assert_contains(fixture->err.message, "still running");
    fixture_end(fixture, "a", writer);
    assert_true(folder_holds(fixture, "xwvutsrq"));

    assert_true(
        succeeds(erasure_of_event(ACT(fixture, actor, .reason = "asked"), "a", 1, &fixture->err)));
    assert_false(folder_holds(fixture, "xwvutsrq"));
    assert_int_equal(fixture_verdict(fixture, "a.replay"), VERDICT_INTACT);
    assert_null(erasure_of_event(ACT(fixture, actor), "a", 1, &fixture->err));
    assert_null(erasure_of_event(ACT(fixture, actor), "a", 3, &fixture->err));

    json_auto_t *before = fixture_events(fixture, "a", (struct event_query){0});
    assert_true(succeeds(replay_store_reindex(fixture->store, fixture->index, &fixture->err)));
    json_auto_t *after = fixture_events(fixture, "a", (struct event_query){0});
    assert_true(json_equal(before, after));
    json_t *items = json_object_get(after, "items");
    assert_true(json_get_boolean(json_array_get(items, 0), "erased", false));
    assert_true(json_equal(json_object_get(json_array_get(items, 2), "actor"), actor));
    assert_events(fixture, "a", "call result", .actor = "bot");
    assert_found(fixture, "a", .text = "kept");
}

static void an_interrupted_erasure_is_completed(void **state)
{
    struct fixture *fixture = *state;
    fixture_add(fixture, "a", "default", "zyxwvutsrq");
    struct replay replay;
    AUTO_CLOSE int fd =
        replay_store_find(fixture->store, fixture->index, NULL, "a", false, &replay, &fixture->err);
    AUTO_KEY EVP_PKEY *key = keyring_signer(fixture->store->keyring);
    json_auto_t *data = json_pack("{si ss}", "seq", 1, "type", "call");
    assert_true(
        signer_note(fd, &replay.scanned.chain, key, EVENT_ERASED, NULL, data, &fixture->err));
    fixture_close(fixture);
    fixture_open(fixture);
    assert_found(fixture, "", .text = "zyxwvutsrq");
    assert_true(replay_admin_scrub(fixture->store, fixture->index, &fixture->err));
    assert_false(folder_holds(fixture, "xwvutsrq"));
}

static void a_hold_outlives_the_index_and_stops_deletion(void **state)
{
    struct fixture *fixture = *state;
    json_auto_t *actor = make_actor();
    json_auto_t *deleted = json_array();
    fixture_add(fixture, "a", "default", "zyxwvutsrq");
    assert_null(replay_admin_hold(ACT(fixture, actor, "other"), "a", &fixture->err));
    assert_true(succeeds(replay_admin_hold(ACT(fixture, actor), "a", &fixture->err)));
    fixture_close(fixture);
    AUTO_CLOSE int emptied = fixture_file(fixture, INDEX_FILE, O_WRONLY | O_TRUNC);
    fixture_open(fixture);

    assert_false(replay_admin_delete(ACT(fixture, actor), "a", deleted, &fixture->err));
    assert_int_equal(fixture->err.code, ERROR_CONFLICT);
    assert_null(erasure_of_event(ACT(fixture, actor), "a", 1, &fixture->err));
    assert_true(succeeds(replay_admin_release(ACT(fixture, actor), "a", NULL, &fixture->err)));
    assert_true(replay_admin_delete(ACT(fixture, actor), "a", deleted, &fixture->err));
    assert_true(json_array_has_string(deleted, "a"));
    assert_false(folder_holds(fixture, "xwvutsrq"));
    assert_found(fixture, "", 0);
    assert_listed(log_of(fixture, "default"), "type", "replay.held replay.released replay.deleted");
    assert_listed(log_of(fixture, "other"), "type", "");
    assert_int_equal(fixture_verdict(fixture, JOURNAL_FILE), VERDICT_INTACT);
}

static void retain(struct fixture *fixture, const char *limit, int64_t value, int64_t later_ms)
{
    json_auto_t *retention = json_pack("{sI}", limit, (json_int_t)value);
    json_auto_t *deleted = json_array();
    assert_true(
        replay_admin_set_retention(ACT(fixture, .project = "default"), retention, &fixture->err));
    assert_true(replay_admin_apply_retention(fixture->store, fixture->index,
                                             clock_wall_ms() + later_ms, deleted, &fixture->err));
}

static void a_jump_forwards_counts_after_a_day(void **state)
{
    const int64_t day = RETENTION_CLOCK_DOUBT_MS, epoch = 20000 * day, year = 365 * day;
    struct retention_clock clock = RETENTION_CLOCK_INITIALIZER;
    assert_int_equal(retention_clock_read(&clock, epoch + 1, 1), epoch + 1);
    assert_int_equal(retention_clock_read(&clock, epoch + 5000, 2), epoch + 5000);
    assert_int_equal(retention_clock_read(&clock, epoch + 3, 3), epoch + 3);

    /* Set right in time. */
    assert_int_equal(retention_clock_read(&clock, epoch + year + 4, 4), epoch + 4);
    assert_int_equal(retention_clock_read(&clock, epoch + 5, 5), epoch + 5);

    /* Left as it is, and a second jump has a day of its own. */
    for (int64_t days = 2; days <= 4; days++)
        assert_int_equal(
            retention_clock_read(&clock, epoch + MIN(days - 1, 2) * year + days * day, days * day),
            epoch + (days - 2) * year + days * day);
    assert_int_equal(retention_clock_read(&clock, epoch, 5 * day), epoch);
}

/* Three keyframes, each with a delta, in milliseconds of their own. */
static void add_film(struct fixture *fixture)
{
    struct replay_writer *writer = fixture_begin(fixture, "a", "default");
    struct picture picture = {0};
    for (uint32_t frame = 1; frame <= 6; frame++) {
        usleep(3000);
        if (frame % 2)
            picture_resize(&picture, (int)frame, 1);
        picture.pixels[0] = frame;
        picture_touch(&picture, (struct rect){0, 0, 1, 1});
        assert_true(replay_writer_frame(writer, &picture, &fixture->err));
        write_text(writer, "screenshot", "", &fixture->err);
    }
    picture_free(&picture);
    fixture_end(fixture, "a", writer);
}

static void assert_film_shows(struct fixture *fixture, const char *expected)
{
    AUTO_PLAYBACK struct playback playback = {0};
    assert_true(
        replay_store_read(fixture->store, fixture->index, NULL, "a", &playback, &fixture->err));
    CLEANUP(frame_decoder_free_cleanup) struct frame_decoder *decoder = frame_decoder_new();
    char shown[] = "------";
    for (int i = 0; shown[i]; i++) {
        struct moment moment;
        assert_true(succeeds(playback_event(&playback, i + 1, &moment, &fixture->err)));
        if (playback_seek(&playback, moment, decoder, &fixture->err))
            shown[i] = (char)('0' + frame_decoder_picture(decoder)->pixels[0]);
    }
    assert_string_equal(shown, expected);
}

static void frames_are_erased_up_to_the_next_keyframe(void **state)
{
    struct fixture *fixture = *state;
    add_film(fixture);
    AUTO_PLAYBACK struct playback playback = {0};
    assert_true(
        replay_store_read(fixture->store, fixture->index, NULL, "a", &playback, &fixture->err));
    json_auto_t *page = playback_frames(&playback, -1, 10, &fixture->err);
    playback_close(&playback);
    json_int_t at[6];
    assert_int_equal(
        json_unpack(page, "{s[IIIIII]}", "items", at, at + 1, at + 2, at + 3, at + 4, at + 5), 0);

    json_auto_t *actor = make_actor();
    assert_null(erasure_of_frames(ACT(fixture, actor), "a", at[2] + 1, at[2] + 1, &fixture->err));
    AUTO_FREE char *least = xasprintf("from_ms %lld and to_ms %lld;", at[2], at[4] - 1);
    assert_contains(fixture->err.message, least);
    assert_null(erasure_of_frames(ACT(fixture, actor), "a", 0, at[0] - 1, &fixture->err));
    assert_film_shows(fixture, "123456");

    assert_true(
        succeeds(erasure_of_frames(ACT(fixture, actor), "a", at[3], at[4] - 1, &fixture->err)));
    assert_film_shows(fixture, "123-56");
    json_auto_t *note =
        erasure_of_frames(ACT(fixture, actor), "a", at[2], at[4] - 1, &fixture->err);
    assert_film_shows(fixture, "12--56");
    assert_null(erasure_of_frames(ACT(fixture, actor), "a", at[2], at[4] - 1, &fixture->err));
    assert_true(succeeds(replay_store_reindex(fixture->store, fixture->index, &fixture->err)));
    assert_film_shows(fixture, "12--56");
    assert_int_equal(fixture_verdict(fixture, "a.replay"), VERDICT_INTACT);

    /* The note accounts for its own frames, and not for the next. */
    AUTO_CLOSE int fd = fixture_file(fixture, "a.replay", O_RDWR);
    int64_t next = json_get_integer(json_object_get(note, "data"), "end", 0);
    assert_true(signer_blank_frame(fd, (uint64_t)next, &fixture->err));
    assert_int_equal(fixture_verdict(fixture, "a.replay"), VERDICT_ALTERED);
}

static void retention_takes_the_oldest_that_it_may(void **state)
{
    struct fixture *fixture = *state;
    fixture_add(fixture, "x", "other", "");
    for (char id[] = "a"; *id <= 'd'; ++*id)
        fixture_add(fixture, id, "default", "");
    assert_true(succeeds(replay_admin_hold(ACT(fixture), "a", &fixture->err)));

    retain(fixture, "max_bytes", catalog_size_of(fixture->index, "default") - 1, 0);
    assert_found(fixture, "d c a x", 0);
    struct replay_writer *running = fixture_begin(fixture, "e", "default");
    retain(fixture, "max_age_s", 3600, 3000 * 1000);
    assert_found(fixture, "e d c a x", 0);
    retain(fixture, "max_age_s", 3600, 3700 * 1000);
    assert_found(fixture, "e a x", 0);
    fixture_end(fixture, "e", running);
}

static void old_replays_verify_after_rotation(void **state)
{
    struct fixture *fixture = *state;
    json_auto_t *actor = make_actor();
    fixture_add(fixture, "old", "default", "one");
    AUTO_KEY EVP_PKEY *retired = keyring_signer(fixture->store->keyring);
    assert_true(replay_admin_rotate_key(ACT(fixture, actor), &fixture->err));
    assert_false(folder_holds(fixture, signing_export(retired).text));
    fixture_close(fixture);
    fixture_open(fixture);
    fixture_add(fixture, "new", "default", "two");
    assert_true(succeeds(erasure_of_event(ACT(fixture, actor), "old", 1, &fixture->err)));
    assert_int_equal(fixture_verdict(fixture, "old.replay"), VERDICT_INTACT);

    struct public_key old_key = signing_public(retired);
    AUTO_CLOSE int fd = fixture_file(fixture, "new.replay", O_RDONLY);
    enum verdict verdict;
    json_decref(replay_verify(fd, &(struct key_set){&old_key, 1}, NULL, &verdict, &fixture->err));
    assert_int_equal(verdict, VERDICT_ALTERED);
}

static void a_damaged_journal_is_refused(void **state)
{
    struct fixture *fixture = *state;
    fixture_add(fixture, "a", "default", "");
    assert_true(succeeds(replay_admin_hold(ACT(fixture), "a", &fixture->err)));
    fixture_close(fixture);
    AUTO_CLOSE int fd = fixture_file(fixture, JOURNAL_FILE, O_WRONLY);
    assert_int_equal(pwrite(fd, "?", 1, lseek(fd, -5, SEEK_END)), 1);
    assert_null(replay_store_open(fixture->path, &fixture->err));
    assert_contains(fixture->err.message, "journal");
}

static void a_torn_entry_is_dropped(void **state)
{
    struct fixture *fixture = *state;
    fixture_add(fixture, "a", "default", "");
    assert_true(succeeds(replay_admin_hold(ACT(fixture), "a", &fixture->err)));
    assert_true(succeeds(replay_admin_release(ACT(fixture), "a", NULL, &fixture->err)));
    fixture_close(fixture);
    AUTO_CLOSE int fd = fixture_file(fixture, JOURNAL_FILE, O_WRONLY);
    assert_int_equal(ftruncate(fd, lseek(fd, -5, SEEK_END)), 0);
    fixture_open(fixture);
    assert_true(succeeds(journal_holds(fixture->store->journal, "a")));
    assert_int_equal(fixture_verdict(fixture, JOURNAL_FILE), VERDICT_INTACT);
}

static void a_folder_of_version_1_opens(void **state)
{
    static const char *const NAMES[] = {KEYRING_FILE, JOURNAL_FILE, "sample.replay"};
    struct fixture *fixture = *state;
    fixture_close(fixture);
    for (size_t i = 0; i < ARRAY_SIZE(NAMES); i++) {
        AUTO_FREE char *source = xasprintf(FIXTURE "/%s", NAMES[i]);
        AUTO_BUFFER struct buffer bytes = {0};
        assert_true(file_read(AT_FDCWD, source, MIB, &bytes, &fixture->err));
        AUTO_CLOSE int fd = fixture_file(fixture, NAMES[i], O_WRONLY | O_CREAT | O_TRUNC);
        assert_true(file_write_all(fd, bytes.data, bytes.length));
    }
    fixture_open(fixture);
    assert_int_equal(fixture_verdict(fixture, "sample.replay"), VERDICT_INTACT);
    assert_events(fixture, "sample", "call screenshot call page.text screenshot replay.erased", 0);
    assert_found(fixture, "sample", .text = "invoice");
    assert_true(succeeds(journal_holds(fixture->store->journal, "sample")));

    AUTO_PLAYBACK struct playback playback = {0};
    assert_true(replay_store_read(fixture->store, fixture->index, NULL, "sample", &playback,
                                  &fixture->err));
    CLEANUP(frame_decoder_free_cleanup) struct frame_decoder *decoder = frame_decoder_new();
    assert_true(
        playback_seek(&playback, playback_moment_at(&playback, 9999), decoder, &fixture->err));
    const struct picture *picture = frame_decoder_picture(decoder);
    assert_int_equal(picture->width, 100);
    /* A ramp beside a pattern, scrolled by five rows. */
    for (int y = 0; y < picture->height; y++)
        for (int x = 0; x < picture->width; x++)
            assert_int_equal(*picture_at(picture, x, y), x < 50
                                                             ? x << 16 | (x + y + 5) << 8 | (y + 5)
                                                         : x * (y + 5) % 7 < 3 ? 0xffffff
                                                                               : 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        with_fixture(erasure_leaves_a_note_and_no_trace),
        with_fixture(an_interrupted_erasure_is_completed),
        with_fixture(a_hold_outlives_the_index_and_stops_deletion),
        with_fixture(frames_are_erased_up_to_the_next_keyframe),
        with_fixture(retention_takes_the_oldest_that_it_may),
        cmocka_unit_test(a_jump_forwards_counts_after_a_day),
        with_fixture(old_replays_verify_after_rotation),
        with_fixture(a_damaged_journal_is_refused),
        with_fixture(a_torn_entry_is_dropped),
        with_fixture(a_folder_of_version_1_opens),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
