/* Indexing and searching replays. */
#include "common/clock.h"
#include "tests/unit/shelf.h"

static void a_running_replay_reads_as_it_grows(void **state)
{
    struct shelf *shelf = *state;
    struct replay_writer *writer = shelf_begin(shelf, "a", "default");
    assert_events(shelf, "a", "", 0);
    write_text(writer, "call", "one", &shelf->err);
    write_text(writer, "egress.denied", "two", &shelf->err);
    assert_events(shelf, "a", "call egress.denied", 0);
    replay_writer_event(writer, "result", NULL, NULL, &shelf->err);
    assert_events(shelf, "a", "egress.denied result", .after = 1);
    assert_events(shelf, "a", "egress.denied result", .types = "result,egress.*");
    assert_events(shelf, "a", "call egress.denied", .actor = "bot");
    assert_null(shelf_events(shelf, "a", (struct event_query){.types = "call,[a-z]"}));

    json_auto_t *page = shelf_events(shelf, "a", (struct event_query){.limit = 2});
    assert_string_equal(json_get_string(page, "next", ""), "2");
    assert_listed(shelf_search(shelf, (struct search){0}), "state", "recording");
    shelf_end(shelf, "a", writer);
    assert_listed(shelf_search(shelf, (struct search){0}), "state", "sealed");
}

static uint32_t pixel_at(struct shelf *shelf, struct playback *playback, struct moment moment)
{
    CLEANUP(frame_decoder_free_cleanup) struct frame_decoder *decoder = frame_decoder_new();
    if (!playback_seek(playback, moment, decoder, &shelf->err))
        return UINT32_MAX;
    return frame_decoder_picture(decoder)->pixels[0];
}

static void each_event_finds_the_frame_before_it(void **state)
{
    struct shelf *shelf = *state;
    struct replay_writer *writer = shelf_begin(shelf, "a", "default");
    struct picture picture = {0};
    write_text(writer, "session.started", "", &shelf->err);
    for (uint32_t seq = 2; seq <= 40; seq++) {
        if (seq % 10 == 2)
            picture_resize(&picture, 30 + (int)seq, 20);
        picture.pixels[0] = seq;
        picture_touch(&picture, (struct rect){0, 0, 1, 1});
        assert_true(replay_writer_frame(writer, &picture, &shelf->err));
        write_text(writer, "screenshot", "", &shelf->err);
    }
    picture_free(&picture);
    shelf_end(shelf, "a", writer);

    AUTO_PLAYBACK struct playback playback = {0};
    assert_true(
        replay_store_read(shelf->store, shelf->index, "default", "a", &playback, &shelf->err));
    for (uint32_t seq = 1; seq <= 40; seq++) {
        struct moment moment;
        json_auto_t *event = playback_event(&playback, seq, &moment, &shelf->err);
        assert_int_equal(pixel_at(shelf, &playback, moment), seq == 1 ? UINT32_MAX : seq);
    }
    assert_int_equal(pixel_at(shelf, &playback, playback_moment_at(&playback, 3600000)), 40);
}

static void search_finds_words_in_any_script(void **state)
{
    struct shelf *shelf = *state;
    shelf_add(shelf, "a", "default", "https://CRM.example/invoices?id=42 Café");
    shelf_add(shelf, "b", "default", "\x1b]0;title\a\x1b[01;32muser\x1b[0m paid the invoice");
    shelf_add(shelf, "c", "default", "請求書を送信しました 🎉done नमस्ते दुनिया");
    assert_found(shelf, "a", .text = "crm.example/invoices");
    assert_found(shelf, "a", .text = "CAFE 42");
    assert_found(shelf, "b", .text = "user invoice");
    assert_found(shelf, "b a", .text = "invoic*");
    assert_found(shelf, "b", .text = "\"paid the\"");
    assert_found(shelf, "", .text = "\"the paid\"");
    assert_found(shelf, "c", .text = "送信");
    assert_found(shelf, "", .text = "信送");
    assert_found(shelf, "c", .text = "🎉 done नमस्ते");

    json_auto_t *page = shelf_search(shelf, (struct search){.text = "送信"});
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
    struct shelf *shelf = *state;
    for (size_t i = 0; i < ARRAY_SIZE(CASES); i++) {
        AUTO_FREE char *id = xasprintf("r%zu", i);
        shelf_add(shelf, id, "default", CASES[i][0]);
        assert_found(shelf, id, .text = CASES[i][1]);
    }
    shelf_add(shelf, "kana", "default", "ガス कमल");
    assert_found(shelf, "", .text = "カス");
    assert_found(shelf, "", .text = "कमाल");
}

