/* The pure parts of server/worker/cdp: the envelope, the table of methods, and the page outline. */
#include "common/json.h"
#include "common/text.h"
#include "server/worker/cdp/outline.h"
#include "server/worker/cdp/rules.h"
#include "tests/unit/unit.h"

static bool parse(struct cdp_message *message, const char *text, struct error *err)
{
    return cdp_message_parse(message, text, strlen(text), err);
}

static const char *rewrite(struct buffer *out, const struct cdp_message *message)
{
    AUTO_BUFFER struct buffer tail = {0};
    cdp_message_frame(message, out, &tail);
    buffer_append(out, message->body.text, message->body.length);
    buffer_append(out, tail.data, tail.length);
    return buffer_text(out);
}

static void the_body_is_kept_byte_for_byte(void **state)
{
    struct cdp_message message;
    struct error err;
    AUTO_BUFFER struct buffer out = {0};
    assert_true(parse(&message,
                      "\xef\xbb\xbf{ \"params\" : {\"a\": \"\\ud83d\\u0000}\", \"id\": 1e400},\r\n"
                      "\"extra\": [{\"method\": \"B.b\"}], \"sessionId\": \"S\", \"id\": -9999,"
                      "\"method\": \"A.a\" }\r\n",
                      &err));
    assert_string_equal(rewrite(&out, &message),
                        "{\"id\":-9999,\"method\":\"A.a\",\"params\":"
                        "{\"a\": \"\\ud83d\\u0000}\", \"id\": 1e400},\"sessionId\":\"S\"}");
}

static void faults_are_named(void **state)
{
    static const char *const CASES[][2] = {
        {"", "JSON object"},
        {"[]", "JSON object"},
        {"{\"id\":1.5}", "\"id\""},
        {"{\"id\":\"1\"}", "\"id\""},
        {"{\"id\":2147483648}", "\"id\""},
        {"{\"method\":\"Browser.\\u0063lose\"}", "\"method\""},
        {"{\"sessionId\":7}", "\"sessionId\""},
        {"{\"params\":[]}", "\"params\""},
        {"{\"id\":1}{}", "byte 8"},
        {"{\"id\":1,}", "malformed"},
        {"{\"params\":{\"a\":\"\xff\"}}", "malformed"},
        /* Chromium reads comments, and would find a second method here. */
        {"{\"params\":{/*\"*/},\"method\":\"Browser.close\",\"a\":{/*\"*/}}", "malformed"},
    };
    for (size_t i = 0; i < ARRAY_SIZE(CASES); i++) {
        struct cdp_message message;
        struct error err;
        assert_false(parse(&message, CASES[i][0], &err));
        assert_contains(err.message, CASES[i][1]);
    }
}

static void nuls_and_deep_nesting_are_refused(void **state)
{
    static const char TWO_ON_THE_PIPE[] = "{\"params\":{\"a\":\"\0{}\"}}";
    struct cdp_message message;
    struct error err;
    assert_false(cdp_message_parse(&message, TWO_ON_THE_PIPE, sizeof(TWO_ON_THE_PIPE) - 1, &err));

    AUTO_BUFFER struct buffer deep = {0};
    buffer_append_text(&deep, "{\"a\":");
    for (int i = 0; i < 100000; i++)
        buffer_put_u8(&deep, '[');
    assert_false(cdp_message_parse(&message, deep.data, deep.length, &err));
}

static void mutations_agree_with_jansson(void **state)
{
    static const char ORIGINAL[] =
        "{\"id\":12,\"method\":\"A.b\",\"params\":{\"s\":\"a\\\"\\\\\\n\\u00e9\xc3\xa9\",\"n\":[-0."
        "5e+"
        "3,0,true,false,null,{},[]],\"o\":{\"id\":3}},\"sessionId\":\"AB\"}";
    static const char ALPHABET[] = "{}[]\",:\\/* 0-.eu\n\xc3";
    uint64_t seed = 1;
    int accepted = 0;
    for (int round = 0; round < 10000; round++) {
        size_t length = random_below(&seed, 8) ? strlen(ORIGINAL) : random_below(&seed, 100) + 1;
        AUTO_FREE char *text = memcpy(xmalloc(length), ORIGINAL, length);
        for (size_t i = random_below(&seed, 3); i > 0; i--)
            text[random_below(&seed, length)] = ALPHABET[random_below(&seed, strlen(ALPHABET))];

        struct cdp_message message;
        struct error err;
        json_error_t failure;
        json_auto_t *whole = json_loadb(text, length, 0, &failure);
        if (!cdp_message_parse(&message, text, length, &err)) {
            assert_true(!whole || !strstr(err.message, "malformed"));
            continue;
        }
        if (!whole) {
            assert_true(json_error_code(&failure) == json_error_numeric_overflow ||
                        json_error_code(&failure) == json_error_null_character);
            continue;
        }
        accepted++;
        assert_string_equal(message.method, json_get_string(whole, "method", ""));
        assert_string_equal(message.session, json_get_string(whole, "sessionId", ""));
        assert_int_equal(message.id, json_get_integer(whole, "id", 0));
        json_auto_t *body = message.body_name ? cdp_message_body(&message, &err) : NULL;
        assert_true(!body || json_equal(body, json_object_get(whole, "params")));
    }
    assert_true(accepted > 1000);
}

