/* The browser toolset against a made-up browser, for states that a real one is slow to reach. */
#include "common/json.h"
#include "common/text.h"
#include "server/worker/dialect/dialect.h"
#include "tests/unit/unit.h"

/* The result of a call of `member`. `answers` has the result of each method, or a list of them to
 * give in turn. It is stolen. */
static json_t *run(const char *member, json_t *answers)
{
    struct error err;
    json_auto_t *owned = answers;
    json_auto_t *call =
        json_pack("{ss ss ss s{}}", "id", "a", "toolset_name", "browser", "name", member, "input");
    struct dialect_plan *plan = dialect_plan_new("anthropic", call, 1280, 800, &err);
    struct dialect_step step;
    while (dialect_next(plan, &step)) {
        json_t *answer = json_object_get(owned, step.method);
        dialect_feed(plan, json_is_array(answer) ? json_array_get(answer, 0) : answer,
                     ERROR(ERROR_TIMEOUT, "no answer"));
        json_array_remove(answer, 0);
    }
    json_auto_t *result = dialect_result(plan);
    dialect_plan_free(plan);
    return json_incref(json_array_get(json_object_get(result, "results"), 0));
}

static json_t *state_member(const json_t *block, const char *name)
{
    return json_object_get(json_array_get(json_object_get(block, "content"), 0), name);
}

/* The first is the active one. */
static json_t *tabs_of(int count, const char *url)
{
    json_t *items = json_array();
    for (int i = 0; i < count; i++)
        json_array_append_new(items, json_pack("{so ss ss sb}", "id", json_sprintf("t%d", i), "url",
                                               url, "title", " a\r\n\u2028b ", "active", i == 0));
    return json_pack("{so}", "items", items);
}

static void the_tabs_keep_within_the_vendors_limits(void **state)
{
    AUTO_FREE char *url = xasprintf("https://a.test%05000d.b.test/", 0);
    json_auto_t *block =
        run("list_tabs", json_pack("{so s{}}", "tabs", tabs_of(150, url), "download_list"));
    const json_t *tabs = state_member(block, "tabs"), *first = json_array_get(tabs, 0);
    assert_int_equal(json_array_size(tabs), 100);
    assert_true(json_get_boolean(first, "active", false));
    assert_string_equal(json_get_string(json_array_get(tabs, 99), "tab_id", ""), "t149");
    assert_string_equal(json_get_string(first, "title", ""), "a b");
    assert_int_equal(strlen(json_get_string(first, "url", "")), 4096);
    assert_non_null(text_after(json_get_string(first, "url", ""), "…https://a.test"));
}

static void a_new_tab_that_is_not_active_is_an_error(void **state)
{
    json_auto_t *block = run("new_tab", json_pack("{so s{ss} s{}}", "tabs", tabs_of(2, ""),
                                                  "tab_open", "id", "t1", "download_list"));
    assert_true(json_get_boolean(block, "is_error", false));
    assert_int_equal(json_array_size(json_object_get(block, "content")), 1);
    assert_contains(json_string_value(state_member(block, "text")), "another has come in front");
}

static json_t *released(const char *id, const char *source, const char *path)
{
    return json_pack("{ss ss ss ss}", "id", id, "source", source, "state", "released", "path",
                     path);
}

static void every_page_of_the_browsers_downloads_is_told(void **state)
{
    json_t *pages = json_pack("[{s[oo] ss} {s[o]}]", "items", released("a", "shell", "/a"),
                              released("b", "browser", "/b"), "next", "2", "items",
                              released("c", "browser", "/c\n"));
    json_auto_t *block =
        run("list_tabs", json_pack("{so so}", "tabs", tabs_of(1, ""), "download_list", pages));
    const json_t *changes = state_member(block, "state_changes");
    assert_int_equal(json_array_size(changes), 2);
    assert_string_equal(json_get_string(json_array_get(changes, 0), "path", ""), "/b");
    assert_string_equal(json_get_string(json_array_get(changes, 1), "download_id", ""), "c");
    assert_null(json_object_get(json_array_get(changes, 1), "path"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_tabs_keep_within_the_vendors_limits),
        cmocka_unit_test(a_new_tab_that_is_not_active_is_an_error),
        cmocka_unit_test(every_page_of_the_browsers_downloads_is_told),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
