/* Indexing and searching replays. */
#include "common/clock.h"
#include "tests/unit/store_fixture.h"

static void a_running_replay_reads_as_it_grows(void **state)
{
    struct fixture *fixture = *state;
    struct replay_writer *writer = fixture_begin(fixture, "a", "default");
    assert_events(fixture, "a", "", 0);
    write_text(writer, "call", "one", &fixture->err);
    write_text(writer, "egress.denied", "two", &fixture->err);
    assert_events(fixture, "a", "call egress.denied", 0);
    replay_writer_event(writer, "result", NULL, NULL, &fixture->err);
    assert_events(fixture, "a", "egress.denied result", .after = 1);
    assert_events(fixture, "a", "egress.denied result", .types = "result,egress.*");
    assert_events(fixture, "a", "call egress.denied", .actor = "bot");
    assert_null(fixture_events(fixture, "a", (struct event_query){.types = "call,[a-z]"}));

    json_auto_t *page = fixture_events(fixture, "a", (struct event_query){.limit = 2});
    assert_string_equal(json_get_string(page, "next", ""), "2");
    assert_listed(fixture_search(fixture, (struct search){0}), "state", "recording");
    fixture_end(fixture, "a", writer);
    assert_listed(fixture_search(fixture, (struct search){0}), "state", "sealed");
}

static uint32_t pixel_at(struct fixture *fixture, struct playback *playback, struct moment moment)
{
    CLEANUP(frame_decoder_free_cleanup) struct frame_decoder *decoder = frame_decoder_new();
    if (!playback_seek(playback, moment, decoder, &fixture->err))
        return UINT32_MAX;
    return frame_decoder_picture(decoder)->pixels[0];
}

static void each_event_finds_the_frame_before_it(void **state)
{
    struct fixture *fixture = *state;
    struct replay_writer *writer = fixture_begin(fixture, "a", "default");
    struct picture picture = {0};
    write_text(writer, "session.started", "", &fixture->err);
    for (uint32_t seq = 2; seq <= 40; seq++) {
        if (seq % 10 == 2)
            picture_resize(&picture, 30 + (int)seq, 20);
        picture.pixels[0] = seq;
        picture_touch(&picture, (struct rect){0, 0, 1, 1});
        assert_true(replay_writer_frame(writer, &picture, &fixture->err));
        write_text(writer, "screenshot", "", &fixture->err);
    }
    picture_free(&picture);
    fixture_end(fixture, "a", writer);

    AUTO_PLAYBACK struct playback playback = {0};
    assert_true(replay_store_read(fixture->store, fixture->index, "default", "a", &playback,
                                  &fixture->err));
    for (uint32_t seq = 1; seq <= 40; seq++) {
        struct moment moment;
        json_auto_t *event = playback_event(&playback, seq, &moment, &fixture->err);
        assert_int_equal(pixel_at(fixture, &playback, moment), seq == 1 ? UINT32_MAX : seq);
    }
    assert_int_equal(pixel_at(fixture, &playback, playback_moment_at(&playback, 3600000)), 40);
}

static void search_finds_words_in_any_script(void **state)
{
    struct fixture *fixture = *state;
    fixture_add(fixture, "a", "default", "https://CRM.example/invoices?id=42 Café");
    fixture_add(fixture, "b", "default", "\x1b]0;title\a\x1b[01;32muser\x1b[0m paid the invoice");
    fixture_add(fixture, "c", "default", "請求書を送信しました 🎉done नमस्ते दुनिया");
    assert_found(fixture, "a", .text = "crm.example/invoices");
    assert_found(fixture, "a", .text = "CAFE 42");
    assert_found(fixture, "b", .text = "user invoice");
    assert_found(fixture, "b a", .text = "invoic*");
    assert_found(fixture, "b", .text = "\"paid the\"");
    assert_found(fixture, "", .text = "\"the paid\"");
    assert_found(fixture, "c", .text = "送信");
    assert_found(fixture, "", .text = "信送");
    assert_found(fixture, "c", .text = "🎉 done नमस्ते");

    json_auto_t *page = fixture_search(fixture, (struct search){.text = "送信"});
    const char *snippet;
    assert_int_equal(json_unpack(page, "{s[{s[{ss}]}]}", "items", "hits", "snippet", &snippet), 0);
    assert_contains(snippet, "請求書を送信しました");
}

