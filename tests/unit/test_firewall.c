/* A session's firewall, before its policy. Nothing here opens a socket. */
#include "tests/unit/unit.h"

#include "common/json.h"
#include "common/text.h"
#include "policy/firewall.h"
#include "policy/verdict.h"

#define JSON(...) #__VA_ARGS__
#define PICK(seed, choices) (choices)[random_below(seed, ARRAY_SIZE(choices))]
#define ROUNDS 3000

static const char *const PATTERNS[] = {"*",         "a.test",       "b.a.test",    "*.a.test",
                                       "c.test",    "192.0.2.7",    "10.1.0.0/16", "192.0.2.0/24",
                                       "0.0.0.0/0", "2001:db8::/32"};
static const char *const NAMES[] = {"a.test", "b.a.test", "c.test", "d.test"};
static const char *const ADDRESSES[] = {"192.0.2.7", "192.0.2.8", "198.51.100.1", "10.1.2.3",
                                        "2001:db8::1"};

static struct host host_of(const char *text)
{
    struct host host;
    assert_true(host_parse(text, strlen(text), HOST_FROM_PERSON, &host, &(struct error){0}));
    return host;
}

/* What becomes of an attempt whose host leads to `address`. */
static enum egress_action outcome(const struct policy *policy, const struct attempt *attempt,
                                  const struct address *address)
{
    struct verdict verdict = verdict_reach(policy, attempt);
    return verdict.action != EGRESS_DENY &&
                   verdict_admits(policy, &verdict, attempt,
                                  verdict.pin.family ? &verdict.pin : address, (struct locality){0},
                                  &(struct error){0})
               ? verdict.action
               : EGRESS_DENY;
}

static bool passes(const char *lists, const char *name, const char *address)
{
    json_auto_t *document = json_pack("{s{ss}}", "egress", "default", "allow");
    json_auto_t *firewall = json_loads(lists, 0, NULL);
    AUTO_POLICY struct policy *policy = policy_parse_behind(document, firewall, &(struct error){0});
    struct attempt attempt = {.to = {host_of(name), PORT_HTTPS}};
    struct host there = host_of(address);
    return outcome(policy, &attempt, &there.address) == EGRESS_ALLOW;
}

static void test_allow_comes_before_deny(void **state)
{
    static const char LISTS[] =
        JSON({"allow" : ["A.test."], "deny" : [ "*.test", "192.0.2.0/24" ]});
    assert_true(passes(LISTS, "a.test", "192.0.2.7"));
    assert_false(passes(LISTS, "b.test", "198.51.100.1"));
    assert_false(passes(LISTS, "b.example", "192.0.2.7"));
    assert_true(passes(LISTS, "b.example", "198.51.100.1"));
}

static void test_allow_alone_closes_the_rest(void **state)
{
    assert_true(passes("{}", "b.test", "192.0.2.7"));
    assert_true(passes(JSON({"allow" : ["a.test"]}), "a.test", "192.0.2.7"));
    assert_false(passes(JSON({"allow" : ["a.test"]}), "b.test", "192.0.2.7"));
    assert_false(passes(JSON({"allow" : []}), "b.test", "192.0.2.7"));
    assert_false(passes(JSON({"allow" : [], "deny" : []}), "b.test", "192.0.2.7"));
    assert_true(passes(JSON({"deny" : []}), "b.test", "192.0.2.7"));
}

static void test_all_traffic_includes_names_and_ipv6(void **state)
{
    static const char LISTS[] = JSON({"allow" : ["192.0.2.0/24"], "deny" : ["0.0.0.0/0"]});
    assert_false(passes(LISTS, "2001:db8::1", "2001:db8::1"));
    assert_true(passes(LISTS, "192.0.2.7", "192.0.2.7"));
    /* The lookup itself could carry data out. */
    assert_false(passes(LISTS, "a.test", "192.0.2.7"));
}