static void broken_text_from_pages_is_mended(void **state)
{
    struct cdp_message message;
    struct error err;
    assert_true(parse(&message,
                      "{\"result\":{\"t\":\"\\ud83d\\ude00|\\ud83d|\\ude00|\\u0000|\\\\ud83d\"}}",
                      &err));
    json_auto_t *body = cdp_message_body(&message, &err);
    assert_string_equal(json_get_string(body, "t", ""), "😀|�|�|�|\\ud83d");
}

static void the_table_decides(void **state)
{
    static const struct {
        const char *method, *params;
        enum cdp_action action;
    } CASES[] = {
        {"Browser.close", "{}", CDP_DISCONNECT},
        {"Browser.crash", "{}", CDP_REFUSE},
        {"Browser.somethingNew", "{}", CDP_REFUSE},
        {"Page.setDownloadBehavior", "{}", CDP_SET_DOWNLOADS},
        {"Target.sendMessageToTarget", "{}", CDP_REFUSE},
        {"Target.exposeDevToolsProtocol", "{}", CDP_REFUSE},
        {"Extensions.loadUnpacked", "{}", CDP_EXTENSIONS},
        {"Extensions.uninstall", "{}", CDP_REFUSE},
        {"Deskbox.finishDownload", "{}", CDP_FINISH_DOWNLOAD},
        {"PageX.enable", "{}", CDP_REFUSE},
        {"Page.enable", "{}", CDP_READ},
        {"DOMSnapshot.captureSnapshot", "{}", CDP_READ},
        {"Runtime.evaluate", "{}", CDP_CHANGE},
        {"Storage.getCookies", "{}", CDP_CHANGE},
        {"Target.attachToTarget", "{}", CDP_REFUSE},
        {"Target.attachToTarget", "{\"autoAttach\":false}", CDP_REFUSE},
        {"Target.attachToTarget", "{\"flatten\":true}", CDP_READ},
        {"Target.setAutoAttach", "{\"autoAttach\":false}", CDP_READ},
        {"Target.createBrowserContext", "{}", CDP_CREATE_CONTEXT},
        {"Target.createBrowserContext", "{\"proxyServer\":\"a.test\"}", CDP_REFUSE},
        {"Target.createTarget", "{\"url\":\"chrome://quit\"}", CDP_REFUSE},
        {"Page.navigate", "{\"url\":\"HTTP://a.test\"}", CDP_CHANGE},
        {"Page.navigate", "{\"url\":\"about:quit\"}", CDP_REFUSE},
        {"Page.navigate", "{\"url\":\" file:///etc/hosts\"}", CDP_REFUSE},
        {"Page.navigate", "{\"url\":\"data:,\",\"\\u0075rl\":\"file:///\"}", CDP_REFUSE},
        {"Page.navigate", "{\"url\":\"file:///home/user/a%20b.html#c\"}", CDP_CHANGE},
        {"Page.navigate", "{\"url\":\"file:///home/user/%2e%2E/browser\"}", CDP_REFUSE},
        {"Page.navigate", "{\"url\":\"file:///home/user/.\\t./browser\"}", CDP_REFUSE},
        {"Page.navigate", "{\"url\":\"file:///tmp/a\\\\..\\\\..\\\\proc\"}", CDP_REFUSE},
        {"Page.navigate", "{\"url\":\"file:///proc//../tmp/a\"}", CDP_REFUSE},
        {"Network.loadNetworkResource", "{\"url\":\"file:///tmp/a\"}", CDP_REFUSE},
        {"DOM.setFileInputFiles", "{\"files\":[\"/home/user/Uploads/a\"]}", CDP_CHANGE},
        {"DOM.setFileInputFiles", "{\"files\":[\"/home/user/Uploads/../a\"]}", CDP_REFUSE},
        {"Input.dispatchDragEvent", "{\"data\":{\"files\":[\"/var/spool/deskbox/a\"]}}",
         CDP_REFUSE},
    };
    for (size_t i = 0; i < ARRAY_SIZE(CASES); i++) {
        AUTO_FREE char *text =
            xasprintf("{\"method\":\"%s\",\"params\":%s}", CASES[i].method, CASES[i].params);
        struct cdp_message message;
        struct error err;
        assert_true(parse(&message, text, &err));
        if (cdp_rules_decide(&message, &err) != CASES[i].action)
            fail_msg("%s", text);
    }
}

