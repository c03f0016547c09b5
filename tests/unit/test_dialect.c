/* JSON here is written with ' for ". */
#include "common/json.h"
#include "common/text.h"
#include "server/worker/dialect/dialect.h"
#include "tests/unit/unit.h"

#define LOOK "wait{'until':'settled'} screenshot{}"

/* A plan, and the made-up desktop that carries it out. */
struct trial {
    const char *vendor;
    int width, height;   /* 1280x800 unless given */
    const char *failing; /* this method fails; "approval" is denied */
    bool notice;         /* clicks bring one */

    struct buffer steps, result;
};

static void trial_free(struct trial *trial)
{
    buffer_free(&trial->steps);
    buffer_free(&trial->result);
}

static char *swap(char *text, char from, char to)
{
    for (char *at = text; (at = strchr(at, from)); at++)
        *at = to;
    return text;
}

static json_t *parse(const char *text)
{
    AUTO_FREE char *copy = swap(xstrdup(text), '\'', '"');
    struct error err;
    json_t *value = json_parse(copy, strlen(copy), &err);
    if (!value)
        fail_msg("%s in %s", err.message, text);
    return value;
}

static json_t *perform(const struct trial *trial, const char *method)
{
    if (text_equal(method, trial->failing))
        return NULL;
    if (text_equal(method, "screenshot"))
        return parse("{'image':'PNG'}");
    if (text_equal(method, "cursor"))
        return parse("{'x':960,'y':540}");
    if (text_equal(method, "page"))
        return parse("{'url':'http://a.test/'}");
    if (text_equal(method, "click") && trial->notice)
        return parse("{'notices':[{'message':'b.test is blocked'}]}");
    return json_object();
}

static void run_json(struct trial *trial, json_t *body)
{
    struct error err;
    struct dialect_plan *plan =
        dialect_plan_new(trial->vendor, body, trial->width ?: 1280, trial->height ?: 800, &err);
    buffer_clear(&trial->steps);
    buffer_clear(&trial->result);
    if (!plan) {
        buffer_printf(&trial->result, "%s: %s", error_name(err.code), err.message);
        return;
    }

    for (struct dialect_step step; dialect_next(plan, &step);) {
        const char *method = step.method ?: "approval";
        assert_true(json_is_object(step.params));
        buffer_printf(&trial->steps, "%s%s", trial->steps.length ? " " : "", method);
        json_auto_t *params = json_copy(step.params);
        if (text_equal(method, "screenshot"))
            assert_int_equal(json_object_del(params, "max_bytes"), 0);
        json_write(&trial->steps, step.method ? params : json_object_get(step.params, "message"));
        if (step.intent)
            buffer_printf(&trial->steps, "(%s)", step.intent);
        json_auto_t *result = perform(trial, method);
        dialect_feed(plan, result, ERROR(ERROR_POLICY_DENIED, "no"));
    }
    json_auto_t *result = dialect_result(plan);
    json_write(&trial->result, result);
    dialect_plan_free(plan);
}

static const char *text_of(struct buffer *buffer)
{
    return swap((char *)buffer_text(buffer), '"', '\'');
}

PRINTF_LIKE(2, 3)
static const char *run(struct trial *trial, const char *format, ...)
{
    char text[1024];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof(text), format, arguments);
    va_end(arguments);
    json_auto_t *body = parse(text);
    run_json(trial, body);
    return text_of(&trial->steps);
}

#define TRIAL(...) CLEANUP(trial_free) struct trial trial = {.vendor = __VA_ARGS__}
#define assert_result(part) assert_contains(text_of(&trial.result), part)

/* A verb, its arguments, and the steps that they become. */
struct row {
    const char *verb, *arguments, *steps;
};

