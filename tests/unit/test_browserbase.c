/* The parsers of Browserbase's API. */
#include "common/text.h"
#include "server/daemon/browserbase/settings.h"
#include "server/daemon/browserbase/user_metadata.h"
#include "server/daemon/http/multipart.h"
#include "tests/unit/unit.h"

#define TYPE "multipart/form-data; boundary=edge"
#define HEAD(parameters) "--edge\r\nContent-Disposition: form-data; " parameters "\r\n\r\n"
#define FILE_HEAD HEAD("name=\"file\"; filename=\"a.txt\"")
#define END "\r\n--edge--\r\n"

static void any_file_survives_any_pieces(void **state)
{
    static const char *const PIECES[] = {"\r\n", "--", "\r\n--edg", "x", "\r", "\n--edge"};
    uint64_t seed = 1;
    for (int round = 0; round < 500; round++) {
        AUTO_BUFFER struct buffer file = {0}, body = {0}, contents = {0};
        for (size_t count = random_below(&seed, 30); count; count--) {
            buffer_append_text(&file, PIECES[random_below(&seed, ARRAY_SIZE(PIECES))]);
            buffer_put_u8(&file, count % 2 ? 0 : 0xff);
        }
        buffer_append_text(&body, FILE_HEAD);
        buffer_append(&body, buffer_text(&file), file.length);
        buffer_append_text(&body, END);

        AUTO_MULTIPART struct multipart form = {0};
        struct error err;
        assert_true(multipart_open(&form, TYPE, &err));
        while (body.length) {
            size_t size = 1 + random_below(&seed, MIN(body.length, 20));
            assert_true(multipart_feed(&form, body.data, size, &contents, &err));
            buffer_consume(&body, size);
        }
        assert_true(multipart_finish(&form, &err));
        assert_int_equal(contents.length, file.length);
        assert_memory_equal(buffer_text(&contents), buffer_text(&file), file.length);
    }
}

/* The file's name, or the message of the refusal. */
static char *outcome_of(const char *type, const char *body)
{
    AUTO_MULTIPART struct multipart form = {0};
    AUTO_BUFFER struct buffer contents = {0};
    struct error err;
    bool sound = multipart_open(&form, type, &err) &&
                 multipart_feed(&form, body, strlen(body), &contents, &err) &&
                 multipart_finish(&form, &err);
    return xasprintf(sound ? "<%s>" : "%s", sound ? form.file_name : err.message);
}

static void a_form_has_one_file_with_a_plain_name(void **state)
{
    AUTO_FREE char *endless = xasprintf("--edge\r\nX: %05000d", 0);
    const char *const CASES[][3] = {
        {TYPE, HEAD("filename=\"../../é; b%22.txt\"; name=file") END, "<é; b\".txt>"},
        {TYPE, HEAD("name=file; filename=\"a\\\"b\"") END, "<a\"b>"},
        {TYPE, HEAD("name=file; filename=\"a/..\"") END, "the file's name must be"},
        {TYPE, HEAD("name=file; filename=\"\xff\"") END, "printable UTF-8"},
        {TYPE, HEAD("name=file; filename=a; filename=b") END, "with a filename"},
        {TYPE, HEAD("name=other; filename=a") END, "one field, \"file\""},
        {TYPE, FILE_HEAD "a\r\n" FILE_HEAD "b" END, "only the field"},
        {TYPE, FILE_HEAD "cut short", "ends before its last boundary"},
        {TYPE, endless, "within 4096 bytes"},
        {"multipart/form-data", "", "with a boundary"},
        {NULL, "", "send multipart/form-data"},
    };
    for (size_t i = 0; i < ARRAY_SIZE(CASES); i++) {
        AUTO_FREE char *outcome = outcome_of(CASES[i][0], CASES[i][1]);
        assert_contains(outcome, CASES[i][2]);
    }
}

static void a_query_compares_one_string(void **state)
{
    json_auto_t *metadata = json_pack("{s{ss si}}", "run", "id", "it's", "number", 1);
    struct error err;
    json_auto_t *same = user_metadata_parse_query("user_metadata['run']['id']:'it's'", &err);
    json_auto_t *number = user_metadata_parse_query("user_metadata['run']['number']:'1'", &err);
    assert_true(same && user_metadata_matches(metadata, same));
    assert_true(number && !user_metadata_matches(metadata, number));
    assert_null(
        user_metadata_parse_query("user_metadata['a']:'b' AND user_metadata['c']:'d'", &err));
    assert_null(user_metadata_parse_query("user_metadata['a']:'", &err));
}

static void a_setting_is_kept_or_refused(void **state)
{
    static const char *const CASES[][2] = {
        {"{\"proxies\":false,\"browserSettings\":{\"blockAds\":false,\"os\":null}}",
         "linger_s\":0"},
        {"{\"browserSettings\":{\"context\":{\"id\":\"a\"}}}", "\"profile_read_only\":true"},
        {"{\"proxies\":true}", "lacks the option proxies: an admin"},
        {"{\"browserSettings\":{\"recordSession\":false}}", "every session is recorded"},
        {"{\"browserSettings\":{\"viewport\":{\"width\":10}}}", "viewport: width must be"},
        {"{\"browserSettings\":{\"novel\":1}}", "browserSettings: unknown field \"novel\""},
        {"{\"browserSettings\":{\"riskPolicyId\":{}}}", "must be of type string"},
    };
    for (size_t i = 0; i < ARRAY_SIZE(CASES); i++) {
        struct error err;
        json_auto_t *body = json_parse(CASES[i][0], strlen(CASES[i][0]), &err);
        json_auto_t *fields = settings_translate(body, NULL, &err);
        AUTO_FREE char *outcome = fields ? json_dumps(fields, JSON_COMPACT) : xstrdup(err.message);
        assert_contains(outcome, CASES[i][1]);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(any_file_survives_any_pieces),
        cmocka_unit_test(a_form_has_one_file_with_a_plain_name),
        cmocka_unit_test(a_query_compares_one_string),
        cmocka_unit_test(a_setting_is_kept_or_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