static void search_folds_names_and_undoes_escapes(void **state)
{
    static const char *const CASES[][2] = {
        {"Łukasz", "Lukasz"},
        {"Ødegård", "odegard"},
        {"Weiß", "WEISS"},
        {"Γιώργος", "Γιωργος"},
        {"Παπαδόπουλος", "ΠΑΠΑΔΟΠΟΥΛΟΣ"},
        {"Пётр", "Петр"},
        {"ﾔﾏﾀﾞ", "ヤマダ"},
        {"Yıldız", "yildi*"},
        {"ＡＣＭＥ ﬁle", "\"acme file\""},
        {"pw=Tr0ub4dor%40Horse77", "Tr0ub4dor@Horse77"},
        {"n=Jos%E9+N%FA%F1ez", "\"José Núñez\""},
        {"{\"a\": \"x\\nRen\\u00e9e\"}", "Renée"},
        {"next=%2F%3Fq%3DZo%25C3%25AB", "Zoë"},
        {"n=%26%23352%3Bimon", "Šimon"},
    };
    struct fixture *fixture = *state;
    for (size_t i = 0; i < ARRAY_SIZE(CASES); i++) {
        AUTO_FREE char *id = xasprintf("r%zu", i);
        fixture_add(fixture, id, "default", CASES[i][0]);
        assert_found(fixture, id, .text = CASES[i][1]);
    }
    fixture_add(fixture, "kana", "default", "ガス कमल");
    assert_found(fixture, "", .text = "カス");
    assert_found(fixture, "", .text = "कमाल");
}

static void search_and_deletion_cross_the_shards(void **state)
{
    struct fixture *fixture = *state;
    for (int i = 0; i < 300; i++) {
        AUTO_FREE char *id = xasprintf("r%d", i);
        fixture_add(fixture, id, "default", i % 128 ? "filler" : "needlework");
    }
    assert_found(fixture, "r256 r128 r0", .text = "needlework");
    assert_found(fixture, "r256 r128 r0", .text = "needle*");

    json_auto_t *actor = json_object(), *deleted = json_array();
    struct act act = {fixture->store, fixture->index, actor, .done_elsewhere_at = "now"};
    for (int i = 0; i < 128; i++) {
        AUTO_FREE char *id = xasprintf("r%d", i);
        assert_true(replay_admin_delete(&act, id, deleted, &fixture->err));
    }
    assert_true(replay_admin_scrub(fixture->store, fixture->index, &fixture->err));
    assert_found(fixture, "r256 r128", .text = "needle*");
    json_decref(replay_store_reindex(fixture->store, fixture->index, &fixture->err));
    assert_found(fixture, "r256 r128", .text = "needlework");
}

static void any_search_text_is_safe(void **state)
{
    static const char *const PIECES[] = {
        "\"",     "*",        " ",     "(",     ")",    "NEAR", "OR", "NOT",  "AND",
        "actor:", "words",    "^",     "-",     "+",    "{",    "}",  "';--", "\\",
        "\xff",   "\xe2\x80", "\x1b[", "\x1b]", "\x1b", "x",    "漢", ",",
    };
    struct fixture *fixture = *state;
    fixture_add(fixture, "a", "default", "alpha");
    fixture_add(fixture, "b", "secret", "x words OR NOT AND NEAR 漢");
    uint64_t seed = 1;
    for (int round = 0; round < 2000; round++) {
        AUTO_BUFFER struct buffer text = {0};
        buffer_append_text(&text, "missing ");
        for (size_t count = random_below(&seed, 10); count > 0; count--)
            buffer_append_text(&text, PIECES[random_below(&seed, ARRAY_SIZE(PIECES))]);
        assert_found(fixture, "", .text = buffer_text(&text));
        json_decref(fixture_search(fixture, (struct search){.text = buffer_text(&text) + 8,
                                                            .actor = round % 2 ? "\"" : NULL}));
    }
    assert_found(fixture, "", .text = "alpha OR x");
    assert_found(fixture, "a", .text = "alpha -");
}

