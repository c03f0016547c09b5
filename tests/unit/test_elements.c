/* The pure parts of reading a page: its references, its items, and their text. */
#include "common/json.h"
#include "common/text.h"
#include "server/worker/cdp/excerpt.h"
#include "server/worker/cdp/outline.h"
#include "server/worker/cdp/refs.h"
#include "tests/unit/unit.h"

static json_t *document_new(const char *session, int world)
{
    return json_pack("{ss so s[s]}", "session", session, "world", json_sprintf("%x", world),
                     "frames", "TOP");
}

static json_t *parsed(const char *text)
{
    return json_loads(text, 0, NULL);
}

static void a_reference_leads_back_to_its_own_element(void **state)
{
    struct refs *refs = refs_new();
    json_t *documents[] = {document_new("A", 1), document_new("A", 2), document_new("B", 1)};
    unsigned seed = 1;
    for (int i = 0; i < 5000; i++) {
        json_t *document = documents[rand_r(&seed) % ARRAY_SIZE(documents)];
        int64_t number = 1 + rand_r(&seed) % 700, found;
        json_auto_t *ref = refs_name(refs, document, number);
        json_auto_t *again = refs_name(refs, document, number);
        assert_true(json_equal(ref, again));
        assert_ptr_equal(refs_find(refs, json_string_value(ref), &found, &(struct error){0}),
                         document);
        assert_int_equal(found, number);
    }
    assert_null(refs_name(refs, documents[0], 0));
    assert_null(refs_name(refs, documents[0], INT64_MIN));
    for (size_t i = 0; i < ARRAY_SIZE(documents); i++)
        json_decref(documents[i]);
    refs_free(refs);
}

static void a_forgotten_or_skipped_reference_is_stale_and_never_given_again(void **state)
{
    struct refs *refs = refs_new();
    json_auto_t *first = document_new("A", 0);
    struct error err;
    int64_t number;
    refs_skip(refs, 3);
    json_auto_t *old = refs_name(refs, first, 7);
    assert_string_equal(json_string_value(old), "ref_307");
    assert_null(refs_find(refs, "ref_7", &number, &err));
    assert_contains(err.message, "ref_7 is stale");
    assert_null(refs_find(refs, "ref_407", &number, &err));
    assert_int_equal(err.code, ERROR_BAD_REQUEST);

    for (int world = 1; world <= REFS_BLOCKS_MAX; world++) {
        json_auto_t *document = document_new("A", world);
        json_decref(refs_name(refs, document, 7));
    }
    assert_null(refs_find(refs, "ref_307", &number, &err));
    assert_contains(err.message, "stale");
    json_auto_t *anew = refs_name(refs, first, 7);
    assert_false(json_equal(anew, old));
    refs_free(refs);
}

static void a_frames_items_follow_its_element_within_the_limit(void **state)
{
    json_auto_t *items = json_array();
    json_auto_t *page = parsed("{\"items\":[{\"name\":\"a\"},{\"name\":\"b\"},{\"name\":\"c\"}]}");
    json_auto_t *frame = parsed("{\"items\":[{\"name\":\"1\"},{\"name\":\"2\"}]}");
    struct outline outline = {.items = items, .max_items = 4, .unplaced = true};
    outline_add(&outline, page);
    outline_insert(&outline, json_array_get(items, 0), frame);
    json_auto_t *text = excerpt_of_text(items, (struct excerpt){.max_chars = EXCERPT_MIN});
    assert_string_equal(json_get_string(text, "text", ""), "a12b");
    assert_true(outline.truncated);
}

static void what_a_page_says_stays_within_its_line(void **state)
{
    json_auto_t *items =
        parsed("[{\"role\":\"link\\n[x\",\"name\":\"a\\\"\\nb\",\"ref\":\"ref_1\",\"url\":\"x y\"},"
               "{\"role\":\"link\",\"depth\":1,\"url\":\"http://a.test//b.test/\"},"
               "{\"role\":\"link\",\"url\":\"http://a.test.b.test/\"},"
               "{\"role\":\"link\",\"url\":\"http://a.test/p#q\"},"
               "{\"role\":\"button\",\"rect\":[10,20,4,6],\"disabled\":true}]");
    json_auto_t *text = excerpt_of_items(
        items, (struct excerpt){.max_chars = EXCERPT_MIN, .url = "http://a.test/p#top"});
    assert_string_equal(json_get_string(text, "text", ""), "link \"a\\\"\\nb\" [ref_1]\n"
                                                           "  link http://a.test//b.test/\n"
                                                           "link http://a.test.b.test/\n"
                                                           "link #q\n"
                                                           "button at (12, 23) disabled");
}

static void the_parts_of_any_text_add_up_to_it(void **state)
{
    static const char *const PIECES[] = {"a", "é", "🙂", " ", "\n", "word"};
    for (unsigned round = 0, seed = 1; round < 100; round++) {
        AUTO_BUFFER struct buffer whole = {0};
        AUTO_BUFFER struct buffer joined = {0};
        size_t kinds = 1 + round % ARRAY_SIZE(PIECES);
        for (int count = rand_r(&seed) % 4000; count > 0; count--)
            buffer_append_text(&whole, PIECES[(size_t)rand_r(&seed) % kinds]);
        json_auto_t *items = json_pack("[{ss}]", "name", buffer_text(&whole));
        struct excerpt excerpt = {.max_chars = EXCERPT_MIN};
        do {
            json_auto_t *part = excerpt_of_text(items, excerpt);
            const char *text = json_get_string(part, "text", "");
            size_t next = (size_t)json_get_integer(part, "next", 0);
            assert_true(next == 0 || next > excerpt.offset);
            buffer_append(&joined, text,
                          next ? (size_t)(strrchr(text, '\n') - text) : strlen(text));
            excerpt.offset = next;
        } while (excerpt.offset);
        assert_string_equal(buffer_text(&joined), buffer_text(&whole));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_reference_leads_back_to_its_own_element),
        cmocka_unit_test(a_forgotten_or_skipped_reference_is_stale_and_never_given_again),
        cmocka_unit_test(a_frames_items_follow_its_element_within_the_limit),
        cmocka_unit_test(what_a_page_says_stays_within_its_line),
        cmocka_unit_test(the_parts_of_any_text_add_up_to_it),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
