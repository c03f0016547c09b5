/* Finding a text in a replay, and erasing it. */
#include "common/crypto.h"
#include "common/percent.h"
#include "recorder/format/event.h"
#include "recorder/store/text_finder.h"
#include "tests/unit/store_fixture.h"

#define SECRET "Zäh&ler 47/11"

#define CALL(method, params) "['call', {'method': '" method "', 'params': " params "}]"
#define TYPE(text) CALL("type", "{'text': '" text "'}")
#define KEY(keys) CALL("key", "{'keys': '" keys "'}")
#define CDP_KEY(type, params)                                                                     \
    "['cdp.command', {'method': 'Input.dispatchKeyEvent', 'params': {'type': '" type "', " params \
    "}}]"
#define PRESS(key) CDP_KEY("keyDown", "'text': '" key "'"), CDP_KEY("keyUp", "'key': '" key "'")
#define OUTPUT(call, text) "['pty.output', {'call': " #call ", 'text': '" text "'}]"
#define PAGE(url, text) "['page.text', {'url': '" url "', 'text': '" text "'}]"
#define OPENED(url) "['page.navigated', {'url': '" url "'}]"
#define EVENTS(...) ((const char *const[]){__VA_ARGS__, NULL})

/* [type, data], written with single quotes. */
static json_t *parse(const char *quoted)
{
    AUTO_FREE char *text = xstrdup(quoted);
    for (char *at = text; (at = strchr(at, '\''));)
        *at = '"';
    json_t *event = json_loads(text, 0, NULL);
    assert_non_null(event);
    return event;
}

static enum text_match match(const char *text, const char *within)
{
    AUTO_TEXT_PATTERN struct text_pattern pattern = {0};
    struct error err;
    assert_true(text_pattern_make(&pattern, text, &err));
    return text_pattern_match(&pattern, within);
}

/* `expected` has a letter for each event: `a` holds all of the text, `p` a part and `-` nothing. */
static void assert_holding(const char *text, const char *expected, const char *const *events)
{
    AUTO_TEXT_PATTERN struct text_pattern pattern = {0};
    struct error err;
    assert_true(text_pattern_make(&pattern, text, &err));
    CLEANUP(text_finder_free_cleanup) struct text_finder *finder = text_finder_new(&pattern);
    int count = 0;
    for (; events[count]; count++) {
        json_auto_t *pair = parse(events[count]);
        json_auto_t *event = json_pack("{si sO sO}", "seq", count + 1, "type",
                                       json_array_get(pair, 0), "data", json_array_get(pair, 1));
        text_finder_add(finder, event);
    }
    AUTO_BUFFER struct buffer found = {0};
    for (int seq = 1; seq <= count; seq++)
        buffer_put_u8(&found, (uint8_t) "-pa"[text_finder_holding(finder, seq)]);
    assert_string_equal(buffer_text(&found), expected);
}

static void a_text_is_found_however_it_is_written(void **state)
{
    static const char *const SPELLINGS[] = {
        "pin: Zäh&ler 47/11.",
        "ZÄH&LER 47/11",
        "q=Z%C3%A4h%26ler+47%2F11",
        "q=Z%E4h%26ler+47%2F11",
        "next=%2F%3Fq%3DZ%25C3%25A4h%2526ler%252047%252F11",
        "{\"a\": \"Z\\u00e4h\\u0026ler 47\\/11\"}",
        "Z&#228;h&amp;ler&nbsp;47/11",
        "Zäh\x1b[1;31m&ler\r\n47/\x1b[0m11",
        "\x1b]0;echo Zäh&ler 47/11\a",
        "Zäh\\&ler\u202f47/11",
    };
    for (size_t i = 0; i < ARRAY_SIZE(SPELLINGS); i++)
        if (match(SECRET, SPELLINGS[i]) != TEXT_MATCH_WHOLE)
            fail_msg("not found in %s", SPELLINGS[i]);
    for (int before = 0; before < 3; before++) {
        AUTO_FREE char *plain = xasprintf("%.*s" SECRET "!", before + 3, "ada:x");
        AUTO_BUFFER struct buffer encoded = {0};
        crypto_base64_encode(&encoded, plain, strlen(plain));
        assert_int_equal(match(SECRET, buffer_text(&encoded)), TEXT_MATCH_WHOLE);
    }
    assert_int_equal(match("4111111111111111", "4111-1111 1111-1111"), TEXT_MATCH_WHOLE);
    assert_int_equal(match("100%ab", "100%abc"), TEXT_MATCH_WHOLE);
    assert_int_equal(match(SECRET, "Zäh&ler 47/12"), TEXT_MATCH_START);
    assert_int_equal(match("a!b@", "ab a!b"), TEXT_MATCH_START);
    assert_int_equal(match("4711", "47.11"), TEXT_MATCH_NONE);

    AUTO_TEXT_PATTERN struct text_pattern pattern = {0};
    struct error err;
    assert_false(text_pattern_make(&pattern, "a b c", &err));
    assert_contains(err.message, "at least 4");
}

