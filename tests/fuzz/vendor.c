/* A model's tool call, in each vendor's dialect. */
#include "common/json.h"
#include "common/text.h"
#include "server/protocol/methods.h"
#include "server/worker/dialect/dialect.h"
#include "tests/fuzz/targets.h"

#define STEPS_MAX 10000

/* Every step gets this, which has the fields of all methods' results. */
static const char RESULT[] =
    "{\"image\": \"AAAA\", \"format\": \"png\", \"width\": 1, \"height\": 1, \"x\": 1, \"y\": 1,"
    " \"url\": \"https://a.test/\", \"stdout\": \"caf\\u00e9\\n\", \"stderr\": \"no\", "
    "\"exit_code\": 1,"
    " \"text\": \"a\\n\\nb\", \"viewport\": [0, 87, 1280, 713], \"focused\": true, \"cursor\": 1,"
    " \"items\": [{\"id\": \"t1\", \"active\": true, \"url\": \"u\", \"title\": \"a\\nb\","
    " \"level\": \"info\", \"text\": \"x\", \"source\": \"browser\", \"state\": \"released\","
    " \"path\": \"/p\"}, {\"id\": \"t2\", \"state\": \"rejected\", \"source\": \"browser\"}]}";

/* The step numbered `failing` fails. */
static void run_plan(const char *vendor, json_t *body, size_t failing)
{
    struct error err;
    struct dialect_plan *plan = dialect_plan_new(vendor, body, 1280, 800, &err);
    if (!plan)
        return;
    json_auto_t *result = json_parse(RESULT, strlen(RESULT), &err);
    REQUIRE(result);
    struct dialect_step step;
    for (size_t i = 0; dialect_next(plan, &step); i++) {
        REQUIRE(i < STEPS_MAX && json_is_object(step.params));
        REQUIRE(!step.method || method_find_public(step.method, &err) ||
                text_equal(step.method, "download_list"));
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
    SEED("{\"observe\": true, \"calls\": [{\"id\": \"a\", \"toolset_name\": \"browser\", \"name\": \"left_click_drag\", \"input\": {\"from\": {\"type\": \"coordinate\", \"x\": 1, \"y\": 2}, \"target\": {\"type\": \"coordinate\", \"x\": 30, \"y\": 40}}},"
         "{\"id\": \"b\", \"toolset_name\": \"browser\", \"name\": \"form_input\", \"input\": {\"target\": {\"type\": \"ref\", \"ref\": \"ref_1\"}, \"value\": 1.5, \"tab_id\": \"t1\"}},"
         "{\"id\": \"c\", \"toolset_name\": \"browser\", \"name\": \"read_console\", \"input\": {\"tab_id\": \"t2\"}},"
         "{\"id\": \"d\", \"toolset_name\": \"browser\", \"name\": \"close_tab\", \"input\": {\"tab_id\": \"t2\"}},"
         "{\"id\": \"e\", \"toolset_name\": \"browser\", \"name\": \"zoom\", \"input\": {\"region\": [0, 0, 9, 9]}}]}"),
    SEED("{\"max_characters\": 3, \"content\": [{\"type\": \"text\"}, {\"id\": \"a\", \"name\": \"bash\", \"input\": {\"restart\": true}}, {\"id\": \"b\", \"name\": \"own\"},"
         "{\"id\": \"c\", \"name\": \"str_replace_editor\", \"input\": {\"command\": \"insert\", \"path\": \"p\", \"insert_line\": 1, \"new_str\": \"x\"}},"
         "{\"id\": \"d\", \"name\": \"str_replace_based_edit_tool\", \"input\": {\"command\": \"view\", \"path\": \"p\", \"view_range\": [1, -1]}}]}"),
    SEED("{\"output\": [{\"type\": \"shell_call\", \"call_id\": \"a\", \"action\": {\"commands\": [\"ls\", \"pwd\"], \"timeout_ms\": 5, \"max_output_length\": 4}},"
         "{\"type\": \"local_shell_call\", \"call_id\": \"b\", \"action\": {\"command\": [\"apply_patch\", \"x\"], \"env\": {}, \"working_directory\": \"/\"}},"
         "{\"type\": \"apply_patch_call\", \"call_id\": \"c\", \"operation\": {\"type\": \"update_file\", \"path\": \"p\", \"diff\": \"+x\"}}]}"),
    SEED("{\"type\": \"computer_call\", \"call_id\": \"a\", \"pending_safety_checks\": [{\"id\": \"s\", \"code\": \"c\", \"message\": \"m\"}], \"actions\": ["
         "{\"type\": \"click\", \"x\": 1, \"y\": 2, \"button\": \"wheel\"}, {\"type\": \"keypress\", \"keys\": [\"CTRL\", \"L\"]},"
         "{\"type\": \"scroll\", \"x\": 1, \"y\": 2, \"scroll_x\": 0, \"scroll_y\": 300}, {\"type\": \"drag\", \"path\": [{\"x\": 1, \"y\": 2}, {\"x\": 3, \"y\": 4}]}]}"),
    SEED("{\"calls\": [{\"name\": \"type_text_at\", \"args\": {\"x\": 500, \"y\": 999, \"text\": \"hi\", \"press_enter\": true, \"safety_decision\": {\"decision\": \"require_confirmation\", \"explanation\": \"e\"}}},"
         "{\"functionCall\": {\"name\": \"scroll_at\", \"args\": {\"x\": 1, \"y\": 1, \"direction\": \"up\", \"magnitude\": 800}}}]}"))};
/* clang-format on */
