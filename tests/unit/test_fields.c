/* Checking a call's parameters against its table of fields. */
#include "server/protocol/fields.h"

#include "common/text.h"
#include "server/protocol/methods.h"
#include "tests/unit/unit.h"

static const char VALUES[] = "[null, true, 0, -1, 1, 101, 3.0, 3.5, 1e300, 9223372036854775807,"
                             " \"\", \"LEFT\", \"left, middle\", \"png\", [], [\"a\"], [1], {},"
                             " {\"a\": \"b\"}, {\"a\": 1}]";

static void assert_fits(const struct field *field, const json_t *value)
{
    assert_false(json_is_null(value) || json_is_real(value));
    if (json_is_integer(value)) {
        assert_true(field->types & FIELD_INTEGER);
        json_int_t number = json_integer_value(value);
        assert_true(!field->max || (number >= field->min && number <= field->max));
    } else if (json_is_string(value)) {
        assert_true(field->types & FIELD_TEXT);
        if (field->choices) {
            assert_contains(field->choices, json_string_value(value));
            assert_null(strchr(json_string_value(value), ','));
        }
    }
}

/* Whatever a method is given, it runs only with what its table declares. */
static void accepted_parameters_fit_the_table(void **state)
{
    json_auto_t *values = json_loads(VALUES, 0, NULL);
    uint64_t seed = 1;
    size_t accepted = 0, refused = 0;
    for (const struct method *method = METHODS; method->name; method++)
        for (int round = 0; method->fields && round < 200; round++) {
            json_auto_t *params = json_object();
            const struct field *field;
            for (field = method->fields; field->name; field++)
                if (random_below(&seed, 3) == 0)
                    json_object_set_new(params, field->name,
                                        json_deep_copy(json_array_get(
                                            values, random_below(&seed, json_array_size(values)))));
            struct error err;
            if (!fields_check(method->fields, params, &err)) {
                for (field = method->fields; !text_after(err.message, field->name); field++)
                    assert_non_null(field[1].name);
                refused++;
                continue;
            }
            accepted++;
            for (field = method->fields; field->name; field++)
                if (json_object_get(params, field->name))
                    assert_fits(field, json_object_get(params, field->name));
                else
                    assert_false(field->required);
        }
    assert_true(accepted > 1000 && refused > 1000);
}

static void text_is_counted_in_characters(void **state)
{
    const struct field fields[] = {{"text", FIELD_TEXT, .max = 2}, {0}};
    json_auto_t *two = json_pack("{ss}", "text", "é😀");
    json_auto_t *three = json_pack("{ss}", "text", "abc");
    struct error err;
    assert_true(fields_check(fields, two, &err));
    assert_false(fields_check(fields, three, &err));
    assert_int_equal(err.code, ERROR_TOO_LARGE);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(accepted_parameters_fit_the_table),
        cmocka_unit_test(text_is_counted_in_characters),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
