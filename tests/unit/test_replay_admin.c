/* Holds, erasure and retention of stored replays. */
#include "common/clock.h"
#include "recorder/format/event.h"
#include "tests/unit/shelf.h"

#include <dirent.h>

#define FIXTURE SOURCE_DIR "/tests/fixtures/replays-1"

#define ACT(shelf, ...) \
    (&(struct act){.store = (shelf)->store, .index = (shelf)->index, __VA_ARGS__})

static json_t *make_actor(void)
{
    return json_pack("{ss ss}", "kind", "person", "subject", "dana");
}

static bool succeeds(json_t *answer)
{
    json_decref(answer);
    return answer;
}

static bool folder_holds(const struct shelf *shelf, const char *text)
{
    bool found = false;
    DIR *listing = opendir(shelf->path);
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

static json_t *log_of(struct shelf *shelf, const char *project)
{
    struct journal_query query = {.project = project, .limit = 100};
    return journal_list(shelf->store->journal, &query, &shelf->err);
}

static void erasure_leaves_a_note_and_no_trace(void **state)
{
    struct shelf *shelf = *state;
    json_auto_t *actor = make_actor();
    struct replay_writer *writer = shelf_begin(shelf, "a", "default");
    write_text(writer, "call", "zyxwvutsrq", &shelf->err);
    write_text(writer, "result", "kept", &shelf->err);
    assert_null(erasure_of_event(ACT(shelf, actor), "a", 1, &shelf->err));
    assert_contains(shelf->err.message, "still running");
    shelf_end(shelf, "a", writer);
    assert_true(folder_holds(shelf, "xwvutsrq"));

    assert_true(
        succeeds(erasure_of_event(ACT(shelf, actor, .reason = "asked"), "a", 1, &shelf->err)));
    assert_false(folder_holds(shelf, "xwvutsrq"));
    assert_int_equal(shelf_verdict(shelf, "a.replay"), VERDICT_INTACT);
    assert_null(erasure_of_event(ACT(shelf, actor), "a", 1, &shelf->err));
    assert_null(erasure_of_event(ACT(shelf, actor), "a", 3, &shelf->err));

    json_auto_t *before = shelf_events(shelf, "a", (struct event_query){0});
    assert_true(succeeds(replay_store_reindex(shelf->store, shelf->index, &shelf->err)));
    json_auto_t *after = shelf_events(shelf, "a", (struct event_query){0});
    assert_true(json_equal(before, after));
    json_t *items = json_object_get(after, "items");
    assert_true(json_get_boolean(json_array_get(items, 0), "erased", false));
    assert_true(json_equal(json_object_get(json_array_get(items, 2), "actor"), actor));
    assert_events(shelf, "a", "call result", .actor = "bot");
    assert_found(shelf, "a", .text = "kept");
}

static void an_interrupted_erasure_is_completed(void **state)
{
    struct shelf *shelf = *state;
    shelf_add(shelf, "a", "default", "zyxwvutsrq");
    struct replay replay;
    AUTO_CLOSE int fd =
        replay_store_find(shelf->store, shelf->index, NULL, "a", false, &replay, &shelf->err);
    AUTO_KEY EVP_PKEY *key = keyring_signer(shelf->store->keyring);
    json_auto_t *data = json_pack("{si ss}", "seq", 1, "type", "call");
    assert_true(signer_note(fd, &replay.scanned.chain, key, EVENT_ERASED, NULL, data, &shelf->err));
    shelf_close(shelf);
    shelf_open(shelf);
    assert_found(shelf, "", .text = "zyxwvutsrq");
    assert_true(replay_admin_scrub(shelf->store, shelf->index, &shelf->err));
    assert_false(folder_holds(shelf, "xwvutsrq"));
}

static void a_hold_outlives_the_index_and_stops_deletion(void **state)
{
    struct shelf *shelf = *state;
    json_auto_t *actor = make_actor();
    json_auto_t *deleted = json_array();
    shelf_add(shelf, "a", "default", "zyxwvutsrq");
    assert_null(replay_admin_hold(ACT(shelf, actor, "other"), "a", &shelf->err));
    assert_true(succeeds(replay_admin_hold(ACT(shelf, actor), "a", &shelf->err)));
    shelf_close(shelf);
    AUTO_CLOSE int emptied = shelf_file(shelf, INDEX_FILE, O_WRONLY | O_TRUNC);
    shelf_open(shelf);

    assert_false(replay_admin_delete(ACT(shelf, actor), "a", deleted, &shelf->err));
    assert_int_equal(shelf->err.code, ERROR_CONFLICT);
    assert_null(erasure_of_event(ACT(shelf, actor), "a", 1, &shelf->err));
    assert_true(succeeds(replay_admin_release(ACT(shelf, actor), "a", NULL, &shelf->err)));
    assert_true(replay_admin_delete(ACT(shelf, actor), "a", deleted, &shelf->err));
    assert_true(json_array_has_string(deleted, "a"));
    assert_false(folder_holds(shelf, "xwvutsrq"));
    assert_found(shelf, "", 0);
    assert_listed(log_of(shelf, "default"), "type", "replay.held replay.released replay.deleted");
    assert_listed(log_of(shelf, "other"), "type", "");
    assert_int_equal(shelf_verdict(shelf, JOURNAL_FILE), VERDICT_INTACT);
}

static void retain(struct shelf *shelf, const char *limit, int64_t value, int64_t later_ms)
{
    json_auto_t *retention = json_pack("{sI}", limit, (json_int_t)value);
    json_auto_t *deleted = json_array();
    assert_true(
        replay_admin_set_retention(ACT(shelf, .project = "default"), retention, &shelf->err));
    assert_true(replay_admin_apply_retention(shelf->store, shelf->index, clock_wall_ms() + later_ms,
                                             deleted, &shelf->err));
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
static void add_film(struct shelf *shelf)
{
    struct replay_writer *writer = shelf_begin(shelf, "a", "default");
    struct picture picture = {0};
    for (uint32_t frame = 1; frame <= 6; frame++) {
        usleep(3000);
        if (frame % 2)
            picture_resize(&picture, (int)frame, 1);
        picture.pixels[0] = frame;
        picture_touch(&picture, (struct rect){0, 0, 1, 1});
        assert_true(replay_writer_frame(writer, &picture, &shelf->err));
        write_text(writer, "screenshot", "", &shelf->err);
    }
    picture_free(&picture);
    shelf_end(shelf, "a", writer);
}

static void assert_film_shows(struct shelf *shelf, const char *expected)
{
    AUTO_PLAYBACK struct playback playback = {0};
    assert_true(replay_store_read(shelf->store, shelf->index, NULL, "a", &playback, &shelf->err));
    CLEANUP(frame_decoder_free_cleanup) struct frame_decoder *decoder = frame_decoder_new();
    char shown[] = "------";
    for (int i = 0; shown[i]; i++) {
        struct moment moment;
        assert_true(succeeds(playback_event(&playback, i + 1, &moment, &shelf->err)));
        if (playback_seek(&playback, moment, decoder, &shelf->err))
            shown[i] = (char)('0' + frame_decoder_picture(decoder)->pixels[0]);
    }
    assert_string_equal(shown, expected);
}

static void frames_are_erased_from_keyframe_to_keyframe(void **state)
{
    struct shelf *shelf = *state;
    add_film(shelf);
    AUTO_PLAYBACK struct playback playback = {0};
    assert_true(replay_store_read(shelf->store, shelf->index, NULL, "a", &playback, &shelf->err));
    json_auto_t *page = playback_frames(&playback, -1, 10, &shelf->err);
    playback_close(&playback);
    json_int_t at[6];
    assert_int_equal(
        json_unpack(page, "{s[IIIIII]}", "items", at, at + 1, at + 2, at + 3, at + 4, at + 5), 0);

    json_auto_t *actor = make_actor();
    assert_null(erasure_of_frames(ACT(shelf, actor), "a", at[3], at[3], &shelf->err));
    AUTO_FREE char *least = xasprintf("from_ms %lld and to_ms %lld;", at[2], at[4] - 1);
    assert_contains(shelf->err.message, least);
    assert_null(erasure_of_frames(ACT(shelf, actor), "a", 0, at[0] - 1, &shelf->err));
    assert_film_shows(shelf, "123456");

    json_auto_t *note = erasure_of_frames(ACT(shelf, actor), "a", at[2], at[4] - 1, &shelf->err);
    assert_film_shows(shelf, "12--56");
    assert_null(erasure_of_frames(ACT(shelf, actor), "a", at[2], at[4] - 1, &shelf->err));
    assert_true(succeeds(replay_store_reindex(shelf->store, shelf->index, &shelf->err)));
    assert_film_shows(shelf, "12--56");
    assert_int_equal(shelf_verdict(shelf, "a.replay"), VERDICT_INTACT);

    /* The note accounts for its own frames, and not for the next. */
    AUTO_CLOSE int fd = shelf_file(shelf, "a.replay", O_RDWR);
    int64_t next = json_get_integer(json_object_get(note, "data"), "end", 0);
    assert_true(signer_blank_frame(fd, (uint64_t)next, &shelf->err));
    assert_int_equal(shelf_verdict(shelf, "a.replay"), VERDICT_ALTERED);
}

static void retention_takes_the_oldest_that_it_may(void **state)
{
    struct shelf *shelf = *state;
    shelf_add(shelf, "x", "other", "");
    for (char id[] = "a"; *id <= 'd'; ++*id)
        shelf_add(shelf, id, "default", "");
    assert_true(succeeds(replay_admin_hold(ACT(shelf), "a", &shelf->err)));

    retain(shelf, "max_bytes", catalog_size_of(shelf->index, "default") - 1, 0);
    assert_found(shelf, "d c a x", 0);
    struct replay_writer *running = shelf_begin(shelf, "e", "default");
    retain(shelf, "max_age_s", 3600, 3000 * 1000);
    assert_found(shelf, "e d c a x", 0);
    retain(shelf, "max_age_s", 3600, 3700 * 1000);
    assert_found(shelf, "e a x", 0);
    shelf_end(shelf, "e", running);
}

static void old_replays_verify_after_rotation(void **state)
{
    struct shelf *shelf = *state;
    json_auto_t *actor = make_actor();
    shelf_add(shelf, "old", "default", "one");
    AUTO_KEY EVP_PKEY *retired = keyring_signer(shelf->store->keyring);
    assert_true(replay_admin_rotate_key(ACT(shelf, actor), &shelf->err));
    assert_false(folder_holds(shelf, signing_export(retired).text));
    shelf_close(shelf);
    shelf_open(shelf);
    shelf_add(shelf, "new", "default", "two");
    assert_true(succeeds(erasure_of_event(ACT(shelf, actor), "old", 1, &shelf->err)));
    assert_int_equal(shelf_verdict(shelf, "old.replay"), VERDICT_INTACT);

    struct public_key old_key = signing_public(retired);
    AUTO_CLOSE int fd = shelf_file(shelf, "new.replay", O_RDONLY);
    enum verdict verdict;
    json_decref(replay_verify(fd, &(struct key_set){&old_key, 1}, NULL, &verdict, &shelf->err));
    assert_int_equal(verdict, VERDICT_ALTERED);
}

static void a_damaged_journal_is_refused(void **state)
{
    struct shelf *shelf = *state;
    shelf_add(shelf, "a", "default", "");
    assert_true(succeeds(replay_admin_hold(ACT(shelf), "a", &shelf->err)));
    shelf_close(shelf);
    AUTO_CLOSE int fd = shelf_file(shelf, JOURNAL_FILE, O_WRONLY);
    assert_int_equal(pwrite(fd, "?", 1, lseek(fd, -5, SEEK_END)), 1);
    assert_null(replay_store_open(shelf->path, &shelf->err));
    assert_contains(shelf->err.message, "journal");
}

static void a_torn_entry_is_dropped(void **state)
{
    struct shelf *shelf = *state;
    shelf_add(shelf, "a", "default", "");
    assert_true(succeeds(replay_admin_hold(ACT(shelf), "a", &shelf->err)));
    assert_true(succeeds(replay_admin_release(ACT(shelf), "a", NULL, &shelf->err)));
    shelf_close(shelf);
    AUTO_CLOSE int fd = shelf_file(shelf, JOURNAL_FILE, O_WRONLY);
    assert_int_equal(ftruncate(fd, lseek(fd, -5, SEEK_END)), 0);
    shelf_open(shelf);
    assert_true(succeeds(journal_holds(shelf->store->journal, "a")));
    assert_int_equal(shelf_verdict(shelf, JOURNAL_FILE), VERDICT_INTACT);
}

static void a_folder_of_version_1_opens(void **state)
{
    static const char *const NAMES[] = {KEYRING_FILE, JOURNAL_FILE, "sample.replay"};
    struct shelf *shelf = *state;
    shelf_close(shelf);
    for (size_t i = 0; i < ARRAY_SIZE(NAMES); i++) {
        AUTO_FREE char *source = xasprintf(FIXTURE "/%s", NAMES[i]);
        AUTO_BUFFER struct buffer bytes = {0};
        assert_true(file_read(AT_FDCWD, source, MIB, &bytes, &shelf->err));
        AUTO_CLOSE int fd = shelf_file(shelf, NAMES[i], O_WRONLY | O_CREAT | O_TRUNC);
        assert_true(file_write_all(fd, bytes.data, bytes.length));
    }
    shelf_open(shelf);
    assert_int_equal(shelf_verdict(shelf, "sample.replay"), VERDICT_INTACT);
    assert_events(shelf, "sample", "call screenshot call page.text screenshot replay.erased", 0);
    assert_found(shelf, "sample", .text = "invoice");
    assert_true(succeeds(journal_holds(shelf->store->journal, "sample")));

    AUTO_PLAYBACK struct playback playback = {0};
    assert_true(
        replay_store_read(shelf->store, shelf->index, NULL, "sample", &playback, &shelf->err));
    CLEANUP(frame_decoder_free_cleanup) struct frame_decoder *decoder = frame_decoder_new();
    assert_true(
        playback_seek(&playback, playback_moment_at(&playback, 9999), decoder, &shelf->err));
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
        with_shelf(erasure_leaves_a_note_and_no_trace),
        with_shelf(an_interrupted_erasure_is_completed),
        with_shelf(a_hold_outlives_the_index_and_stops_deletion),
        with_shelf(frames_are_erased_from_keyframe_to_keyframe),
        with_shelf(retention_takes_the_oldest_that_it_may),
        cmocka_unit_test(a_jump_forwards_counts_after_a_day),
        with_shelf(old_replays_verify_after_rotation),
        with_shelf(a_damaged_journal_is_refused),
        with_shelf(a_torn_entry_is_dropped),
        with_shelf(a_folder_of_version_1_opens),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
