#include "common/text.h"
#include "server/daemon/browserbase/settings.h"
#include "server/daemon/browserbase/user_metadata.h"
#include "tests/fuzz/targets.h"

static void run_browserbase(struct reader input)
{
    AUTO_FREE char *text = text_of(input);
    struct error err;
    json_auto_t *query = user_metadata_parse_query(text, &err);
    REQUIRE(!query || !user_metadata_matches(NULL, query));
    json_auto_t *body = json_parse(text, strlen(text), &err);
    json_auto_t *fields = body ? settings_translate(body, NULL, &err) : NULL;
    const json_t *policy = json_object_get(fields, "policy");
    REQUIRE(!policy || json_is_string(policy));
}

const struct target browserbase_target = {
    "browserbase",
    run_browserbase,
    SEEDS(SEED("user_metadata['run']['id']:'it's'"),
          SEED("{\"timeout\":60,\"proxies\":[],\"userMetadata\":{\"a\":\"b\",\"c\":[1]},"
               "\"extensionId\":\"e\",\"browserSettings\":{\"riskPolicyId\":\"p\",\"os\":\"linux\","
               "\"context\":{\"id\":\"c\"},\"viewport\":{\"width\":800}}}")),
};