static void test_mistakes_name_their_place(void **state)
{
    static const char *const CASES[][2] = {
        {JSON({"deny" : [ "a.test", "192.0.2.7/24" ]}), "firewall.deny[1]: a range"},
        {JSON({"allow" : ["https://a.test/"]}), "firewall.allow[0]"},
        {JSON({"allow" : [null]}), "firewall.allow[0]"},
        {JSON({"deny" : "a.test"}), "firewall.deny"},
        {JSON({"block" : []}), "block"},
    };
    for (size_t i = 0; i < ARRAY_SIZE(CASES); i++) {
        struct error err;
        json_auto_t *document = json_loads(CASES[i][0], 0, NULL);
        assert_false(firewall_check(document, &err));
        assert_contains(err.message, CASES[i][1]);
    }
}

static json_t *random_policy(uint64_t *seed)
{
    json_t *rules = json_array();
    for (size_t left = random_below(seed, 5); left > 0; left--) {
        const char *host = PICK(seed, PATTERNS),
                   *action = EGRESS_ACTION_NAMES[random_below(seed, 3)];
        bool pins = strstr(host, "test") && !text_equal(action, "deny") && !random_below(seed, 3);
        json_array_append_new(rules, json_pack("{ss ss ss* ss* ss* so*}", "action", action, "host",
                                               host, "address", pins ? PICK(seed, ADDRESSES) : NULL,
                                               "from", EGRESS_SOURCE_NAMES[random_below(seed, 3)],
                                               "path", random_below(seed, 4) ? NULL : "/x", "port",
                                               random_below(seed, 4) ? NULL : json_integer(22)));
    }
    return json_pack("{s{ss so}}", "egress", "default", EGRESS_ACTION_NAMES[random_below(seed, 3)],
                     "rules", rules);
}

static json_t *random_list(uint64_t *seed)
{
    json_t *list = json_array();
    for (size_t left = random_below(seed, 3); left > 0; left--)
        json_array_append_new(list, json_string(PICK(seed, PATTERNS)));
    return list;
}

static void test_the_result_is_the_intersection(void **state)
{
    static const uint16_t PORTS[] = {PORT_HTTP, PORT_HTTPS, 22};
    uint64_t seed = 1;
    size_t narrowed = 0, kept[3] = {0};
    for (int round = 0; round < ROUNDS; round++) {
        struct error err;
        json_auto_t *document = random_policy(&seed);
        json_auto_t *lists =
            json_pack("{so so}", "allow", random_list(&seed), "deny", random_list(&seed));
        AUTO_POLICY struct policy *alone = policy_parse(document, &err);
        AUTO_POLICY struct policy *behind = policy_parse_behind(document, lists, &err);
        CLEANUP(firewall_free) struct firewall firewall = {0};
        assert_true(alone && behind && firewall_parse(&firewall, lists, &err));

        struct host there = host_of(PICK(&seed, ADDRESSES));
        struct attempt attempt = {
            .from = (enum egress_source)random_below(&seed, 2),
            .to = {random_below(&seed, 3) ? host_of(PICK(&seed, NAMES)) : there,
                   PICK(&seed, PORTS)},
            .method = random_below(&seed, 2) ? "GET" : NULL};
        assert_true(!attempt.method || path_parse("/x", &attempt.path, &err));

        struct verdict wide = verdict_reach(alone, &attempt),
                       narrow = verdict_reach(behind, &attempt);
        const struct host *host = &attempt.to.host;
        bool open = wide.pin.family ? firewall_passes(&firewall, host, &wide.pin)
                                    : firewall_passes(&firewall, host, &host->address) &&
                                          firewall_passes(&firewall, host, &there.address);
        enum egress_action before = outcome(alone, &attempt, &there.address);
        assert_int_equal(outcome(behind, &attempt, &there.address), open ? before : EGRESS_DENY);
        assert_true(narrow.any_protocol <= wide.any_protocol && narrow.releases <= wide.releases &&
                    narrow.exceptions <= wide.exceptions && narrow.inspect == wide.inspect);
        narrowed += !open && before != EGRESS_DENY;
        kept[before] += open;
        path_free(&attempt.path);
    }
    assert_true(narrowed > 100 && kept[EGRESS_DENY] > 100 && kept[EGRESS_ASK] > 100 &&
                kept[EGRESS_ALLOW] > 100);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_allow_comes_before_deny),
        cmocka_unit_test(test_allow_alone_closes_the_rest),
        cmocka_unit_test(test_all_traffic_includes_names_and_ipv6),
        cmocka_unit_test(test_mistakes_name_their_place),
        cmocka_unit_test(test_the_result_is_the_intersection),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
