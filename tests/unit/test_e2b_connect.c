/* Connect's frames, and protobuf's JSON. */
#include "server/daemon/e2b/envelope.h"
#include "server/daemon/e2b/proto.h"
#include "tests/unit/unit.h"

static json_t *parsed(const char *text)
{
    json_t *value = json_loads(text, 0, NULL);
    assert_non_null(value);
    return value;
}

static void any_bytes_survive_frames_in_any_pieces(void **state)
{
    uint64_t seed = 1;
    for (int round = 0; round < 300; round++) {
        AUTO_BUFFER struct buffer sent = {0}, body = {0}, input = {0}, received = {0};
        size_t frames = random_below(&seed, 6);
        for (size_t i = 0; i < frames; i++) {
            uint8_t bytes[200];
            size_t size = random_below(&seed, sizeof(bytes));
            for (size_t at = 0; at < size; at++)
                bytes[at] = (uint8_t)random_below(&seed, 256);
            buffer_append(&sent, bytes, size);
            json_auto_t *message = json_pack("{so}", "data", proto_from_bytes(bytes, size));
            envelope_put(&body, ENVELOPE_MESSAGE, message);
        }
        while (body.length) {
            size_t size = 1 + random_below(&seed, MIN(body.length, 400));
            buffer_append(&input, body.data, size);
            buffer_consume(&body, size);
            struct error err;
            for (json_t *message; envelope_take(&input, 300, &message, &err) == PARSE_DONE;
                 frames--) {
                assert_true(proto_bytes(message, "data", &received, &err));
                json_decref(message);
            }
        }
        assert_int_equal(frames, 0);
        assert_int_equal(input.length, 0);
        assert_int_equal(received.length, sent.length);
        assert_memory_equal(buffer_text(&received), buffer_text(&sent), sent.length);
    }
}

static void a_malformed_frame_is_refused(void **state)
{
    static const struct {
        uint8_t flags;
        uint32_t size;
        const char *text, *reason;
    } CASES[] = {
        {1, 2, "", "compressed"},          {2, 2, "", "not 2"},
        {'{', 2, "", "not 123"},           {0, 101, "", "may have 100"},
        {0, UINT32_MAX, "", "4294967295"}, {0, 0, "", "JSON object"},
        {0, 2, "[]", "JSON object"},       {0, 3, "{}x", "JSON object"},
        {0, 1, "{}", "JSON object"},
    };
    for (size_t i = 0; i < ARRAY_SIZE(CASES); i++) {
        AUTO_BUFFER struct buffer input = {0};
        buffer_put_u8(&input, CASES[i].flags);
        buffer_put_u32(&input, CASES[i].size);
        buffer_append_text(&input, CASES[i].text);
        struct error err;
        json_t *message;
        assert_int_equal(envelope_take(&input, 100, &message, &err), PARSE_ERROR);
        assert_contains(err.message, CASES[i].reason);
    }
}

static void bytes_are_base64_of_either_alphabet(void **state)
{
    static const char *const CASES[][2] = {
        {"", ""},      {"+/8=", "\xfb\xff"}, {"-_8", "\xfb\xff"}, {"YQ", "a"},   {"YQ==", "a"},
        {"YQ=", NULL}, {"Y", NULL},          {"YQ==YQ==", NULL},  {"Y Q", NULL}, {"YWJj=", NULL},
    };
    for (size_t i = 0; i < ARRAY_SIZE(CASES); i++) {
        json_auto_t *message = json_pack("{ss}", "data", CASES[i][0]);
        AUTO_BUFFER struct buffer bytes = {0};
        struct error err;
        assert_int_equal(proto_bytes(message, "data", &bytes, &err), CASES[i][1] != NULL);
        assert_string_equal(buffer_text(&bytes), CASES[i][1] ?: "");
    }
}

static void a_number_may_be_a_string_under_either_name(void **state)
{
    static const char *const GOOD[] = {"{\"maxDepth\":100}", "{\"max_depth\":\"100\"}",
                                       "{\"maxDepth\":1e2}"};
    static const char *const BAD[] = {"{\"maxDepth\":101}", "{\"maxDepth\":-1}",
                                      "{\"maxDepth\":1.5}", "{\"maxDepth\":\"\"}",
                                      "{\"max_depth\":true}"};
    struct error err;
    for (size_t i = 0; i < ARRAY_SIZE(GOOD); i++) {
        json_auto_t *message = parsed(GOOD[i]);
        uint64_t value = 0;
        assert_true(proto_unsigned(message, "maxDepth", 100, &value, &err));
        assert_int_equal(value, 100);
    }
    for (size_t i = 0; i < ARRAY_SIZE(BAD); i++) {
        json_auto_t *message = parsed(BAD[i]);
        uint64_t value = 0;
        assert_false(proto_unsigned(message, "maxDepth", 100, &value, &err));
        assert_contains(err.message, "maxDepth must be a whole number from 0 to 100");
    }
}

static void other_fields_have_their_type_or_their_default(void **state)
{
    static const struct proto_constant SIGNALS[] = {{"TERM", 15}, {"KILL", 9}, {0}};
    json_auto_t *message = parsed("{\"name\":\"KILL\",\"number\":15,\"other\":3,\"none\":null,"
                                  "\"list\":[\"a\",1],\"map\":{\"a\":1}}");
    struct error err;
    int signal = 0;
    assert_true(proto_enum(message, "name", SIGNALS, &signal, &err) && signal == 9);
    assert_true(proto_enum(message, "number", SIGNALS, &signal, &err) && signal == 15);
    assert_true(proto_enum(message, "none", SIGNALS, &signal, &err) && signal == 15);
    assert_false(proto_enum(message, "other", SIGNALS, &signal, &err));
    assert_string_equal(err.message, "other must be one of TERM, KILL");

    json_t *value = NULL;
    const char *text = NULL;
    bool flag = false;
    assert_false(proto_strings(message, "list", &value, &err));
    assert_false(proto_string_map(message, "map", &value, &err));
    assert_false(proto_message(message, "list", &value, &err));
    assert_false(proto_string(message, "number", &text, &err));
    assert_false(proto_boolean(message, "number", &flag, &err));
    assert_true(proto_message(NULL, "map", &value, &err) && !value);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(any_bytes_survive_frames_in_any_pieces),
        cmocka_unit_test(a_malformed_frame_is_refused),
        cmocka_unit_test(bytes_are_base64_of_either_alphabet),
        cmocka_unit_test(a_number_may_be_a_string_under_either_name),
        cmocka_unit_test(other_fields_have_their_type_or_their_default),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
