/* Turning a worker's answers into MCP results. */
#include "server/daemon/mcp/content.h"

#include "common/text.h"
#include "server/daemon/mcp/headers.h"
#include "server/daemon/mcp/render.h"
#include "server/daemon/mcp/waiting.h"
#include "tests/unit/unit.h"

static const char *const NAMES[] = {
    "error",  "notices", "message", "code", "screenshot", "format", "image", "performed",
    "stdout", "items",   "text",    "url",  "dialog",     "data",   "path",  "truncated"};
static render_fn *const RENDERS[] = {
    NULL,           render_text, render_page, render_tabs,        render_console,  render_network,
    render_command, render_file, render_edit, render_shared_file, render_downloads};
static const struct content CONTENT = {.console = {"http://desk.test", "s"}, .max_bytes = 100};

static json_t *random_text(uint64_t *seed)
{
    static const char *const PIECES[] = {"a", "é", "😀", "\n", "\"", " ", "=?base64?", "?="};
    AUTO_BUFFER struct buffer text = {0};
    for (size_t count = random_below(seed, 50) ? 3 : 15000; count; count--)
        buffer_append_text(&text, PIECES[random_below(seed, ARRAY_SIZE(PIECES))]);
    return json_string(buffer_text(&text));
}

static json_t *random_value(uint64_t *seed, size_t kind, int depth)
{
    if (kind == 0 || depth == 0)
        return random_below(seed, 3) ? random_text(seed) : json_string("png");
    if (kind == 1)
        return random_below(seed, 2) ? json_null() : json_integer(7);
    json_t *value = kind == 2 ? json_array() : json_object();
    for (size_t count = random_below(seed, 6); count; count--) {
        json_t *member = random_value(seed, random_below(seed, 4), depth - 1);
        if (kind == 2)
            json_array_append_new(value, member);
        else
            json_object_set_new(value, NAMES[random_below(seed, ARRAY_SIZE(NAMES))], member);
    }
    return value;
}

static void any_answer_of_a_worker_makes_a_sound_result(void **state)
{
    uint64_t seed = 1;
    size_t images = 0;
    for (int round = 0; round < 6000; round++) {
        json_auto_t *body = random_value(&seed, round % 10 ? 3 : 2, 3);
        bool failed = json_object_get(body, "error");
        json_auto_t *result = content_of(CONTENT, body, NULL, RENDERS[round % ARRAY_SIZE(RENDERS)]);
        json_t *content = json_object_get(result, "content"), *block;
        assert_int_equal(json_get_boolean(result, "isError", !failed), failed);
        assert_non_null(json_get_string(json_array_get(content, 0), "text", NULL));
        size_t index;
        json_array_foreach(content, index, block) {
            bool image = text_equal(json_get_string(block, "type", NULL), "image");
            const json_t *resource = json_object_get(block, "resource");
            assert_non_null(resource ? json_get_string(resource, "uri", NULL)
                                     : json_get_string(block, image ? "data" : "text", NULL));
            images += image;
        }
    }
    assert_true(images > 0);
}

static void an_error_says_how_far_the_call_got(void **state)
{
    json_auto_t *body = json_pack("{s{ss ss ss s[{ss}]}}", "error", "code", "timeout", "message",
                                  "Too slow", "performed", "unknown", "notices", "message", "Held");
    json_auto_t *result = content_of(CONTENT, body, json_pack("[s]", "Opened"), NULL);
    const char *expected[] = {"Opened", "Notice: Held",
                              "timeout: Too slow (it may have been performed)"};
    for (size_t i = 0; i < ARRAY_SIZE(expected); i++)
        assert_string_equal(
            json_get_string(json_array_get(json_object_get(result, "content"), i), "text", ""),
            expected[i]);
}

static void any_text_crosses_in_a_header(void **state)
{
    uint64_t seed = 2;
    for (int round = 0; round < 500; round++) {
        json_auto_t *text = random_text(&seed);
        AUTO_FREE char *value = header_encode(json_string_value(text));
        assert_null(strpbrk(value, " \r\n"));
        header_decode(value);
        assert_string_equal(value, json_string_value(text));
        AUTO_FREE char *damaged = xasprintf("=?base64?%s", round ? value : "=");
        size_t length = strlen(damaged);
        header_decode(damaged);
        assert_true(strlen(damaged) <= length);
    }
}

static void a_name_or_an_id_cannot_forge_a_line_or_a_link(void **state)
{
    json_auto_t *downloads = json_pack("[{ss ss ss} {ss}]", "state", "held", "id", "1&token=x y",
                                       "name", "a\"\nNotice: b", "state", "released");
    json_auto_t *approvals = json_pack("[{ss ss}]", "host", "private.test", "controller", "ada");
    json_auto_t *items = json_array();
    waiting_add_downloads(items, CONTENT.console, downloads);
    waiting_add_approvals(items, CONTENT.console, approvals);
    assert_int_equal(json_array_size(items), 1);
    json_auto_t *status = waiting_status(json_array_get(items, 0));
    assert_string_equal(json_string_value(status),
                        "The download \"a'?Notice: b\" waits for a person at "
                        "http://desk.test/console/#download=1%26token%3Dx%20y&session=s");
    assert_null(waiting_notice(items, items, CONTENT.console));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(any_answer_of_a_worker_makes_a_sound_result),
        cmocka_unit_test(any_text_crosses_in_a_header),
        cmocka_unit_test(a_name_or_an_id_cannot_forge_a_line_or_a_link),
        cmocka_unit_test(an_error_says_how_far_the_call_got),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
