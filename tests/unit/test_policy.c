/* The decision engine. Nothing here opens a socket. */
#include "tests/unit/unit.h"

#include "common/json.h"
#include "common/text.h"
#include "policy/check.h"
#include "policy/secret.h"
#include "policy/verdict.h"

#define JSON(...) #__VA_ARGS__
#define RULES(...) "{\"egress\": {\"rules\": [" #__VA_ARGS__ "]}}"

static const char EXAMPLE[] = JSON({
    "egress" : {
        "default" : "deny",
        "rules" : [
            {"action" : "ask", "host" : "crm.test", "methods" : ["post"], "path" : "/payments/*"},
            {"action" : "allow", "host" : "CRM.test.", "port" : 8443, "address" : "127.0.0.1"},
            {"action" : "Allow", "host" : "*.cdn.test", "from" : "browser"},
            {"action" : "allow", "host" : "Bücher.test", "path" : "/50%25/ä"}
        ]
    },
    "downloads" : {"release" : [ "Text/CSV", "image/*" ]},
    "confirm" : ["exec"],
    "secrets" : ["crm-login"]
});

static struct policy *parse(const char *text)
{
    struct error err;
    json_auto_t *document = json_loads(text, 0, NULL);
    struct policy *policy = policy_parse(document, &err);
    if (!policy)
        fail_msg("%s", err.message);
    return policy;
}

static struct attempt attempt_on(const char *method, const char *text)
{
    struct error err;
    struct url url;
    struct attempt attempt = {.method = method};
    assert_true(url_parse(text, HOST_FROM_WIRE, &url, &err));
    assert_true(path_parse(url.rest, &attempt.path, &err));
    attempt.to = url.endpoint;
    return attempt;
}

static struct verdict decide(const char *document, const char *method, const char *url)
{
    AUTO_POLICY struct policy *policy = parse(document);
    struct attempt attempt = attempt_on(method, url);
    struct verdict verdict = verdict_reach(policy, &attempt);
    path_free(&attempt.path);
    return verdict;
}

static bool allows(const char *document, const char *url)
{
    return decide(document, "GET", url).action == EGRESS_ALLOW;
}

/* Whether the URL, once allowed or approved, may be dialled at the address. */
static bool admits(const char *document, const char *url, const char *text,
                   struct locality locality)
{
    AUTO_POLICY struct policy *policy = parse(document);
    struct attempt attempt = attempt_on("GET", url);
    struct verdict verdict = verdict_reach(policy, &attempt);
    struct address address;
    assert_true(address_parse(text, &address));
    bool admitted =
        verdict.action != EGRESS_DENY &&
        verdict_admits(policy, &verdict, &attempt, &address, locality, &(struct error){0});
    path_free(&attempt.path);
    return admitted;
}

static void test_omitted_fields_are_closed(void **state)
{
    AUTO_POLICY struct policy *policy = parse("{}");
    assert_false(allows("{}", "https://a.test/"));
    assert_false(policy_releases_download(policy, "text/plain"));
    assert_false(policy_allows_sudo(policy));
    assert_true(policy_allows_shell(policy));
    assert_int_equal(json_array_size(policy_secrets(policy)), 0);
    assert_int_equal(policy_approval_timeout_s(policy), 300);
    assert_null(policy_parse(NULL, &(struct error){0}));
}

static void test_document_survives_a_round_trip(void **state)
{
    AUTO_POLICY struct policy *policy = parse(EXAMPLE);
    json_auto_t *first = policy_to_json(policy);
    AUTO_POLICY struct policy *again = policy_parse(first, &(struct error){0});
    json_auto_t *second = policy_to_json(again);
    assert_true(json_equal(first, second));
    assert_true(policy_confirms(again, "exec"));
    assert_false(policy_confirms(again, "click"));
    assert_true(policy_releases_download(again, "text/csv"));
    assert_true(policy_releases_download(again, "image/png"));
    assert_false(policy_releases_download(again, "text/x-shellscript"));
}

static void test_a_longest_path_survives_being_escaped(void **state)
{
    char path[514] = "/";
    memset(path + 1, '}', 511);
    AUTO_FREE char *text = xasprintf(RULES({"action" : "deny", "host" : "a", "path" : "%s"}), path);
    AUTO_POLICY struct policy *policy = parse(text);
    json_auto_t *stored = policy_to_json(policy);
    struct error err;
    AUTO_POLICY struct policy *again = policy_parse(stored, &err);
    assert_non_null(again);

    path[512] = 'a';
    assert_null(path_pattern_parse(path, &err));
    assert_contains(err.message, "is longer than 512 bytes");
}

