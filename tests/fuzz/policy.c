/* Host names, URLs and policy files. */
#include "policy/policy.h"
#include "common/json.h"
#include "common/text.h"
#include "policy/check.h"
#include "policy/host.h"
#include "policy/path.h"
#include "tests/fuzz/targets.h"

/* A host has one spelling, or a rule and the resolver could disagree about it. */
static void check_spelling(const struct endpoint *endpoint)
{
    struct endpoint_text spelt = endpoint_format(endpoint, 0);
    struct endpoint again;
    struct error err;
    REQUIRE(endpoint_parse(spelt.text, strlen(spelt.text), HOST_FROM_WIRE, 0, &again, &err));
    REQUIRE(endpoint_equal(endpoint, &again) && text_equal(endpoint->host.name, again.host.name));
}

static void run_host(struct reader input)
{
    AUTO_FREE char *text = text_of(input);
    struct error err;
    for (enum host_source source = HOST_FROM_WIRE; source <= HOST_FROM_PERSON; source++) {
        struct url url;
        struct path path;
        if (endpoint_parse((const char *)input.data, input.remaining, source, PORT_HTTPS,
                           &url.endpoint, &err))
            check_spelling(&url.endpoint);
        if (!url_parse(text, source, &url, &err))
            continue;
        check_spelling(&url.endpoint);
        if (path_parse(url.rest, &path, &err)) {
            REQUIRE(!strstr(path.plain, "/../") && !strstr(path.plain, "//"));
            path_free(&path);
        }
    }
}

const struct target host_target = {"host", run_host,
                                   SEEDS(SEED("Example.Test.:8443"), SEED("b\303\274cher.test"),
                                         SEED("[2001:db8::1]:80"), SEED("0xc6.51.100.1"),
                                         SEED("https://xn--bcher-kva.test/a/%2e%2e//b;c\\d?e#f"))};

/* The first line is a URL to try on the rest. */
static void run_policy(struct reader input)
{
    AUTO_FREE char *url = text_of(next_line(&input));
    struct error err;
    if (input.remaining == 0)
        return;
    json_auto_t *requests = json_pack("[{so ss}]", "url", json_lossy_text(url), "method", "POST");
    json_decref(policy_check((const char *)input.data, input.remaining, requests, NULL));
    json_auto_t *document = json_parse(input.data, input.remaining, &err);
    AUTO_POLICY struct policy *policy = document ? policy_parse(document, &err) : NULL;
    if (!policy)
        return;
    /* This is the form that is stored, and that a worker gets. */
    json_auto_t *stored = policy_to_json(policy);
    AUTO_POLICY struct policy *again = policy_parse(stored, &err);
    REQUIRE(again);
    json_auto_t *restored = policy_to_json(again);
    REQUIRE(json_equal(stored, restored));
}

const struct target policy_target = {
    "policy", run_policy,
    SEEDS(SEED("https://crm.test/pay/1\n"
               "{\"egress\": {\"default\": \"deny\", \"rules\": ["
               "{\"action\": \"ask\", \"host\": \"crm.test\", \"methods\": [\"POST\"], \"path\": "
               "\"/pay/*\"},"
               "{\"action\": \"allow\", \"host\": \"crm.test\", \"port\": 8443, \"address\": "
               "\"192.0.2.1\"},"
               "{\"action\": \"deny\", \"host\": \"198.51.100.0/24\"},"
               "{\"action\": \"allow\", \"host\": \"*.cdn.test\", \"from\": \"browser\", "
               "\"inspect\": true}], \"proxy\": {\"url\": \"socks5://p.test\", \"user\": \"me\", "
               "\"secret\": \"exit\"}}}"),
          SEED("http://a.test\n\357\273\277"
               "{\"downloads\": {\"default\": \"hold\", \"release\": [\"text/csv\"]}, \"confirm\": "
               "[\"exec\"],\r\n"
               "\"secrets\": [\"login\"], \"extensions\": [\"helper\"], \"approval_timeout_s\": "
               "30, \"shell\": false, \"sudo\": "
               "false}"))};