static void typed_urls_are_completed_or_refused(void **state)
{
    static const char *const CASES[][2] = {
        {"a.test", "https://a.test"},
        {" a.test:8443/x?y=http://b\r\n", "https://a.test:8443/x?y=http://b"},
        {"[2001:db8::1]:81", "https://[2001:db8::1]:81"},
        {"a.test:80/x", "http://a.test:80/x"},
        {"LocalHost:8000", "http://LocalHost:8000"},
        {"app.localhost/x", "http://app.localhost/x"},
        {"127.0.0.1:8000?a", "http://127.0.0.1:8000?a"},
        {"[::1]:8000", "http://[::1]:8000"},
        {"127.a.test", "https://127.a.test"},
        {"localhost.a.test", "https://localhost.a.test"},
        {"/home/user/a #1?%.html", "file:///home/user/a%20%231%3F%25.html"},
        {"~/Downloads/../\xc3\xbc/", "file:///home/user/%C3%BC/"},
        {"FILE://localhost/tmp//./%61%zz%?q#f", "file:///tmp/a%25zz%25?q#f"},
        {"file:/home/user", "file:///home/user"},
        {"file:///home/user/..\\browser", "file:///home/user/..%5Cbrowser"},
        {"file:///home/user/%2e%2e%2fbrowser", NULL},
        {"file:///home/user/a%00", NULL},
        {"file:///home/username", NULL},
        {"file://a.test/tmp/a", NULL},
        {"file://tmp/a", NULL},
        {"/tmp/../../proc/self/environ", NULL},
        {"HTTP://A.test", "HTTP://A.test"},
        {"about:blank", "about:blank"},
        {"data:text/html,a b", "data:text/html,a b"},
        {"about:version", NULL},
        {"File:///etc/hosts", NULL},
        {"javascript:1+1", NULL},
        {"view-source:http://a.test", NULL},
        {"/etc/hosts", NULL},
        {"two words", NULL},
        {" ", NULL},
    };
    for (size_t i = 0; i < ARRAY_SIZE(CASES); i++) {
        struct error err;
        bool guessed;
        AUTO_FREE char *url = cdp_rules_complete_url(CASES[i][0], &guessed, &err);
        assert_int_equal(guessed, url && text_after(url, "https:"));
        assert_string_equal(url ? url : "refused", CASES[i][1] ? CASES[i][1] : "refused");
    }
}

static void add_report(struct outline *outline, const char *text)
{
    json_auto_t *string = json_string(text), *report = outline_parse_report(string);
    assert_non_null(report);
    outline_add(outline, report);
}

static void assert_items(const struct outline *outline, const char *expected)
{
    AUTO_BUFFER struct buffer text = {0};
    json_write(&text, outline->items);
    assert_string_equal(buffer_text(&text), expected);
}

static void the_outline_keeps_only_what_is_known_and_in_bounds(void **state)
{
    json_auto_t *items = json_array();
    struct outline outline = {.items = items, .max_items = 2};
    add_report(&outline, "{\"items\":[7,{\"rect\":[-5,0,9,9]},{\"rect\":[0,0,0,9]},"
                         "{\"role\":\"tab\",\"name\":[],\"value\":1,\"rect\":[1.6,2,1e99,4],"
                         "\"selected\":true,\"disabled\":\"yes\",\"pressed\":false,\"x\":true}]}");
    assert_items(&outline,
                 "[{\"role\":\"tab\",\"name\":\"\",\"rect\":[2,2,32767,4],\"selected\":true}]");
    assert_false(outline.truncated);

    add_report(&outline, "{\"items\":[{\"rect\":[0,0,1,1]},{\"rect\":[0,0,1,1]}]}");
    assert_int_equal(json_array_size(items), 2);
    assert_true(outline.truncated);
}

static void a_window_shrinks_or_removes_the_items_under_it(void **state)
{
    json_auto_t *items = json_array();
    struct outline outline = {.items = items, .max_items = 3};
    add_report(&outline, "{\"items\":[{\"rect\":[110,110,20,20]},{\"rect\":[90,110,140,20]},"
                         "{\"rect\":[0,110,120,20]}]}");
    outline_cover(&outline, (struct rect){100, 100, 100, 100});
    assert_items(&outline, "[{\"role\":\"\",\"name\":\"\",\"rect\":[200,110,30,20]},"
                           "{\"role\":\"\",\"name\":\"\",\"rect\":[0,110,120,20]}]");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_body_is_kept_byte_for_byte),
        cmocka_unit_test(faults_are_named),
        cmocka_unit_test(nuls_and_deep_nesting_are_refused),
        cmocka_unit_test(mutations_agree_with_jansson),
        cmocka_unit_test(broken_text_from_pages_is_mended),
        cmocka_unit_test(the_table_decides),
        cmocka_unit_test(typed_urls_are_completed_or_refused),
        cmocka_unit_test(the_outline_keeps_only_what_is_known_and_in_bounds),
        cmocka_unit_test(a_window_shrinks_or_removes_the_items_under_it),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