static void test_names(void **state)
{
    struct error err;
    assert_true(policy_check_name("crm-2", &err));
    const char *refused[] = {"web", "ask", "offline", "deskbox-x", "", "2x", "Crm", "a/b"};
    for (size_t i = 0; i < ARRAY_SIZE(refused); i++)
        assert_false(policy_check_name(refused[i], &err));
}

static void test_first_matching_rule_wins(void **state)
{
    struct verdict pay = decide(EXAMPLE, "POST", "https://crm.test:8443/payments/1");
    assert_int_equal(pay.action, EGRESS_ASK);
    assert_true(pay.per_request && pay.inspect);
    assert_string_equal(address_format(&pay.pin).text, "127.0.0.1");
    assert_int_equal(decide(EXAMPLE, "POST", "https://crm.test/payments/1").pin.family, 0);
    assert_string_equal(decide(EXAMPLE, "GET", "https://crm.test:8443/payments").rule,
                        "egress.rules[1]");
    assert_false(allows(EXAMPLE, "https://crm.test/"));
    assert_true(allows(EXAMPLE, "https://xn--bcher-kva.test/50%25/%C3%A4"));
    assert_false(decide(EXAMPLE, NULL, "https://x.cdn.test").inspect);
}

static void test_any_protocol_needs_a_named_host_and_port(void **state)
{
    static const struct {
        const char *document, *url;
        bool any_protocol;
    } CASES[] = {
        {RULES({"action" : "allow", "host" : "a.test", "port" : 22}), "http://a.test:22", true},
        {RULES({"action" : "allow", "host" : "a.test", "port" : 443}), "https://a.test", false},
        {RULES({"action" : "allow", "host" : "a.test"}), "http://a.test", false},
        {RULES({"action" : "allow", "host" : "*.test", "port" : 22}), "http://a.test:22", false},
        {RULES({"action" : "allow", "host" : "*", "port" : 22}), "http://a.test:22", false},
        {RULES({"action" : "deny", "host" : "a.test", "port" : 22}), "http://a.test:22", false},
        {RULES({"action" : "allow", "host" : "192.0.2.1"}), "https://192.0.2.1", true},
        {JSON({"egress" : {"default" : "ask"}}), "http://a.test:22", true},
        {JSON({"egress" : {"default" : "ask"}}), "http://a.test", false},
        {JSON({"egress" : {"default" : "ask"}}), "https://a.test", false},
        {JSON({"egress" : {"default" : "allow"}}), "http://a.test:22", false},
    };
    for (size_t i = 0; i < ARRAY_SIZE(CASES); i++)
        assert_int_equal(decide(CASES[i].document, NULL, CASES[i].url).any_protocol,
                         CASES[i].any_protocol);
}

static void test_wildcard_stops_at_a_label(void **state)
{
    const char *policy = RULES({"action" : "allow", "host" : "*.a.test"});
    assert_true(allows(policy, "http://x.a.test") && allows(policy, "https://Y.X.A.Test./"));
    assert_false(allows(policy, "http://a.test"));
    assert_false(allows(policy, "http://xa.test"));
    assert_false(allows(policy, "http://a.test.b.test"));
    assert_false(allows(policy, "http://x.a.test:8080"));
    assert_false(allows("{\"egress\": {\"default\": \"allow\"}}", "http://a.test:22"));
}

static void test_allow_needs_every_reading_of_a_path(void **state)
{
    const char *policy = RULES({"action" : "allow", "host" : "a.test", "path" : "/u/*/docs/*"});
    assert_true(allows(policy, "http://a.test/u/1/docs"));
    assert_true(allows(policy, "http://a.test//u/1/./x/../d%6fcs/a;v=1?x=/../.."));
    assert_false(allows(policy, "http://a.test/u/1/docs2"));
    assert_false(allows(policy, "http://a.test/u/1/DOCS/a"));
    assert_false(allows(policy, "http://a.test/u/1/docs/..;/admin"));
    assert_false(allows(policy, "http://a.test/u/1/docs/..\\admin"));
    assert_false(allows(policy, "http://a.test/u/1/docs/%252e%252e/admin"));
}