static void search_and_deletion_cross_the_shards(void **state)
{
    struct shelf *shelf = *state;
    for (int i = 0; i < 300; i++) {
        AUTO_FREE char *id = xasprintf("r%d", i);
        shelf_add(shelf, id, "default", i % 128 ? "filler" : "needlework");
    }
    assert_found(shelf, "r256 r128 r0", .text = "needlework");
    assert_found(shelf, "r256 r128 r0", .text = "needle*");

    json_auto_t *actor = json_object(), *deleted = json_array();
    struct act act = {shelf->store, shelf->index, actor, .done_elsewhere_at = "now"};
    for (int i = 0; i < 128; i++) {
        AUTO_FREE char *id = xasprintf("r%d", i);
        assert_true(replay_admin_delete(&act, id, deleted, &shelf->err));
    }
    assert_true(replay_admin_scrub(shelf->store, shelf->index, &shelf->err));
    assert_found(shelf, "r256 r128", .text = "needle*");
    json_decref(replay_store_reindex(shelf->store, shelf->index, &shelf->err));
    assert_found(shelf, "r256 r128", .text = "needlework");
}

static void any_search_text_is_safe(void **state)
{
    static const char *const PIECES[] = {
        "\"",     "*",        " ",     "(",     ")",    "NEAR", "OR", "NOT",  "AND",
        "actor:", "words",    "^",     "-",     "+",    "{",    "}",  "';--", "\\",
        "\xff",   "\xe2\x80", "\x1b[", "\x1b]", "\x1b", "x",    "漢", ",",
    };
    struct shelf *shelf = *state;
    shelf_add(shelf, "a", "default", "alpha");
    shelf_add(shelf, "b", "secret", "x words OR NOT AND NEAR 漢");
    uint64_t seed = 1;
    for (int round = 0; round < 2000; round++) {
        AUTO_BUFFER struct buffer text = {0};
        buffer_append_text(&text, "missing ");
        for (size_t count = random_below(&seed, 10); count > 0; count--)
            buffer_append_text(&text, PIECES[random_below(&seed, ARRAY_SIZE(PIECES))]);
        assert_found(shelf, "", .text = buffer_text(&text));
        json_decref(shelf_search(shelf, (struct search){.text = buffer_text(&text) + 8,
                                                        .actor = round % 2 ? "\"" : NULL}));
    }
    assert_found(shelf, "", .text = "alpha OR x");
    assert_found(shelf, "a", .text = "alpha -");
}

static void search_narrows_and_pages(void **state)
{
    struct shelf *shelf = *state;
    shelf_add(shelf, "a", "default", "common");
    shelf_add(shelf, "b", "other", "common");
    shelf_add(shelf, "c", "default", "rare");
    shelf_add(shelf, "d", "default", "common");
    assert_found(shelf, "d a", .project = "default", .text = "common");
    assert_found(shelf, "d c b a", .actor = "bot");
    assert_found(shelf, "", .actor = "bo");
    assert_found(shelf, "c", .actor = "agent", .text = "rare");

    json_auto_t *labels = json_pack("[ss]", "job", "job=b");
    assert_found(shelf, "b", .labels = labels);
    assert_found(shelf, "", .labels = labels, .text = "rare");
    assert_found(shelf, "", .from_ms = clock_wall_ms() + 5000);
    assert_found(shelf, "", .to_ms = clock_wall_ms() - 60000);

    json_auto_t *first = shelf_search(shelf, (struct search){.text = "common", .limit = 2});
    int64_t cursor = strtoll(json_get_string(first, "next", ""), NULL, 10);
    assert_listed(STEAL(first), "id", "d b");
    assert_found(shelf, "a", .text = "common", .cursor = cursor);
}

static void search_finds_events_by_type(void **state)
{
    struct shelf *shelf = *state;
    shelf_add(shelf, "a", "default", "session.paused");
    struct replay_writer *writer = shelf_begin(shelf, "b", "default");
    replay_writer_event(writer, "session.paused", NULL, NULL, &shelf->err);
    shelf_end(shelf, "b", writer);
    assert_found(shelf, "b", .type = "session.paused");
    assert_found(shelf, "b", .type = "session.*");
    assert_found(shelf, "a", .type = "call", .actor = "bot", .text = "paused");
    assert_found(shelf, "", .type = "bot");
    assert_found(shelf, "", .actor = "call");
    assert_found(shelf, "", .text = "\xf4\x8f\xbf\xbd*");
}

/* The two are searched in different ways. */
static void a_prefix_finds_what_its_only_word_does(void **state)
{
    struct shelf *shelf = *state;
    uint64_t seed = 1;
    for (char id[] = "a"; *id <= 'l'; ++*id) {
        struct replay_writer *writer = shelf_begin(shelf, id, *id % 3 ? "default" : "other");
        for (size_t count = random_below(&seed, 3) * 20; count > 0; count--)
            write_text(writer, "call", random_below(&seed, 2) ? "an invoice, paid" : "paid",
                       &shelf->err);
        shelf_end(shelf, id, writer);
    }
    size_t found = 0;
    for (int round = 0; round < 40; round++) {
        struct search search = {.project = round % 2 ? "default" : NULL, .limit = 1 + round % 5};
        do {
            search.text = "invoice paid";
            json_auto_t *by_word = shelf_search(shelf, search);
            search.text = round % 4 < 2 ? "invoi* paid" : "in* p*";
            json_auto_t *by_prefix = shelf_search(shelf, search);
            assert_true(json_equal(by_word, by_prefix));
            found += json_array_size(json_object_get(by_word, "items"));
            search.cursor = strtoll(json_get_string(by_word, "next", "0"), NULL, 10);
        } while (search.cursor);
    }
    assert_true(found > 100);
}