static const struct row ANTHROPIC_ROWS[] = {
    {"screenshot", "'x':0", LOOK},
    {"cursor_position", "'x':0", "cursor{}"},
    {"left_click", "'coordinate':null,'text':null", "click{'button':'left','count':1}"},
    {"triple_click", "'coordinate':[5,6],'text':'ctrl+shift'",
     "click{'x':5,'y':6,'button':'left','count':3,'modifiers':['ctrl','shift']}"},
    {"right_click", "'key':'alt'", "click{'button':'right','count':1,'modifiers':['alt']}"},
    {"mouse_move", "'coordinate':[1279,799]", "move{'x':1279,'y':799}"},
    {"left_mouse_down", "'x':0", "mouse_down{}"},
    {"left_click_drag", "'coordinate':[3,4]", "drag{'path':[[3,4]]}"},
    {"left_click_drag", "'start_coordinate':[1,2],'coordinate':[3,4]",
     "drag{'path':[[1,2],[3,4]]}"},
    {"scroll", "'scroll_direction':'left','scroll_amount':3", "scroll{'dx':-3,'dy':0}"},
    {"type", "'text':'hé'", "type{'text':'hé'}"},
    {"key", "'text':'Tab','repeat':4", "key{'keys':'Tab','repeat':4}"},
    {"hold_key", "'text':'shift','duration':1.5", "key{'keys':'shift','hold_ms':1500}"},
    {"wait", "'duration':2", "wait{'ms':2000}"},
    {"zoom", "'region':[100,100,200,300]",
     "wait{'until':'settled'} screenshot{'region':[100,100,100,200],'max_edge':800,'zoom':true}"},
};

static const struct row OPENAI_ROWS[] = {
    {"click", "'x':1,'y':2,'button':'wheel','keys':['CTRL']",
     "click{'x':1,'y':2,'button':'middle','modifiers':['CTRL']}"},
    {"double_click", "'x':1,'y':2,'keys':null", "click{'x':1,'y':2,'count':2}"},
    {"move", "'x':1,'y':2,'keys':[]", "move{'x':1,'y':2}"},
    {"drag", "'path':[{'x':1,'y':2},[3,4]]", "drag{'path':[[1,2],[3,4]]}"},
    {"scroll", "'x':1,'y':2,'scroll_x':-10,'scroll_y':250", "scroll{'x':1,'y':2,'dx':-1,'dy':3}"},
    {"scroll", "'x':1,'y':2,'scroll_y':1e9", "scroll{'x':1,'y':2,'dx':0,'dy':100}"},
    {"keypress", "'keys':['CTRL','A',' ']", "key{'keys':'CTRL+a+space'}"},
    {"type", "'text':'a'", "type{'text':'a'}"},
    {"wait", "'x':0", "wait{'ms':2000}"},
};

static const struct row GEMINI_ROWS[] = {
    {"click", "'x':500.0,'y':999,'intent':'Buy'",
     "click{'x':640,'y':799,'button':'left','count':1}(Buy)"},
    {"hover_at", "'x':0,'y':10", "move{'x':0,'y':8}"},
    {"drag_and_drop", "'start_x':0,'start_y':0,'end_x':100,'end_y':100",
     "drag{'path':[[0,0],[128,80]]}"},
    {"drag_and_drop", "'x':0,'y':0,'destination_x':100,'destination_y':100",
     "drag{'path':[[0,0],[128,80]]}"},
    {"scroll", "'x':0,'y':0,'direction':'up'", "scroll{'x':0,'y':0,'dx':0,'dy':-3}"},
    {"scroll", "'x':0,'y':0,'direction':'down','magnitude_in_pixels':500",
     "scroll{'x':0,'y':0,'dx':0,'dy':5}"},
    {"scroll", "'x':0,'y':0,'direction':'down','magnitude':500",
     "scroll{'x':0,'y':0,'dx':0,'dy':4}"},
    {"scroll_at", "'x':0,'y':0,'direction':'right'", "scroll{'x':0,'y':0,'dx':10,'dy':0}"},
    {"scroll_document", "'direction':'down'", "key{'keys':'Page_Down'}"},
    {"type", "'text':'a'", "type{'text':'a'}"},
    {"type_text_at", "'x':0,'y':0,'text':'a'",
     "click{'x':0,'y':0} key{'keys':'ctrl+a Delete'} type{'text':'a'} key{'keys':'Return'}"},
    {"hotkey", "'keys':['control','T']", "key{'keys':'control+t'}"},
    {"key_combination", "'keys':'Control+A'", "key{'keys':'Control+A'}"},
    {"key_down", "'key':'shift'", "key_down{'keys':'shift'}"},
    {"wait_5_seconds", "", "wait{'ms':5000}"},
    {"navigate", "'url':'a.test:8443/b'", "navigate{'url':'a.test:8443/b'}"},
    {"navigate", "'url':'about:blank'", "navigate{'url':'about:blank'}"},
    {"go_back", "", "navigate{'history':'back'}"},
};