static void test_address_classes(void **state)
{
    static const char *const EXAMPLES[][14] = {
        [ADDRESS_PUBLIC] = {"203.0.113.9", "172.15.255.255", "172.32.0.0", "100.128.0.0",
                            "223.255.255.255", "2001:db8::1"},
        [ADDRESS_LOOPBACK] = {"127.0.0.1", "127.255.0.9", "::1"},
        [ADDRESS_PRIVATE] = {"10.0.0.1", "172.16.0.0", "172.31.255.255", "192.168.1.1",
                             "100.100.100.200", "192.0.0.192", "198.19.0.1", "fd00:ec2::254"},
        [ADDRESS_LINK_LOCAL] = {"169.254.169.254", "168.63.129.16", "fe80::1"},
        [ADDRESS_UNUSABLE] = {"0.0.0.0", "224.0.0.1", "255.255.255.255", "::", "::10.0.0.1",
                              "::ffff:203.0.113.9", "64:ff9b::a00:1", "64:ff9b:1::1",
                              "2002:a00:1::", "2001:0:1::1", "ff02::1", "fec0::1"},
    };
    const char *open =
        RULES({"action" : "allow", "host" : "*"}, {"action" : "allow", "host" : "::/0"},
              {"action" : "allow", "host" : "0.0.0.0/0"});
    for (size_t class = 0; class < ARRAY_SIZE(EXAMPLES); class ++) {
        for (const char *const *text = EXAMPLES[class]; *text; text++) {
            struct address address;
            assert_true(address_parse(*text, &address));
            assert_int_equal(address_classify(&address), class);
            assert_int_equal(admits(open, "http://a.test", *text, (struct locality){0}),
                             class == ADDRESS_PUBLIC);
        }
    }
}

static void test_private_addresses_need_a_rule_that_names_them(void **state)
{
    const struct locality far = {0}, own = {.own_address = true}, api = {true, true};
    const char *policy =
        RULES({"action" : "deny", "host" : "10.0.0.1"}, {"action" : "ask", "host" : "10.0.0.2"},
              {"action" : "allow", "host" : "10.0.0.0/8"},
              {"action" : "allow", "host" : "*.corp.test"}, {"action" : "ask", "host" : "*"});
    assert_true(admits(policy, "http://10.0.0.3", "10.0.0.3", far));
    assert_true(admits(policy, "http://10.0.0.2", "10.0.0.2", far));
    assert_true(admits(policy, "http://a.corp.test", "10.0.0.3", own));
    assert_false(admits(policy, "http://a.corp.test", "10.0.0.3", api));
    assert_false(admits(policy, "http://a.corp.test", "10.0.0.1", far));
    assert_false(admits(policy, "http://a.corp.test", "10.0.0.2", far));
    assert_false(admits(policy, "http://a.corp.test", "192.168.0.1", far));
    assert_false(admits(policy, "http://a.corp.test", "203.0.113.9", own));
    assert_false(admits(policy, "http://a.test:22", "10.0.0.3", far));
}

static void test_mistakes_name_the_field_and_the_way_out(void **state)
{
    static const char *const CASES[][2] = {
        {"[]", "the document: must be a JSON object"},
        {JSON({"egres" : {}}), "egres: unknown field; the fields here are \"egress\""},
        {JSON({"sudo" : "true"}), "sudo: must be true or false"},
        {JSON({"approval_timeout_s" : 0}), "approval_timeout_s: must be a whole number from 1"},
        {JSON({"downloads" : {"release" : ["pdf"]}}), "downloads.release[0]: must be a media type"},
        {JSON({"confirm" : "exec"}), "confirm: must be a list"},
        {JSON({"egress" : {"proxy" : "http://p.test"}}), "egress.proxy: must be a JSON object"},
        {JSON({"egress" : {"proxy" : {"url" : "p.test:1080"}}}), "url: write it as http://HOST"},
        {JSON({"egress" : {"proxy" : {"url" : "http://a:b@p.test"}}}), "takes no credentials"},
        {JSON({"egress" : {"proxy" : {"url" : "http://p.test", "user" : "a"}}}), "go together"},
        {RULES({"host" : "a.test"}), "egress.rules[0].action: is missing"},
        {RULES({"action" : "block", "host" : "a.test"}), "must be \"deny\", \"ask\" or \"allow\""},
        {RULES({"action" : "allow", "host" : "https://A.test:8443/x/*?y"}),
         "write \"host\": \"a.test\", \"port\": 8443, \"path\": \"/x/*\""},
        {RULES({"action" : "allow", "host" : "a.test:81"}), "\"host\": \"a.test\", \"port\": 81"},
        {RULES({"action" : "allow", "host" : "*a.test"}), "'*' stands alone or first"},
        {RULES({"action" : "allow", "host" : "10.1.2.3/8"}), "a range is its first address"},
        {RULES({"action" : "allow", "host" : "127.1"}), "four decimal numbers"},
        {RULES({"action" : "allow", "host" : "a", "port" : 65536}), "port: must be a whole number"},
        {RULES({"action" : "allow", "host" : "a", "address" : "b"}), "must be one IP address"},
        {RULES({"action" : "allow", "host" : "a", "methods" : []}), "methods: is empty"},
        {RULES({"action" : "allow", "host" : "a", "path" : "x"}), "path: must start with a slash"},
    };
    for (size_t i = 0; i < ARRAY_SIZE(CASES); i++) {
        struct error err;
        json_auto_t *document = json_loads(CASES[i][0], 0, NULL);
        assert_null(policy_parse(document, &err));
        assert_contains(err.message, CASES[i][1]);
    }
}

