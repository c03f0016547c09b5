/* A tab's bounded log, and its cursor. */
#include "common/json.h"
#include "server/worker/cdp/logs.h"
#include "tests/unit/unit.h"

static bool is_anything(const json_t *item, const json_t *query)
{
    return true;
}

static json_t *read_since(const struct cdp_log *log, json_int_t cursor)
{
    json_auto_t *query = json_pack("{sI}", "cursor", cursor);
    return cdp_log_read(log, query, is_anything);
}

/* A reader gets each entry once and in order, and is told exactly when it has missed some. */
static void a_reader_misses_nothing_unless_it_is_told(void **state)
{
    uint64_t seed = 20;
    struct cdp_log log;
    cdp_log_init(&log, 1000);
    json_int_t cursor = 0, added = 0, expected = 0;
    int gaps = 0;
    for (int round = 0; round < 60; round++) {
        int width = random_below(&seed, 2) ? 2000 : 1;
        for (size_t n = random_below(&seed, 700); n > 0; n--)
            cdp_log_add(&log, NULL,
                        json_pack("{sI so}", "n", added++, "text", json_sprintf("%*s", width, "")));
        assert_true(log.count <= CDP_LOG_ENTRIES_MAX && log.size <= CDP_LOG_BYTES_MAX);

        json_auto_t *news = read_since(&log, cursor);
        const json_t *items = json_object_get(news, "items");
        json_int_t first = added - (json_int_t)json_array_size(items);
        assert_true(first >= expected);
        assert_int_equal(json_get_boolean(news, "truncated", false), first > expected);
        for (size_t i = 0; i < json_array_size(items); i++)
            assert_int_equal(json_get_integer(json_array_get(items, i), "n", -1), first + i);
        gaps += first > expected;
        expected = added;
        cursor = json_get_integer(news, "cursor", 0);
    }
    assert_in_range(gaps, 1, 59);
    cdp_log_free(&log);
}

static void an_entry_that_changes_is_new_again(void **state)
{
    struct cdp_log log;
    cdp_log_init(&log, 1000);
    cdp_log_add(&log, "slow", json_pack("{sb}", "pending", true));
    cdp_log_add(&log, "quick", json_object());
    json_auto_t *before = read_since(&log, 0);
    cdp_log_update(&log, cdp_log_find(&log, "slow"),
                   json_pack("{si sn}", "status", 200, "pending"));

    json_auto_t *news = read_since(&log, json_get_integer(before, "cursor", 0));
    json_auto_t *expected = json_pack("[{si}]", "status", 200);
    assert_true(json_equal(json_object_get(news, "items"), expected));
    assert_non_null(
        json_object_get(json_array_get(json_object_get(before, "items"), 0), "pending"));
    cdp_log_free(&log);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_reader_misses_nothing_unless_it_is_told),
        cmocka_unit_test(an_entry_that_changes_is_new_again),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