#define TOOL "{'id':'t','name':'computer','input':{'action':'%s',%s}}"
#define TOOLSET "{'id':'t','toolset_name':'computer','name':'%s','input':{%s}}"
#define OPENAI "{'call_id':'c','action':{'type':'%s',%s}}"
#define GEMINI "{'name':'%s','args':{%s}}"

static void test_anthropic_verbs_in_both_envelopes(void **state)
{
    TRIAL("anthropic");
    for (size_t i = 0; i < ARRAY_SIZE(ANTHROPIC_ROWS); i++) {
        const struct row *row = &ANTHROPIC_ROWS[i];
        assert_string_equal(run(&trial, TOOL, row->verb, row->arguments), row->steps);
        assert_string_equal(run(&trial, TOOLSET, row->verb, row->arguments), row->steps);
        assert_result("'tool_use_id':'t','toolset_name':'computer'");
    }
}

static void test_openai_actions(void **state)
{
    TRIAL("openai");
    for (size_t i = 0; i < ARRAY_SIZE(OPENAI_ROWS); i++) {
        const struct row *row = &OPENAI_ROWS[i];
        AUTO_FREE char *steps = xasprintf("%s " LOOK, row->steps);
        assert_string_equal(run(&trial, OPENAI, row->verb, row->arguments), steps);
        assert_result("'image_url':'data:image/png;base64,PNG'");
    }
}

static void test_gemini_functions(void **state)
{
    TRIAL("gemini");
    for (size_t i = 0; i < ARRAY_SIZE(GEMINI_ROWS); i++) {
        const struct row *row = &GEMINI_ROWS[i];
        AUTO_FREE char *steps = xasprintf("%s " LOOK " page{}", row->steps);
        assert_string_equal(run(&trial, GEMINI, row->verb, row->arguments), steps);
        assert_result("'response':{'url':'http://a.test/'}");
    }
    run(&trial, "{'type':'function_call','id':'f','name':'take_screenshot','arguments':{}}");
    assert_result("{'type':'function_result','call_id':'f'");
    trial.failing = "page";
    run(&trial, "{'functionCall':{'id':'f','name':'open_web_browser'}}");
    assert_result("{'functionResponse':{'id':'f','name':'open_web_browser','response':{'url':''}");
}

static void test_large_screens_are_scaled_both_ways(void **state)
{
    TRIAL("anthropic", .width = 1920, .height = 1080);
    assert_contains(run(&trial, TOOL, "screenshot", "'x':0"), "{'max_edge':1456}");
    assert_result("'display':{'width':1456,'height':819}");
    assert_string_equal(run(&trial, TOOL, "mouse_move", "'coordinate':[1455,818]"),
                        "move{'x':1919,'y':1079}");
    run(&trial, TOOL, "cursor_position", "'x':0");
    assert_result("X=728,Y=409");
    assert_contains(run(&trial, TOOL, "zoom", "'region':[728,0,1456,819]"),
                    "{'region':[960,0,960,1080],'max_edge':819,");
    run(&trial, TOOL, "mouse_move", "'coordinate':[1456,0]");
    assert_result("(1456, 0) is off the screen, which is 1456x819");

    assert_string_equal(run(&trial, TOOLSET, "screenshot", ""), LOOK);
    assert_string_equal(
        run(&trial, "{'max_edge':960,'calls':[" TOOLSET "]}", "mouse_move", "'coordinate':[10,10]"),
        "move{'x':21,'y':21}");
}