static void assert_report(const char *text, const char *url, const char *part)
{
    AUTO_BUFFER struct buffer out = {0};
    json_auto_t *requests = url ? json_pack("[{ss ss}]", "url", url, "method", "post") : NULL;
    json_auto_t *report = policy_check(text, strlen(text), requests, NULL);
    policy_check_print(&out, report, "p.json");
    assert_contains(buffer_text(&out), part);
}

static void test_check_gives_lines_and_verdicts(void **state)
{
    const char *wrong = "\xef\xbb\xbf{\"shell\": 1, \"egress\": {\"rules\": [\r\n"
                        "{\"action\": \"allow\", \"host\": \"ü.test\", \"port\": 1},\r\n"
                        "{\"host\": \"a.test\",\r\n \"prot\": 80}]}}";
    assert_report(wrong, NULL, "p.json:1: error: shell: ");
    assert_report(wrong, NULL, "p.json:3: error: egress.rules[1].action: is missing");
    assert_report(wrong, NULL, "p.json:4: error: egress.rules[1].prot: unknown field");
    assert_report("{\n\n\"a\" 1}", NULL, "p.json:3: error: not JSON");
    assert_report("", NULL, "p.json:1: error: not JSON");
    assert_report(RULES({"action" : "allow", "host" : "*.a.test"},
                        {"action" : "deny", "host" : "x.a.test", "port" : 443}),
                  NULL, "warning: egress.rules[1]: never applies, because egress.rules[0]");
    assert_report(RULES({"action" : "allow", "host" : "*.co.uk"}), NULL, "anyone can get a name");
    assert_report(RULES({"action" : "allow", "host" : "*"}, {"action" : "deny", "host" : "a.test"}),
                  NULL, "warning: egress.rules[1]: does not apply on ports 80 and 443");
    assert_report(RULES({"action" : "allow", "host" : "a.test"}, {"action" : "deny", "host" : "*"}),
                  NULL, "no problems");
    assert_report(
        EXAMPLE, "CRM.test:8443/payments/x",
        "p.json: no problems\nask   POST /payments/x on crm.test:8443 from the browser needs "
        "a person's approval under egress.rules[0] (host crm.test). It is dialled at 127.0.0.1.");
    assert_report(EXAMPLE, "cdn.test", "egress.rules[2] covers only the names below it.");
    assert_report(RULES({"action" : "allow", "host" : "*"}), "10.0.0.1",
                  "deny  10.0.0.1 is a private");
}

static void test_mutated_documents_are_reported_or_accepted(void **state)
{
    uint64_t seed = 1;
    for (int round = 0; round < 1500; round++) {
        AUTO_FREE char *text = xstrdup(EXAMPLE);
        text[random_below(&seed, sizeof(EXAMPLE) - 1)] =
            "*./%:[]\"\\a0 \xc3"[random_below(&seed, 14)];
        struct error err;
        json_auto_t *requests = json_pack("[{ss}]", "url", "crm.test/a");
        json_auto_t *report = policy_check(text, sizeof(EXAMPLE) - 1, requests, NULL);
        json_auto_t *document = json_parse(text, sizeof(EXAMPLE) - 1, &err);
        AUTO_POLICY struct policy *policy = policy_parse(document, &err);
        assert_int_equal(json_get_boolean(report, "valid", !policy), policy != NULL);
    }
}

