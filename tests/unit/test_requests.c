/* Which requests an action waits for. The times are made up, so nothing here waits. */
#include "common/json.h"
#include "common/text.h"
#include "server/worker/cdp/requests.h"
#include "tests/unit/unit.h"

struct scene {
    struct requests *requests;
    struct requests_source source;
};

static int scene_new(void **state)
{
    struct scene *scene = *state = NEW(struct scene);
    *scene = (struct scene){requests_new(), {"S", "TOP", 100000}};
    return 0;
}

static int scene_free(void **state)
{
    struct scene *scene = *state;
    requests_free(scene->requests);
    free(scene);
    return 0;
}

/* Steals `params`. */
static enum requests_change hear(struct scene *scene, const char *method, json_t *params)
{
    json_auto_t *owned = params;
    assert_true(requests_wants(method));
    return requests_on_event(scene->requests, scene->source, method, owned);
}

static enum requests_change tell(struct scene *scene, const char *method, const char *id)
{
    return hear(scene, method, json_pack("{ss}", "requestId", id));
}

static void send_as(struct scene *scene, const char *type, const char *id, const char *url,
                    const char *body)
{
    hear(scene, "Network.requestWillBeSent",
         json_pack("{ss ss ss ss s{ss ss}}", "requestId", id, "type", type, "frameId", "TOP",
                   "loaderId", "L", "request", "url", url, "postData", body));
}

static void fetch(struct scene *scene, const char *id, const char *url)
{
    send_as(scene, "Fetch", id, url, "");
}

static enum requests_change finish(struct scene *scene, const char *id)
{
    return tell(scene, "Network.loadingFinished", id);
}

static void post(struct scene *scene, const char *id, const char *url)
{
    hear(scene, "Network.requestWillBeSent",
         json_pack("{ss ss ss s{ss ss}}", "requestId", id, "type", "XHR", "documentURL",
                   "https://a.test/page", "request", "url", url, "method", "POST"));
}

static void act(struct scene *scene)
{
    requests_watch(scene->requests, true, scene->source.now_ms);
}

/* `expected` has each one's URL, or else its type, and a space. */
static void assert_awaited(struct scene *scene, const char *expected)
{
    json_auto_t *list = json_array();
    requests_list(scene->requests, scene->source.now_ms, list, REQUESTS_MAX);
    AUTO_BUFFER struct buffer text = {0};
    size_t index;
    json_t *item;
    json_array_foreach(list, index, item)
        buffer_printf(&text, "%s ",
                      json_get_string(item, "url", json_get_string(item, "type", "")));
    assert_string_equal(buffer_text(&text), expected);
}

static void only_what_begins_after_the_action_counts(void **state)
{
    struct scene *scene = *state;
    fetch(scene, "1", "http://a/before");
    act(scene);
    fetch(scene, "2", "http://a/after?typed=text");
    fetch(scene, "3", "data:,inline");
    send_as(scene, "Ping", "4", "http://a/beacon", "");
    assert_awaited(scene, "http://a/after ");
    assert_int_equal(finish(scene, "1"), REQUESTS_SAME);
    assert_int_equal(finish(scene, "2"), REQUESTS_ENDED);
    assert_awaited(scene, "");
}

static void a_long_poll_that_is_renewed_does_not_count(void **state)
{
    struct scene *scene = *state;
    fetch(scene, "1", "http://a/events?token=abc");
    act(scene);
    finish(scene, "1");
    fetch(scene, "2", "http://a/events?token=xyz");
    assert_awaited(scene, "");
    fetch(scene, "3", "http://a/events?send");
    assert_awaited(scene, "http://a/events ");
}

static void a_poll_is_told_from_a_query_to_the_same_address(void **state)
{
    struct scene *scene = *state;
    for (int i = 0; i < 3; i++, scene->source.now_ms += 500) {
        send_as(scene, "XHR", "1", "http://a/graphql", "{unread(since: 17)}");
        finish(scene, "1");
    }
    act(scene);
    scene->source.now_ms += 200;
    send_as(scene, "XHR", "2", "http://a/graphql", "{unread(since: 18)}");
    assert_awaited(scene, "");
    send_as(scene, "XHR", "3", "http://a/graphql", "{search}");
    assert_awaited(scene, "http://a/graphql ");
    finish(scene, "3");

    /* A button that refreshes the same thing gets its own request waited for. */
    scene->source.now_ms += 200;
    act(scene);
    send_as(scene, "XHR", "4", "http://a/graphql", "{unread(since: 19)}");
    assert_awaited(scene, "http://a/graphql ");
}