static void test_anthropic_skips_the_rest_after_a_failure(void **state)
{
    TRIAL("anthropic", .failing = "type");
    assert_string_equal(run(&trial, "{'calls':[" TOOLSET "," TOOLSET "," TOOLSET "]}", "wait",
                            "'duration':0", "type", "'text':'a'", "screenshot", ""),
                        "wait{'ms':0} type{'text':'a'}");
    assert_result("'text':'OK'}]}");
    assert_result("'text':'no'}],'is_error':true");
    assert_result("'Not executed: an earlier computer action in this turn failed.'}],'is_error'");
    assert_result("'error':{'code':'policy_denied','message':'no'},'failed_index':1}");
}

static void test_openai_stops_at_a_bad_action_and_still_shows_the_screen(void **state)
{
    TRIAL("openai");
    assert_string_equal(run(&trial, "{'calls':[{'call_id':'c','actions':[{'type':'wait'},"
                                    "{'type':'fly'},{'type':'wait'}]},{'call_id':'d'}]}"),
                        "wait{'ms':2000} " LOOK);
    assert_result("'call_id':'d','output':{'type':'computer_screenshot'");
    assert_result("'failed_index':0,'failed_action':1");
}

static void test_a_failure_skips_only_its_own_tools_calls(void **state)
{
#define BASH "{'id':'b','name':'bash','input':{'command':'ls'}}"
#define SHELL "shell{'timeout_ms':120000,'command':'ls'}"
    TRIAL("anthropic", .failing = "type");
    assert_string_equal(run(&trial, "{'calls':[" TOOLSET "," BASH "," TOOLSET "]}", "type",
                            "'text':'a'", "screenshot", ""),
                        "type{'text':'a'} " SHELL);
    trial.failing = "shell";
    assert_string_equal(run(&trial, "{'observe':true,'calls':[" BASH "," TOOLSET "," BASH "]}",
                            "wait", "'duration':0"),
                        SHELL " wait{'ms':0} " LOOK " " SHELL);
}

static void test_a_whole_message(void **state)
{
#define OWN "{'type':'text','text':'Hi'},{'type':'tool_use','id':'o','name':'weather'}"
    TRIAL("anthropic");
    run(&trial, "{'content':[" OWN "]}");
    assert_result("'results':[],");
    assert_result("'unanswered':[1]");
    run(&trial, "{'calls':[" OWN "]}");
    assert_result("'tool_use_id':'o'");
    assert_result("'failed_index':1");

    trial.vendor = "gemini";
    assert_string_equal(run(&trial, "{'parts':[{'text':'Hi','function_call':null},{'functionCall':"
                                    "{'name':'weather'}},{'functionCall':{'name':'go_back'}}]}"),
                        "navigate{'history':'back'} " LOOK " page{}");
    assert_result("'unanswered':[1]");
}

static void test_a_bad_argument_stops_the_whole_action(void **state)
{
    TRIAL("gemini");
    assert_string_equal(run(&trial, GEMINI, "type_text_at", "'x':1,'y':1"), LOOK " page{}");
    assert_result("'error':'text must be a string'");
    run(&trial, GEMINI, "click", "'x':1200,'y':1");
    assert_result("x is 1200 and must be from 0 to 999");
    run(&trial, "{'calls':[{'name':'wait'},{}]}");
    assert_result("bad_request: calls[1]: expected a function call");
}