static void test_a_host_has_one_spelling(void **state)
{
    uint64_t seed = 2;
    for (int round = 0; round < 50000; round++) {
        char text[12];
        size_t length = 1 + random_below(&seed, sizeof(text));
        for (size_t i = 0; i < length; i++)
            text[i] = "aF01x..::[]-%@ \xc3"[random_below(&seed, 17)];
        struct error err;
        struct endpoint first, second;
        if (!endpoint_parse(text, length, HOST_FROM_WIRE, 80, &first, &err))
            continue;
        assert_null(strpbrk(first.host.name, "F[]%@ \xc3"));
        struct endpoint_text shown = endpoint_format(&first, 0);
        assert_true(
            endpoint_parse(shown.text, strlen(shown.text), HOST_FROM_WIRE, 0, &second, &err));
        assert_true(endpoint_equal(&first, &second));
    }
}

static void test_one_time_codes_match_rfc_6238(void **state)
{
    json_auto_t *document = json_pack("{ss ss sb}", "totp", "gezd gnbv gy3t qojq GEZDGNBVGY3TQOJQ",
                                      "host", "a.test", "typeable", true);
    CLEANUP(secret_free) struct secret secret = {0};
    assert_true(secret_parse(&secret, "my-otp", document, &(struct error){0}));
    assert_string_equal(secret.placeholder, "DESKBOX_SECRET_MY_OTP");
    AUTO_FREE char *early = secret_value(&secret, 59000),
                   *late = secret_value(&secret, 1234567890000);
    assert_string_equal(early, "287082");
    assert_string_equal(late, "005924");
    json_auto_t *shown = secret_describe("my-otp", document);
    assert_string_equal(json_get_string(shown, "kind", ""), "totp");
    assert_null(json_object_get(shown, "totp"));
}

static void test_bad_secrets_are_refused_without_being_quoted(void **state)
{
    static const char *const CASES[][2] = {
        {JSON({"value" : "canary", "header" : "A"}), "host: must name the one host"},
        {JSON({"value" : "canary", "host" : "*.a.test", "header" : "A"}), "host: must name"},
        {JSON({"value" : "canary", "host" : "a.test"}), "say where the secret goes"},
        {JSON({"value" : "canary", "host" : "a.test", "field" : "p"}), "path: "},
        {JSON({"value" : "canary\r\nB: c", "host" : "a.test", "header" : "A"}), "line break"},
        {JSON({"value" : "canary", "host" : "a.test", "header" : "host"}), "writes Host itself"},
        {JSON({"totp" : "canary1", "host" : "a.test", "header" : "A"}), "totp: must be"},
        {JSON({"host" : "a.test", "header" : "A"}), "give either"},
    };
    for (size_t i = 0; i < ARRAY_SIZE(CASES); i++) {
        struct error err;
        json_auto_t *document = json_loads(CASES[i][0], 0, NULL);
        assert_false(secret_check("name", document, &err));
        assert_contains(err.message, CASES[i][1]);
        assert_null(strstr(err.message, "canary"));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_omitted_fields_are_closed),
        cmocka_unit_test(test_document_survives_a_round_trip),
        cmocka_unit_test(test_a_longest_path_survives_being_escaped),
        cmocka_unit_test(test_names),
        cmocka_unit_test(test_first_matching_rule_wins),
        cmocka_unit_test(test_any_protocol_needs_a_named_host_and_port),
        cmocka_unit_test(test_wildcard_stops_at_a_label),
        cmocka_unit_test(test_allow_needs_every_reading_of_a_path),
        cmocka_unit_test(test_address_classes),
        cmocka_unit_test(test_private_addresses_need_a_rule_that_names_them),
        cmocka_unit_test(test_mistakes_name_the_field_and_the_way_out),
        cmocka_unit_test(test_check_gives_lines_and_verdicts),
        cmocka_unit_test(test_mutated_documents_are_reported_or_accepted),
        cmocka_unit_test(test_a_host_has_one_spelling),
        cmocka_unit_test(test_one_time_codes_match_rfc_6238),
        cmocka_unit_test(test_bad_secrets_are_refused_without_being_quoted),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