static void a_slow_save_counts_again_the_next_time(void **state)
{
    struct scene *scene = *state;
    act(scene);
    fetch(scene, "1", "http://a/save");
    requests_unwatch(scene->requests, true);
    requests_watch(scene->requests, false, scene->source.now_ms);
    assert_awaited(scene, "http://a/save ");
    act(scene);
    assert_awaited(scene, "");

    scene->source.now_ms += 20000;
    finish(scene, "1");
    scene->source.now_ms += 1000;
    fetch(scene, "2", "http://a/save");
    assert_awaited(scene, "http://a/save ");
}

static void a_page_on_its_way_counts_whoever_began_it(void **state)
{
    struct scene *scene = *state;
    requests_set_loading(scene->requests, scene->source, true);
    fetch(scene, "1", "http://a/old");
    act(scene);
    assert_awaited(scene, "load ");
    fetch(scene, "2", "http://a/left-behind");
    hear(scene, "Page.frameNavigated",
         json_pack("{s{ss ss}}", "frame", "id", "TOP", "loaderId", "NEW"));
    assert_awaited(scene, "load ");
    assert_int_equal(requests_set_loading(scene->requests, scene->source, false), REQUESTS_LOADED);
}

static void a_message_waits_for_its_reply_unless_the_last_got_none(void **state)
{
    struct scene *scene = *state;
    hear(scene, "Network.webSocketCreated",
         json_pack("{ss ss}", "requestId", "1", "url", "ws://a/"));
    act(scene);
    assert_awaited(scene, "");
    tell(scene, "Network.webSocketFrameSent", "1");
    assert_awaited(scene, "ws://a/ ");
    assert_int_equal(tell(scene, "Network.webSocketFrameReceived", "1"), REQUESTS_ENDED);

    scene->source.now_ms += 60000;
    tell(scene, "Network.webSocketFrameSent", "1");
    scene->source.now_ms += 60000;
    assert_awaited(scene, "");
    tell(scene, "Network.webSocketFrameSent", "1");
    assert_awaited(scene, "");
}

static void only_what_is_sent_to_the_pages_origin_is_a_submission(void **state)
{
    struct scene *scene = *state;
    act(scene);
    post(scene, "1", "https://a.test/save");
    post(scene, "2", "https://a.test.example/collect");
    post(scene, "3", "https://a.tes/collect");
    assert_int_equal(finish(scene, "1"), REQUESTS_SUBMITTED);
    assert_int_equal(finish(scene, "2"), REQUESTS_ENDED);
    assert_int_equal(finish(scene, "3"), REQUESTS_ENDED);
}

static void the_list_is_bounded_and_goes_with_its_session(void **state)
{
    struct scene *scene = *state;
    act(scene);
    for (int i = 0; i < 2 * REQUESTS_MAX; i++) {
        AUTO_FREE char *id = xasprintf("%d", i);
        fetch(scene, id, "http://a/");
    }
    json_auto_t *list = json_array();
    requests_list(scene->requests, scene->source.now_ms, list, SIZE_MAX);
    assert_int_equal(json_array_size(list), REQUESTS_MAX);
    assert_int_equal(requests_drop_session(scene->requests, "S"), REQUESTS_ENDED);
    assert_awaited(scene, "");
}

int main(void)
{
#define TEST(name) cmocka_unit_test_setup_teardown(name, scene_new, scene_free)
    const struct CMUnitTest tests[] = {
        TEST(only_what_begins_after_the_action_counts),
        TEST(a_long_poll_that_is_renewed_does_not_count),
        TEST(a_poll_is_told_from_a_query_to_the_same_address),
        TEST(a_slow_save_counts_again_the_next_time),
        TEST(a_page_on_its_way_counts_whoever_began_it),
        TEST(a_message_waits_for_its_reply_unless_the_last_got_none),
        TEST(only_what_is_sent_to_the_pages_origin_is_a_submission),
        TEST(the_list_is_bounded_and_goes_with_its_session),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