static void search_narrows_and_pages(void **state)
{
    struct fixture *fixture = *state;
    fixture_add(fixture, "a", "default", "common");
    fixture_add(fixture, "b", "other", "common");
    fixture_add(fixture, "c", "default", "rare");
    fixture_add(fixture, "d", "default", "common");
    assert_found(fixture, "d a", .project = "default", .text = "common");
    assert_found(fixture, "d c b a", .actor = "bot");
    assert_found(fixture, "", .actor = "bo");
    assert_found(fixture, "c", .actor = "agent", .text = "rare");

    json_auto_t *labels = json_pack("[ss]", "job", "job=b");
    assert_found(fixture, "b", .labels = labels);
    assert_found(fixture, "", .labels = labels, .text = "rare");
    assert_found(fixture, "", .from_ms = clock_wall_ms() + 5000);
    assert_found(fixture, "", .to_ms = clock_wall_ms() - 60000);

    json_auto_t *first = fixture_search(fixture, (struct search){.text = "common", .limit = 2});
    int64_t cursor = strtoll(json_get_string(first, "next", ""), NULL, 10);
    assert_listed(STEAL(first), "id", "d b");
    assert_found(fixture, "a", .text = "common", .cursor = cursor);
}

static void search_finds_events_by_type(void **state)
{
    struct fixture *fixture = *state;
    fixture_add(fixture, "a", "default", "session.paused");
    struct replay_writer *writer = fixture_begin(fixture, "b", "default");
    replay_writer_event(writer, "session.paused", NULL, NULL, &fixture->err);
    fixture_end(fixture, "b", writer);
    assert_found(fixture, "b", .type = "session.paused");
    assert_found(fixture, "b", .type = "session.*");
    assert_found(fixture, "a", .type = "call", .actor = "bot", .text = "paused");
    assert_found(fixture, "", .type = "bot");
    assert_found(fixture, "", .actor = "call");
    assert_found(fixture, "", .text = "\xf4\x8f\xbf\xbd*");
}

/* The two are searched in different ways. */
static void a_prefix_finds_what_its_only_word_does(void **state)
{
    struct fixture *fixture = *state;
    uint64_t seed = 1;
    for (char id[] = "a"; *id <= 'l'; ++*id) {
        struct replay_writer *writer = fixture_begin(fixture, id, *id % 3 ? "default" : "other");
        for (size_t count = random_below(&seed, 3) * 20; count > 0; count--)
            write_text(writer, "call", random_below(&seed, 2) ? "an invoice, paid" : "paid",
                       &fixture->err);
        fixture_end(fixture, id, writer);
    }
    size_t found = 0;
    for (int round = 0; round < 40; round++) {
        struct search search = {.project = round % 2 ? "default" : NULL, .limit = 1 + round % 5};
        do {
            search.text = "invoice paid";
            json_auto_t *by_word = fixture_search(fixture, search);
            search.text = round % 4 < 2 ? "invoi* paid" : "in* p*";
            json_auto_t *by_prefix = fixture_search(fixture, search);
            assert_true(json_equal(by_word, by_prefix));
            found += json_array_size(json_object_get(by_word, "items"));
            search.cursor = strtoll(json_get_string(by_word, "next", "0"), NULL, 10);
        } while (search.cursor);
    }
    assert_true(found > 100);
}

static void hits_keep_to_the_times_asked(void **state)
{
    struct fixture *fixture = *state;
    struct replay_writer *writer = fixture_begin(fixture, "a", "default");
    int64_t times[13];
    for (int seq = 1; seq <= 12; seq++) {
        usleep(2000); /* gives each event a millisecond of its own */
        write_text(writer, "call", "word", &fixture->err);
        times[seq] = replay_writer_time_ms(writer);
    }
    fixture_end(fixture, "a", writer);

    int more;
    json_t *hits;
    json_auto_t *all = fixture_search(fixture, (struct search){.text = "word"});
    json_unpack(all, "{s[{so sb}]}", "items", "hits", &hits, "more_hits", &more);
    assert_true(json_array_size(hits) == 10 && more);
    json_auto_t *some = fixture_search(
        fixture, (struct search){.text = "word", .from_ms = times[4], .to_ms = times[6]});
    json_unpack(some, "{s[{so sb}]}", "items", "hits", &hits, "more_hits", &more);
    assert_true(json_array_size(hits) == 3 && !more);
    assert_int_equal(json_get_integer(json_array_get(hits, 0), "seq", 0), 4);
}

