/* A model's tool call, in each vendor's dialect. */
#include "common/json.h"
#include "server/protocol/methods.h"
#include "server/worker/dialect/dialect.h"
#include "tests/fuzz/targets.h"

#define STEPS_MAX 10000

/* The step numbered `failing` fails. */
static void run_plan(const char *vendor, json_t *body, size_t failing)
{
    struct error err;
    struct dialect_plan *plan = dialect_plan_new(vendor, body, 1280, 800, &err);
    if (!plan)
        return;
    json_auto_t *result = json_pack("{ss ss si si si si ss ss si s{ss ss si si}}", "image", "AAAA",
                                    "format", "png", "width", 1, "height", 1, "x", 1, "y", 1, "url",
                                    "https://a.test/", "stdout", "", "exit_code", 0, "screenshot",
                                    "image", "AAAA", "format", "png", "width", 1, "height", 1);
    struct dialect_step step;
    for (size_t i = 0; dialect_next(plan, &step); i++) {
        REQUIRE(i < STEPS_MAX && json_is_object(step.params));
        REQUIRE(!step.method || method_find_public(step.method, &err));
        dialect_feed(plan, i == failing ? NULL : result,
                     i == failing ? ERROR(ERROR_TIMEOUT, "too slow") : NULL);
    }
    json_auto_t *answer = dialect_result(plan);
    REQUIRE(json_is_array(json_object_get(answer, "results")));
    dialect_plan_free(plan);
}

static void run(struct reader input)
{
    static const char *const VENDORS[] = {"anthropic", "openai", "gemini"};
    struct error err;
    json_auto_t *body = fields_parse(input.data, input.remaining, &err);
    for (size_t i = 0; json_is_object(body) && i < ARRAY_SIZE(VENDORS); i++)
        run_plan(VENDORS[i], body, input.remaining % 8);
}

/* clang-format off */
const struct target vendor_target = {"vendor", run, SEEDS(
    SEED("{\"calls\": [{\"type\": \"tool_use\", \"id\": \"a\", \"name\": \"computer\", \"input\": {\"action\": \"left_click_drag\", \"start_coordinate\": [1, 2], \"coordinate\": [30, 40]}},"
         "{\"type\": \"tool_use\", \"id\": \"b\", \"name\": \"computer\", \"input\": {\"action\": \"scroll\", \"scroll_direction\": \"down\", \"scroll_amount\": 3, \"text\": \"shift\"}},"
         "{\"type\": \"tool_use\", \"id\": \"c\", \"name\": \"computer\", \"input\": {\"action\": \"zoom\", \"region\": [0, 0, 9, 9], \"duration\": 1.5}},"
         "{\"type\": \"tool_use\", \"id\": \"d\", \"name\": \"bash\", \"input\": {\"command\": \"ls\"}}]}"),
    SEED("{\"type\": \"computer_call\", \"call_id\": \"a\", \"pending_safety_checks\": [{\"id\": \"s\", \"code\": \"c\", \"message\": \"m\"}], \"actions\": ["
         "{\"type\": \"click\", \"x\": 1, \"y\": 2, \"button\": \"wheel\"}, {\"type\": \"keypress\", \"keys\": [\"CTRL\", \"L\"]},"
         "{\"type\": \"scroll\", \"x\": 1, \"y\": 2, \"scroll_x\": 0, \"scroll_y\": 300}, {\"type\": \"drag\", \"path\": [{\"x\": 1, \"y\": 2}, {\"x\": 3, \"y\": 4}]}]}"),
    SEED("{\"calls\": [{\"name\": \"type_text_at\", \"args\": {\"x\": 500, \"y\": 999, \"text\": \"hi\", \"press_enter\": true, \"safety_decision\": {\"decision\": \"require_confirmation\", \"explanation\": \"e\"}}},"
         "{\"functionCall\": {\"name\": \"scroll_at\", \"args\": {\"x\": 1, \"y\": 1, \"direction\": \"up\", \"magnitude\": 800}}}]}"))};
/* clang-format on */
