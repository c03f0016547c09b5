/* Turning a worker's answers into MCP results. */
#include "server/daemon/mcp/content.h"

#include "common/text.h"
#include "tests/unit/unit.h"

static const char *const NAMES[] = {"error",  "notices", "message",   "code",  "screenshot",
                                    "format", "image",   "performed", "stdout"};

static json_t *random_text(uint64_t *seed)
{
    static const char *const PIECES[] = {"a", "é", "😀", "\n"};
    AUTO_BUFFER struct buffer text = {0};
    for (size_t count = random_below(seed, 50) ? 3 : 15000; count; count--)
        buffer_append_text(&text, PIECES[random_below(seed, ARRAY_SIZE(PIECES))]);
    return json_string(buffer_text(&text));
}

static json_t *random_value(uint64_t *seed, size_t kind, int depth)
{
    if (kind == 0 || depth == 0)
        return random_text(seed);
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
    for (int round = 0; round < 3000; round++) {
        json_auto_t *body = random_value(&seed, round % 10 ? 3 : 2, 3);
        bool failed = json_object_get(body, "error");
        json_auto_t *result = content_of(body, NULL);
        json_t *content = json_object_get(result, "content"), *block;
        assert_int_equal(json_get_boolean(result, "isError", !failed), failed);
        assert_non_null(json_get_string(json_array_get(content, 0), "text", NULL));
        size_t index;
        json_array_foreach(content, index, block) {
            bool image = text_equal(json_get_string(block, "type", NULL), "image");
            assert_non_null(json_get_string(block, image ? "data" : "text", NULL));
            images += image;
        }
    }
    assert_true(images > 0);
}

static void an_error_says_how_far_the_call_got(void **state)
{
    json_auto_t *body = json_pack("{s{ss ss ss s[{ss}]}}", "error", "code", "timeout", "message",
                                  "Too slow", "performed", "unknown", "notices", "message", "Held");
    json_auto_t *result = content_of(body, "Opened");
    const char *expected[] = {"Opened", "Notice: Held",
                              "timeout: Too slow (it may have been performed)"};
    for (size_t i = 0; i < ARRAY_SIZE(expected); i++)
        assert_string_equal(
            json_get_string(json_array_get(json_object_get(result, "content"), i), "text", ""),
            expected[i]);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(any_answer_of_a_worker_makes_a_sound_result),
        cmocka_unit_test(an_error_says_how_far_the_call_got),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