static void a_restart_recovers_the_dead_and_spares_the_living(void **state)
{
    struct fixture *fixture = *state;
    struct replay_writer *dead = fixture_begin(fixture, "dead", "default");
    struct replay_writer *alive = fixture_begin(fixture, "alive", "default");
    write_text(dead, "call", "one", &fixture->err);
    replay_writer_free(dead);
    fixture_close(fixture);
    fixture_open(fixture);
    assert_events(fixture, "dead", "call replay.recovered", 0);
    assert_events(fixture, "alive", "", 0);
    assert_int_equal(fixture_verdict(fixture, "dead.replay"), VERDICT_RECOVERED);
    fixture_end(fixture, "alive", alive);
    assert_int_equal(fixture_verdict(fixture, "alive.replay"), VERDICT_INTACT);
}

static void the_index_can_be_lost(void **state)
{
    struct fixture *fixture = *state;
    fixture_add(fixture, "a", "default", "alpha");
    fixture_add(fixture, "b", "default", "beta");
    json_auto_t *totals = replay_store_reindex(fixture->store, fixture->index, &fixture->err);
    assert_int_equal(json_get_integer(totals, "events", 0), 2);
    assert_found(fixture, "a", .text = "alpha");

    fixture_close(fixture);
    AUTO_CLOSE int fd = fixture_file(fixture, INDEX_FILE, O_WRONLY);
    assert_true(file_write_all(fd, "this is no database", 19));
    fixture_open(fixture);
    assert_found(fixture, "b", .text = "beta");

    assert_int_equal(unlinkat(fixture->store->folder, "a.replay", 0), 0);
    fixture_close(fixture);
    fixture_open(fixture);
    assert_found(fixture, "b", 0);
}

static void a_bad_file_is_damaged_and_harms_no_other(void **state)
{
    struct fixture *fixture = *state;
    struct replay_writer *writer = fixture_begin(fixture, "a", "default");
    write_text(writer, "call", "one", &fixture->err);
    replay_writer_free(writer);
    AUTO_CLOSE int fd = fixture_file(fixture, "a.replay", O_WRONLY | O_APPEND);
    uint8_t noise[200];
    random_fill(&(uint64_t){1}, noise, sizeof(noise));
    assert_true(file_write_all(fd, noise, sizeof(noise)));
    replay_store_set_running(fixture->store, "a", false);
    fixture_add(fixture, "b", "default", "two");
    assert_int_equal(
        linkat(fixture->store->folder, "b.replay", fixture->store->folder, "c.replay", 0), 0);

    assert_events(fixture, "a", "call", 0);
    assert_events(fixture, "c", "", 0);
    assert_listed(fixture_search(fixture, (struct search){0}), "state", "sealed damaged damaged");
    assert_found(fixture, "b a", .project = "default");
    assert_null(fixture_events(fixture, "../a", (struct event_query){0}));
    assert_int_equal(fixture->err.code, ERROR_NOT_FOUND);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        with_fixture(a_running_replay_reads_as_it_grows),
        with_fixture(each_event_finds_the_frame_before_it),
        with_fixture(search_finds_words_in_any_script),
        with_fixture(search_folds_names_and_undoes_escapes),
        with_fixture(search_and_deletion_cross_the_shards),
        with_fixture(any_search_text_is_safe),
        with_fixture(search_narrows_and_pages),
        with_fixture(search_finds_events_by_type),
        with_fixture(a_prefix_finds_what_its_only_word_does),
        with_fixture(hits_keep_to_the_times_asked),
        with_fixture(a_restart_recovers_the_dead_and_spares_the_living),
        with_fixture(the_index_can_be_lost),
        with_fixture(a_bad_file_is_damaged_and_harms_no_other),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