static void hits_keep_to_the_times_asked(void **state)
{
    struct shelf *shelf = *state;
    struct replay_writer *writer = shelf_begin(shelf, "a", "default");
    int64_t times[13];
    for (int seq = 1; seq <= 12; seq++) {
        usleep(2000); /* gives each event a millisecond of its own */
        write_text(writer, "call", "word", &shelf->err);
        times[seq] = replay_writer_time_ms(writer);
    }
    shelf_end(shelf, "a", writer);

    int more;
    json_t *hits;
    json_auto_t *all = shelf_search(shelf, (struct search){.text = "word"});
    json_unpack(all, "{s[{so sb}]}", "items", "hits", &hits, "more_hits", &more);
    assert_true(json_array_size(hits) == 10 && more);
    json_auto_t *some = shelf_search(
        shelf, (struct search){.text = "word", .from_ms = times[4], .to_ms = times[6]});
    json_unpack(some, "{s[{so sb}]}", "items", "hits", &hits, "more_hits", &more);
    assert_true(json_array_size(hits) == 3 && !more);
    assert_int_equal(json_get_integer(json_array_get(hits, 0), "seq", 0), 4);
}

static void a_restart_recovers_the_dead_and_spares_the_living(void **state)
{
    struct shelf *shelf = *state;
    struct replay_writer *dead = shelf_begin(shelf, "dead", "default");
    struct replay_writer *alive = shelf_begin(shelf, "alive", "default");
    write_text(dead, "call", "one", &shelf->err);
    replay_writer_free(dead);
    shelf_close(shelf);
    shelf_open(shelf);
    assert_events(shelf, "dead", "call replay.recovered", 0);
    assert_events(shelf, "alive", "", 0);
    assert_int_equal(shelf_verdict(shelf, "dead.replay"), VERDICT_RECOVERED);
    shelf_end(shelf, "alive", alive);
    assert_int_equal(shelf_verdict(shelf, "alive.replay"), VERDICT_INTACT);
}

static void the_index_can_be_lost(void **state)
{
    struct shelf *shelf = *state;
    shelf_add(shelf, "a", "default", "alpha");
    shelf_add(shelf, "b", "default", "beta");
    json_auto_t *totals = replay_store_reindex(shelf->store, shelf->index, &shelf->err);
    assert_int_equal(json_get_integer(totals, "events", 0), 2);
    assert_found(shelf, "a", .text = "alpha");

    shelf_close(shelf);
    AUTO_CLOSE int fd = shelf_file(shelf, INDEX_FILE, O_WRONLY);
    assert_true(file_write_all(fd, "this is no database", 19));
    shelf_open(shelf);
    assert_found(shelf, "b", .text = "beta");

    assert_int_equal(unlinkat(shelf->store->folder, "a.replay", 0), 0);
    shelf_close(shelf);
    shelf_open(shelf);
    assert_found(shelf, "b", 0);
}

static void a_bad_file_is_damaged_and_harms_no_other(void **state)
{
    struct shelf *shelf = *state;
    struct replay_writer *writer = shelf_begin(shelf, "a", "default");
    write_text(writer, "call", "one", &shelf->err);
    replay_writer_free(writer);
    AUTO_CLOSE int fd = shelf_file(shelf, "a.replay", O_WRONLY | O_APPEND);
    uint8_t noise[200];
    random_fill(&(uint64_t){1}, noise, sizeof(noise));
    assert_true(file_write_all(fd, noise, sizeof(noise)));
    replay_store_set_running(shelf->store, "a", false);
    shelf_add(shelf, "b", "default", "two");
    assert_int_equal(linkat(shelf->store->folder, "b.replay", shelf->store->folder, "c.replay", 0),
                     0);

    assert_events(shelf, "a", "call", 0);
    assert_events(shelf, "c", "", 0);
    assert_listed(shelf_search(shelf, (struct search){0}), "state", "sealed damaged damaged");
    assert_found(shelf, "b a", .project = "default");
    assert_null(shelf_events(shelf, "../a", (struct event_query){0}));
    assert_int_equal(shelf->err.code, ERROR_NOT_FOUND);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        with_shelf(a_running_replay_reads_as_it_grows),
        with_shelf(each_event_finds_the_frame_before_it),
        with_shelf(search_finds_words_in_any_script),
        with_shelf(search_folds_names_and_undoes_escapes),
        with_shelf(search_and_deletion_cross_the_shards),
        with_shelf(any_search_text_is_safe),
        with_shelf(search_narrows_and_pages),
        with_shelf(search_finds_events_by_type),
        with_shelf(a_prefix_finds_what_its_only_word_does),
        with_shelf(hits_keep_to_the_times_asked),
        with_shelf(a_restart_recovers_the_dead_and_spares_the_living),
        with_shelf(the_index_can_be_lost),
        with_shelf(a_bad_file_is_damaged_and_harms_no_other),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