static void pieces_are_put_together(void **state)
{
    assert_holding("hunter22", "-p-pp--",
                   EVENTS(TYPE("ada"), TYPE("hunt"), CALL("click", "{}"),
                          PAGE("/", "Password hunt"), TYPE("er22"), TYPE("bob"),
                          PAGE("/", "hunt")));
    assert_holding("hunter22", "---", EVENTS(TYPE("hunt"), TYPE("ing"), TYPE("er22")));
    assert_holding("hunter22", "ppppp-",
                   EVENTS(TYPE("huntx"), KEY("BackSpace"), KEY("shift+e"), KEY("r"),
                          CALL("clipboard_set", "{'text': '22'}"), KEY("Return")));
    assert_holding("4711", "--pppppppp--",
                   EVENTS(PRESS("x"), PRESS("4"), PRESS("7"), PRESS("1"), PRESS("1"), PRESS("y")));
    assert_holding("hunter22", "ppp",
                   EVENTS(TYPE("hunt"), CALL("anthropic", "{'text': 'er22'}"),
                          "['call', {'method': 'type', 'within': 2, 'params': {'text': 'er22'}}]"));
    assert_holding("hunter22", "a", EVENTS(CALL("batch", "[{'text': 'hunt'}, {'text': 'er22'}]")));
    assert_holding("hunter22", "p-pp",
                   EVENTS(OUTPUT(1, "$ hu\\u001b["), OUTPUT(2, "other"), OUTPUT(1, "0mntx\\b \\b"),
                          OUTPUT(1, "er22")));
    assert_holding("471100", "aa-",
                   EVENTS(CALL("exec", "{'env': {'471100': ''}}"),
                          CALL("x", "{'arguments': [471100]}"),
                          "['egress.closed', {'sent': 471100}]"));
}

static void on_match(void *owner, const uint32_t *pieces, size_t count)
{
    uint32_t *range = owner;
    range[0] = pieces[0];
    range[1] = pieces[count - 1];
}

static void a_text_is_found_wherever_a_long_stream_is_cut(void **state)
{
    AUTO_TEXT_PATTERN struct text_pattern pattern = {0};
    struct error err;
    assert_true(text_pattern_make(&pattern, SECRET, &err));
    unsigned seed = 1;
    for (int round = 0; round < 60; round++) {
        AUTO_BUFFER struct buffer all = {0};
        for (int left = rand_r(&seed) % 40000; left; left--)
            buffer_put_u8(&all, (uint8_t)('a' + rand_r(&seed) % 26));
        size_t start = all.length;
        percent_encode(&all, SECRET, round % 2 ? "" : " &");
        size_t end = all.length;
        buffer_append_text(&all, " and so on");

        CLEANUP(text_stream_free) struct text_stream stream = {0};
        uint32_t found[2] = {0}, expected[2] = {0}, piece = 0;
        for (size_t at = 0, size; at < all.length; at += size) {
            size = at + 9 < start ? 1 + (size_t)rand_r(&seed) % (start - at)
                                  : 1 + (size_t)rand_r(&seed) % 4;
            AUTO_FREE char *text = xstrndup(buffer_text(&all) + at, size);
            text_stream_add(&stream, &pattern, text, ++piece, on_match, found);
            expected[0] = at <= start ? piece : expected[0];
            expected[1] = at < end ? piece : expected[1];
        }
        assert_memory_equal(found, expected, sizeof(found));
    }
}

/* Each event comes 8 s after the one before, and a frame follows it. Nothing decodes those, so they
 * are empty. The store finds no seal, and recovers the file. */
static void add_session(struct fixture *fixture, json_t *session, const char *const *events)
{
    json_auto_t *credentials = replay_store_begin(fixture->store, session, &fixture->err);
    json_auto_t *actor = json_pack("{ss}", "subject", "bot");
    struct chain chain;
    assert_true(tail_from_json(&chain, json_object_get(credentials, "tail")));
    AUTO_BUFFER struct buffer bytes = {0};
    for (; *events; events++) {
        json_auto_t *pair = parse(*events);
        AUTO_BUFFER struct buffer content = {0};
        assert_true(event_encode(&content, json_string_value(json_array_get(pair, 0)), actor,
                                 json_array_get(pair, 1), &fixture->err));
        chain_append(&chain, &bytes, RECORD_EVENT, chain.time_ms + 8000, span_of(&content), NULL);
        chain_append(&chain, &bytes, RECORD_KEYFRAME, chain.time_ms, (struct span){0}, NULL);
    }
    AUTO_CLOSE int fd = open(json_get_string(credentials, "path", ""), O_WRONLY | O_APPEND);
    assert_true(file_write_all(fd, bytes.data, bytes.length));
    replay_store_set_running(fixture->store, json_get_string(session, "id", ""), false);
    json_decref(session);
}

static void add_replay(struct fixture *fixture, const char *id, const char *const *events)
{
    add_session(fixture, json_pack("{ss}", "id", id), events);
}

