/* Merging the nodes' lists, cursors, and what nodes seal for each other. */
#include "tests/unit/unit.h"

#include "common/text.h"
#include "server/daemon/fleet/envelope.h"
#include "server/daemon/fleet/merge.h"

#define KEY "a key that is long enough for a fleet"

static json_t *parsed(const char *text)
{
    AUTO_FREE char *json = xstrdup(text);
    for (char *quote; (quote = strchr(json, '\''));)
        *quote = '"';
    json_t *value = json_loads(json, 0, NULL);
    assert_non_null(value);
    return value;
}

static void assert_json(json_t *value, const char *expected)
{
    json_auto_t *wanted = parsed(expected);
    if (!json_equal(value, wanted))
        fail_msg("%s is not %s", json_dumps(value, JSON_ENCODE_ANY), expected);
    json_decref(value);
}

static void test_shares_go_to_the_newest(void **state)
{
    json_auto_t *pages = parsed("{'a': {'items': [{'t': '9'}, {'t': '3'}]},"
                                " 'b': {'items': [{'t': '8'}, {'t': '7'}, {'t': '1'}]},"
                                " 'c': {'items': []}}");
    assert_json(merge_shares(pages, "t", 3), "{'a': 1, 'b': 2}");
    assert_json(merge_shares(pages, "t", 100), "{'a': 2, 'b': 3}");
}

static void test_shares_stop_where_a_node_has_more(void **state)
{
    json_auto_t *pages = parsed("{'a': {'items': [{'t': '8'}], 'next': '5'},"
                                " 'b': {'items': [{'t': '9'}, {'t': '2'}]}}");
    assert_json(merge_shares(pages, "t", 10), "{'a': 1, 'b': 1}");
}

static void test_an_id_is_listed_once(void **state)
{
    json_auto_t *pages =
        parsed("{'a': {'items': [{'id': 'k', 'current': false}, {'id': 'l', 'current': true}]},"
               " 'b': {'items': [{'id': 'k', 'current': true}, {'id': 'l', 'current': false}]}}");
    assert_json(merge_items(pages, ""),
                "[{'id': 'k', 'current': true}, {'id': 'l', 'current': true}]");
}

/* Up to `limit` of a node's items from `start`, as a search that ran out of time gives them. */
static json_t *node_page(const json_t *all, size_t start, size_t limit)
{
    json_t *items = json_array();
    size_t end = MIN(start + limit, json_array_size(all));
    for (size_t i = start; i < end; i++)
        json_array_append(items, json_array_get(all, i));
    return json_pack("{so ss?}", "items", items, "next", end < json_array_size(all) ? "on" : NULL);
}

/* Appends one page to `seen`, and says whether there is another. */
static bool turn_page(json_t *nodes, json_t *places, size_t limit, json_t *seen, uint64_t *seed)
{
    json_auto_t *pages = json_object();
    const char *name;
    json_t *all;
    json_object_foreach(nodes, name, all)
        json_object_set_new(pages, name,
                            node_page(all, (size_t)json_get_integer(places, name, 0),
                                      random_below(seed, 4) ? limit : random_below(seed, limit)));
    json_auto_t *shares = merge_shares(pages, "t", limit);
    bool more = false;
    json_object_foreach(nodes, name, all) {
        size_t place = (size_t)json_get_integer(places, name, 0);
        size_t share = (size_t)json_get_integer(shares, name, 0);
        json_object_set_new(pages, name, node_page(all, place, share));
        json_object_set_new(places, name, json_integer((json_int_t)place + (json_int_t)share));
        more |= place + share < json_array_size(all);
    }
    json_auto_t *items = merge_items(pages, "t");
    assert_in_range(json_array_size(items), 0, limit);
    json_array_extend(seen, items);
    return more;
}

static void test_pages_add_up_to_the_sorted_whole(void **state)
{
    uint64_t seed = 9;
    for (int round = 0; round < 300; round++) {
        json_auto_t *nodes = parsed("{'a': [], 'b': [], 'c': [], 'd': []}"), *whole = json_array();
        for (size_t left = random_below(&seed, 60); left; left--) {
            json_t *item = json_pack("{so}", "t", json_sprintf("%03zu", left));
            char name[] = {(char)('a' + random_below(&seed, 1 + round % 4)), '\0'};
            json_array_append(json_object_get(nodes, name), item);
            json_array_append_new(whole, item);
        }
        json_auto_t *places = json_object(), *seen = json_array();
        size_t limit = 1 + random_below(&seed, 12), turns = 0;
        while (turn_page(nodes, places, limit, seen, &seed))
            assert_in_range(++turns, 1, 1000);
        assert_true(json_equal(seen, whole));
    }
}

