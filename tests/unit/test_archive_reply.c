/* Reading a bucket's lists and errors, whatever their bytes. */
#include "server/daemon/archive/metadata.h"
#include "server/daemon/archive/reply.h"
#include "tests/unit/unit.h"

static const char LIST[] =
    "<?xml version='1.0'?><ListBucketResult xmlns='http://s3.amazonaws.com/doc/2006-03-01/'>"
    "<Key>stray</Key><IsTruncated>true</IsTruncated><Contents><Key>a&amp;b</Key></Contents>"
    "<Contents><Owner><Key>deep</Key></Owner><Key>1.default.c</Key></Contents></ListBucketResult>";

static json_t *parse(const char *xml)
{
    return reply_parse(xml, strlen(xml));
}

static void lists_and_errors_are_read(void **state)
{
    json_auto_t *list = parse(LIST);
    json_auto_t *expected =
        json_pack("{s[ss] sb}", "keys", "a&b", "1.default.c", "truncated", true);
    assert_true(json_equal(list, expected));
    json_auto_t *error = parse("<Error><Code>NoSuchKey</Code><Message>Gone</Message></Error>");
    assert_string_equal(json_get_string(error, "code", ""), "NoSuchKey");
}

/* A proxy's page, or half an answer, must not pass for an empty bucket. */
static void nothing_else_is_a_list(void **state)
{
    assert_null(parse("<html><body>Sign in</body></html>"));
    assert_null(parse("<!DOCTYPE a [<!ENTITY b 'c'>]><ListBucketResult/>"));
    for (size_t size = 0; size < strlen(LIST); size++)
        assert_null(reply_parse(LIST, size));
}

static void mutated_lists_give_only_safe_names(void **state)
{
    uint64_t seed = 1;
    int named = 0;
    for (int round = 0; round < 3000; round++) {
        AUTO_FREE char *xml = xstrdup(LIST);
        xml[random_below(&seed, strlen(LIST))] = (char)random_next(&seed);
        json_auto_t *list = reply_parse(xml, strlen(LIST));
        const json_t *keys = json_object_get(list, "keys");
        for (size_t i = 0; i < json_array_size(keys); i++) {
            char project[REPLAY_ID_SIZE], id[REPLAY_ID_SIZE];
            if (!listing_parse(json_string_value(json_array_get(keys, i)), project, id))
                continue;
            assert_null(strpbrk(id, "./?% "));
            named++;
        }
    }
    assert_true(named > 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(lists_and_errors_are_read),
        cmocka_unit_test(nothing_else_is_a_list),
        cmocka_unit_test(mutated_lists_give_only_safe_names),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
