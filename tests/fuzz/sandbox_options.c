/* The options of an E2B sandbox, with its firewall, and the filter of a list of them. */
#include "server/daemon/e2b/sandbox_options.h"
#include "policy/firewall.h"
#include "tests/fuzz/targets.h"

#include <string.h>

static void run_sandbox_options(struct reader input)
{
    static const struct limits HOUR = {.session_ttl_s = 3600};
    AUTO_FREE char *text = text_of(input);
    struct error err;
    json_auto_t *filter = sandbox_options_parse_filter(text, &err);
    REQUIRE(!filter || sandbox_options_match(filter, filter));
    REQUIRE(!json_object_size(filter) || !sandbox_options_match(NULL, filter));

    json_auto_t *body = json_parse(text, strlen(text), &err);
    json_auto_t *fields =
        json_is_object(body) ? sandbox_options_translate(body, &HOUR, &err) : NULL;
    if (!fields)
        return;
    int64_t ttl_s = json_get_integer(fields, "ttl_s", 0);
    REQUIRE(ttl_s >= 1 && ttl_s <= json_get_integer(fields, "idle_timeout_s", 0));
    REQUIRE(!json_object_get(fields, "policy"));
    REQUIRE(firewall_check(json_object_get(fields, "firewall"), &err));
}

const struct target sandbox_options_target = {
    "sandbox_options",
    run_sandbox_options,
    SEEDS(
        SEED("a=b&%25C3%25A4+x=%2526&c="),
        SEED("{\"templateID\":\"base\",\"timeout\":60,\"metadata\":{\"a\":\"b\"},\"envVars\":{"
             "\"A\":\"1\"},\"autoPause\":true,\"autoResume\":{\"enabled\":true},\"network\":{"
             "\"allowOut\":[\"*.a.test\",\"192.0.2.0/24\"],\"denyOut\":[\"0.0.0.0/0\",\"::1\"]}}")),
};