static void test_names_are_sorted_and_single(void **state)
{
    json_t *names = json_array();
    for (const char *const *name = (const char *[]){"m", "z", "a", "m", NULL}; *name; name++)
        merge_name(names, *name);
    assert_json(names, "['a', 'm', 'z']");
}

static void test_a_cursor_comes_back_whole(void **state)
{
    uint64_t seed = 4;
    struct error err;
    json_auto_t *none = json_object();
    assert_true(json_is_null(merge_cursor_write(none)));
    for (int round = 0; round < 500; round++) {
        uint8_t bytes[20];
        random_fill(&seed, bytes, sizeof(bytes));
        json_auto_t *positions =
            json_pack("{ss so}", "a", "", "b", json_lossy(bytes, random_below(&seed, 20)));
        json_auto_t *cursor = merge_cursor_write(positions);
        AUTO_FREE char *text = xstrdup(json_string_value(cursor));
        assert_null(strpbrk(text, "+/=&%# "));
        json_auto_t *back = merge_cursor_read(text, &err);
        assert_true(json_equal(back, positions));

        text[random_below(&seed, strlen(text))] = (char)random_next(&seed);
        json_auto_t *damaged = merge_cursor_read(text, &err);
        assert_true(damaged ? json_is_object(damaged) : err.code == ERROR_BAD_REQUEST);
    }
}

static void test_other_cursors_are_refused(void **state)
{
    /* After the single server's: {}, [], {"a":1} and a later version. */
    static const char *const CURSORS[] = {
        "", "17", "f1.", "f1.e30~", "f1.W10~", "f1.eyJhIjoxfQ~~", "f2.eyJhIjoiIn0~"};
    struct error err;
    for (size_t i = 0; i < ARRAY_SIZE(CURSORS); i++) {
        assert_null(merge_cursor_read(CURSORS[i], &err));
        assert_contains(err.message, "cursor must be");
    }
    assert_json(merge_cursor_read("f1.eyJhIjoiIn0~", &err), "{'a': ''}");
}

static void test_an_envelope_opens_only_as_sealed(void **state)
{
    struct envelope_key key = envelope_key_from(KEY), other = envelope_key_from(KEY "2");
    json_auto_t *object = parsed("{'value': 'hunter2 hunter2 hunter2'}");
    for (enum envelope_form form = ENVELOPE_PLAIN; form <= ENVELOPE_PACKED; form++) {
        json_auto_t *sealed = envelope_seal(&key, "label", object, form);
        assert_json(envelope_open(&key, "label", sealed), "{'value': 'hunter2 hunter2 hunter2'}");
        assert_null(envelope_open(&key, "other", sealed));
        assert_null(envelope_open(&other, "label", sealed));
        /* The last four characters may hold padding, whose spare bits mean nothing. */
        for (size_t i = 0; i + 4 < json_string_length(sealed); i++) {
            AUTO_FREE char *text = xstrdup(json_string_value(sealed));
            text[i] = text[i] == 'A' ? 'B' : 'A';
            json_auto_t *changed = json_string(text), *cut = json_stringn(text, i);
            assert_null(envelope_open(&key, "label", changed));
            assert_null(envelope_open(&key, "label", cut));
        }
    }
    assert_null(envelope_open(&key, "label", object));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_shares_go_to_the_newest),
        cmocka_unit_test(test_shares_stop_where_a_node_has_more),
        cmocka_unit_test(test_an_id_is_listed_once),
        cmocka_unit_test(test_pages_add_up_to_the_sorted_whole),
        cmocka_unit_test(test_names_are_sorted_and_single),
        cmocka_unit_test(test_a_cursor_comes_back_whole),
        cmocka_unit_test(test_other_cursors_are_refused),
        cmocka_unit_test(test_an_envelope_opens_only_as_sealed),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