static void test_safety_checks_wait_for_a_person(void **state)
{
#define FLAGGED                                                                                \
    "{'call_id':'c','pending_safety_checks':[{'id':'s','message':'Risky'}],'action':{'type':'" \
    "wait'}}"
#define CONFIRM "'safety_decision':{'decision':'require_confirmation','explanation':'Pays'}"
    TRIAL("openai");
    assert_contains(run(&trial, FLAGGED), "approval'Risky' wait{'ms'");
    assert_result("'acknowledged_safety_checks':[{'id':'s'");
    trial.vendor = "gemini";
    assert_contains(run(&trial, GEMINI, "go_back", CONFIRM), "approval'Pays' navigate");
    assert_result("'safety_acknowledgement':'true'");

    trial.failing = "approval";
    assert_string_equal(run(&trial, GEMINI, "go_back", CONFIRM), "approval'Pays' " LOOK " page{}");
    assert_result("'results':[]");
    assert_result("'conversation_ends':true");
    trial.vendor = "openai";
    assert_string_equal(run(&trial, "{'calls':[" FLAGGED ",{'type':'shell_call','call_id':'s',"
                                    "'action':{'commands':['ls']}}]}"),
                        "approval'Risky' " LOOK);
    assert_result("'results':[]");
    assert_result("'conversation_ends':true");
}

static void test_notices_reach_the_model(void **state)
{
    TRIAL("anthropic", .notice = true);
    run(&trial, "{'observe':true,'calls':[" TOOLSET "]}", "left_click", "");
    assert_result("'data':'PNG'}},{'type':'text','text':'b.test is blocked'}");
    assert_result("'notices':[{'message':'b.test is blocked'}]");
}

/* Replaces one value, at any depth, with an awkward one. */
static void mutate(json_t *object, uint64_t *seed)
{
    json_auto_t *awkward = parse("[null,true,-1,1e300,0.5,'','+',[],{},[[]],[1e99,-1e99],['',1]]");
    for (;;) {
        void *field = json_object_iter(object);
        for (size_t n = random_below(seed, json_object_size(object)); n > 0; n--)
            field = json_object_iter_next(object, field);
        json_t *value = json_object_iter_value(field);
        if (json_object_size(value) == 0 || random_below(seed, 8) == 0) {
            size_t pick = random_below(seed, json_array_size(awkward));
            json_object_iter_set(object, field, json_array_get(awkward, pick));
            return;
        }
        object = value;
    }
}

#define FUZZ(vendor_name, envelope, rows)                                                      \
    for (size_t round = 0; round < 40 * ARRAY_SIZE(rows); round++) {                           \
        TRIAL(vendor_name);                                                                    \
        const struct row *row = &(rows)[round % ARRAY_SIZE(rows)];                             \
        AUTO_FREE char *text = xasprintf(envelope, row->verb, row->arguments);                 \
        json_auto_t *body = parse(text);                                                       \
        mutate(body, &seed);                                                                   \
        run_json(&trial, body);                                                                \
        const char *result = text_of(&trial.result);                                           \
        assert_true(text_after(result, "{'results':[{") || text_after(result, "bad_request")); \
    }

static void test_mutated_calls_get_a_block_or_a_refusal(void **state)
{
    uint64_t seed = 7;
    FUZZ("anthropic", TOOL, ANTHROPIC_ROWS)
    FUZZ("openai", OPENAI, OPENAI_ROWS)
    FUZZ("gemini", GEMINI, GEMINI_ROWS)
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_anthropic_verbs_in_both_envelopes),
        cmocka_unit_test(test_openai_actions),
        cmocka_unit_test(test_gemini_functions),
        cmocka_unit_test(test_large_screens_are_scaled_both_ways),
        cmocka_unit_test(test_anthropic_skips_the_rest_after_a_failure),
        cmocka_unit_test(test_openai_stops_at_a_bad_action_and_still_shows_the_screen),
        cmocka_unit_test(test_a_failure_skips_only_its_own_tools_calls),
        cmocka_unit_test(test_a_whole_message),
        cmocka_unit_test(test_a_bad_argument_stops_the_whole_action),
        cmocka_unit_test(test_safety_checks_wait_for_a_person),
        cmocka_unit_test(test_notices_reach_the_model),
        cmocka_unit_test(test_mutated_calls_get_a_block_or_a_refusal),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
