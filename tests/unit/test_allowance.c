/* What a guest may add to its replay, and the tally of what is left out. */
#include "recorder/writer/allowance.h"
#include "tests/unit/unit.h"

#define BURST (ALLOWANCE_EVENT_BYTES / ALLOWANCE_EVENT_LEAST)

static int offer(struct allowances *allowances, const char *type, json_t *actor, int count,
                 int64_t now_ms)
{
    int admitted = 0;
    for (int i = 0; i < count; i++) {
        json_auto_t *data = json_pack("{so}", "host", json_sprintf("host-%d.test", i % 30));
        admitted += allowances_admit(allowances, type, actor, data, now_ms);
    }
    return admitted;
}

static void a_flood_is_tallied_and_hides_no_other_type(void **state)
{
    struct allowances *allowances = allowances_new();
    assert_int_equal(offer(allowances, "egress.denied", NULL, BURST + 100, 5000), BURST);
    assert_int_equal(offer(allowances, "page.navigated", NULL, 10, 5000), 10);
    json_auto_t *person = json_pack("{ss}", "kind", "operator");
    assert_int_equal(offer(allowances, "call", person, BURST + 1, 5000), BURST + 1);

    json_auto_t *tally = allowances_take_tally(allowances);
    assert_string_equal(json_get_string(tally, "type", ""), "egress.denied");
    assert_int_equal(json_get_integer(tally, "count", 0), 100);
    assert_int_equal(json_array_size(json_object_get(tally, "hosts")), ALLOWANCE_HOSTS);
    assert_null(allowances_take_tally(allowances));

    assert_int_equal(offer(allowances, "egress.denied", NULL, 200, 7000),
                     2 * ALLOWANCE_EVENT_BYTES_PER_S / ALLOWANCE_EVENT_LEAST);
    allowances_free(allowances);
}

static void frames_wait_until_their_bytes_have_grown_back(void **state)
{
    struct allowances *allowances = allowances_new();
    allowances_charge_frame(allowances, ALLOWANCE_FRAME_BYTES, 1000);
    assert_int_equal(allowances_frame_wait_ms(allowances, 1000), 0);
    allowances_charge_frame(allowances, 3 * ALLOWANCE_FRAME_BYTES_PER_S, 1000);
    assert_int_equal(allowances_frame_wait_ms(allowances, 2000), 2000);
    assert_int_equal(allowances_frame_wait_ms(allowances, 4000), 0);
    allowances_free(allowances);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_flood_is_tallied_and_hides_no_other_type),
        cmocka_unit_test(frames_wait_until_their_bytes_have_grown_back),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