static void assert_screen(struct fixture *fixture, const char *id, int frames, const char *cause)
{
    struct act act = {fixture->store, fixture->index};
    json_auto_t *found = erasure_preview(&act, id, "hunter22", &fixture->err);
    assert_non_null(found);
    json_t *stretch = json_array_get(json_object_get(found, "screen"), 0);
    assert_int_equal(json_get_integer(stretch, "frames", 0), frames);
    assert_string_equal(json_get_string(stretch, "cause", ""), cause);
}

static void the_screen_counts_from_when_it_may_first_show_the_text(void **state)
{
    struct fixture *fixture = *state;
    add_replay(fixture, "absent", EVENTS(TYPE("ada"), TYPE("bob")));
    assert_screen(fixture, "absent", 0, "");
    add_replay(fixture, "typed", EVENTS(TYPE("ada"), TYPE("hunt"), TYPE("er22"), TYPE("bob")));
    assert_screen(fixture, "typed", 3, "input");
    add_replay(fixture, "seen", EVENTS(TYPE("ada"), TYPE("bob"), PAGE("/", "hunter22")));
    assert_screen(fixture, "seen", 3, "seen");
    add_replay(fixture, "site",
               EVENTS(OPENED("http://a.test/"), TYPE("ada"), TYPE("bob"), OPENED("http://b.test/1"),
                      TYPE("eve"), OPENED("http://b.test/2"), PAGE("http://b.test/2", "hunter22")));
    assert_screen(fixture, "site", 5, "seen");
    add_session(fixture, json_pack("{ss s{}}", "id", "fork", "parent"),
                EVENTS(TYPE("ada"), TYPE("hunter22")));
    assert_screen(fixture, "fork", 2, "parent");
    add_replay(fixture, "person", EVENTS(TYPE("ada"), "['control.takeover', {}]", TYPE("bob")));
    assert_screen(fixture, "person", 2, "unrecorded_input");
    add_replay(fixture, "secret", EVENTS(TYPE("ada"), CALL("type", "{'secret': 'pin'}")));
    assert_screen(fixture, "secret", 1, "unrecorded_input");

    json_auto_t *actor = json_object();
    add_replay(fixture, "erased", EVENTS(TYPE("ada"), TYPE("hunter22"), TYPE("bob")));
    json_decref(erasure_of_event(&(struct act){fixture->store, fixture->index, actor}, "erased", 2,
                                 &fixture->err));
    assert_screen(fixture, "erased", 2, "erased_event");
}

static void what_cannot_be_erased_is_named(void **state)
{
    struct fixture *fixture = *state;
    json_auto_t *actor = json_pack("{ss}", "subject", "hunter22");
    struct act act = {fixture->store, fixture->index, actor, .reason = "it was hunter22"};
    add_replay(fixture, "hunter22", EVENTS(TYPE("hunter22"), TYPE("hunter22")));
    assert_null(erasure_of_text(&act, "hunter22", "hunter22", -1, -1, &fixture->err));
    assert_contains(fixture->err.message, "the reason holds the text");
    json_decref(erasure_of_event(&act, "hunter22", 1, &fixture->err));

    act.reason = NULL;
    json_auto_t *erased = erasure_of_text(&act, "hunter22", "hunter22", -1, -1, &fixture->err);
    json_auto_t *expected = parse("['description', 'actors', 'notes']");
    assert_true(json_equal(json_object_get(erased, "remains"), expected));
    assert_int_equal(fixture_verdict(fixture, "hunter22.replay"), VERDICT_RECOVERED);
}

/* The indexer works in short turns. If each read all the notes again, this would take minutes. */
static void a_text_in_many_events_is_erased_and_indexed_again(void **state)
{
    struct fixture *fixture = *state;
    struct replay_writer *writer = fixture_begin(fixture, "a", "default");
    for (int i = 0; i < 1000; i++)
        write_text(writer, "call", "hunter22", &fixture->err);
    fixture_end(fixture, "a", writer);
    json_auto_t *actor = json_object();
    struct act act = {fixture->store, fixture->index, actor};
    json_auto_t *erased = erasure_of_text(&act, "a", "hunter22", -1, -1, &fixture->err);
    assert_int_equal(json_array_size(json_object_get(erased, "events")), 1000);
    assert_found(fixture, "", .text = "hunter22");

    json_auto_t *totals = replay_store_reindex(fixture->store, fixture->index, &fixture->err);
    assert_int_equal(json_get_integer(totals, "events", 0), 2000);
    assert_int_equal(json_get_integer(totals, "damaged", 1), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_text_is_found_however_it_is_written),
        cmocka_unit_test(pieces_are_put_together),
        cmocka_unit_test(a_text_is_found_wherever_a_long_stream_is_cut),
        with_fixture(the_screen_counts_from_when_it_may_first_show_the_text),
        with_fixture(a_text_in_many_events_is_erased_and_indexed_again),
        with_fixture(what_cannot_be_erased_is_named),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
