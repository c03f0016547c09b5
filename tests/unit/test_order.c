/* The start order and the session's record as JSON, and the tables that must agree with others. */
#include "server/protocol/order.h"

#include "common/text.h"
#include "server/protocol/mapping.h"
#include "server/worker/runs.h"
#include "tests/unit/unit.h"

static const char ORDER[] =
    "{\"limits\": {}, \"url\": \"https://a.test/\", \"ca_pem\": \"ca\", \"actor\": {}, "
    "\"stand_by\": true,"
    " \"credentials\": {\"key\": \"k\"}, \"authority\": \"pem\", \"state_key\": \"00\","
    " \"upstream_ca\": null, \"upstream_proxy\": null, \"own_port\": 7700, \"name\": \"web\","
    " \"policy\": {}, \"secrets\": {\"A\": {}}, \"extensions\": [], \"warrant\": \"id\","
    " \"profile\": {\"name\": \"crm\", \"stored\": true, \"key\": null},"
    " \"session\": {\"id\": \"s\", \"isolation\": \"container\", \"width\": 800}}";

/* A worker's order lasts as long as its process, so the product has no function that frees one. */
static struct order order;

static void an_order_comes_back_whole(void **state)
{
    json_auto_t *given = json_loads(ORDER, 0, NULL);
    order_read(&order, MEMBERS_ALL, given);
    assert_int_equal(order.session.isolation, ISOLATION_CONTAINER);
    assert_string_equal(order.policy.id, "id");

    json_auto_t *written = order_write(&order, MEMBERS_ALL);
    json_object_update_missing(json_object_get(given, "session"),
                               json_object_get(written, "session"));
    assert_true(json_equal(given, written));

    json_auto_t *kept = order_write(&order, ORDER_KEPT);
    assert_non_null(json_object_get(kept, "secrets"));
    assert_null(json_object_get(kept, "authority"));
    assert_null(json_object_get(kept, "state_key"));
}

static void a_worker_changes_only_what_it_reports(void **state)
{
    AUTO_SESSION_RECORD struct session_record record = {xstrdup("s"), xstrdup("mine")};
    json_auto_t *status = json_pack("{ss ss ss si s{} sb}", "id", "other", "project", "theirs",
                                    "state", "ended", "expires_at", 5, "page", "on_disk", true);
    session_record_read(&record, SESSION_REPORTED, status);
    assert_string_equal(record.id, "s");
    assert_string_equal(record.project, "mine");
    assert_int_equal(record.state, STATE_STARTING);
    assert_null(record.expires_at);
    assert_true(json_is_object(record.page) && record.on_disk);
}

static void every_method_has_a_function(void **state)
{
    for (const struct method *method = METHODS; method->name; method++)
        if (!run_of(method))
            fail_msg("server/worker/runs.c lacks %s", method->name);
}

static void every_level_can_be_asked_for(void **state)
{
    AUTO_BUFFER struct buffer names = {0};
    for (enum isolation level = 0; level < ISOLATION_COUNT; level++)
        buffer_printf(&names, "%s%s", level ? ", " : "", ISOLATION_NAMES[level]);
    assert_string_equal(buffer_text(&names), ISOLATION_CHOICES);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_order_comes_back_whole),
        cmocka_unit_test(a_worker_changes_only_what_it_reports),
        cmocka_unit_test(every_method_has_a_function),
        cmocka_unit_test(every_level_can_be_asked_for),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
