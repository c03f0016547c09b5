/* The multiplexer between scripted clients and a scripted Chromium: the orders of events and the
 * refusals that a real browser cannot be made to show. tests/e2e/test_cdp.py has the real ones. */
#include "common/json.h"
#include "common/limits.h"
#include "common/text.h"
#include "server/worker/cdp/cdp.h"
#include "tests/unit/unit.h"

#include <sys/socket.h>

#define TURNS 20

struct peer {
    struct stream *stream;
    json_t *heard;
    struct error closed;
};

struct rig {
    uv_loop_t loop;
    struct link *to_guest, *guest, *server, *to_server;
    struct cdp *cdp;
    struct peer chromium, clients[LIMIT_CDP_CLIENTS + 1];
    size_t client_count;
    int gone;
    bool recording_fails;
    json_t *recorded;
};

static void run(struct rig *rig)
{
    for (int i = 0; i < TURNS; i++)
        uv_run(&rig->loop, UV_RUN_NOWAIT);
}

static void on_message(void *owner, const uint8_t *data, size_t size)
{
    struct peer *peer = owner;
    json_t *message = json_loadb((const char *)data, size, 0, NULL);
    assert_non_null(message);
    json_array_append_new(peer->heard, message);
}

static void on_close(void *owner, json_t *result, const struct error *err)
{
    struct peer *peer = owner;
    peer->stream = NULL;
    if (err)
        peer->closed = *err;
}

static const struct stream_ops PEER_OPS = {
    .on_message = on_message, .message_limit = MIB, .on_close = on_close};

/* Sends JSON that is written with single quotes. */
PRINTF_LIKE(3, 4) static void say(struct rig *rig, struct peer *peer, const char *format, ...)
{
    char text[512];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof(text), format, arguments);
    va_end(arguments);
    for (char *quote; (quote = strchr(text, '\''));)
        *quote = '"';
    stream_send(peer->stream, text, strlen(text));
    run(rig);
}

static json_t *last(const struct peer *peer)
{
    return json_array_get(peer->heard, json_array_size(peer->heard) - 1);
}

static int last_id(const struct peer *peer)
{
    return (int)json_get_integer(last(peer), "id", 0);
}

static void assert_last(const struct peer *peer, const char *part)
{
    AUTO_FREE char *text = json_dumps(last(peer), JSON_COMPACT);
    assert_non_null(text);
    for (char *quote; (quote = strchr(text, '"'));)
        *quote = '\'';
    assert_contains(text, part);
}

static void on_guest_open(void *owner, struct stream *stream, json_t *head)
{
    struct rig *rig = owner;
    rig->chromium.stream = stream;
    stream_accept(stream, &PEER_OPS, &rig->chromium);
}

static void on_client_open(void *owner, struct stream *stream, json_t *head)
{
    struct rig *rig = owner;
    struct error err;
    if (!cdp_attach(rig->cdp, stream, stream, &err))
        stream_fail(stream, &err);
}

static void on_down(void *owner, const struct error *err)
{
    fail_msg("%s", err->message);
}

static bool on_command(void *owner, void *client, json_t *command, struct error *err)
{
    struct rig *rig = owner;
    json_array_append(rig->recorded, command);
    return !rig->recording_fails || error_set(err, ERROR_RECORDING_FAILED, "the disk is full");
}

static void on_client_gone(void *owner, void *client)
{
    ((struct rig *)owner)->gone++;
}

static void connect_guest(struct rig *rig)
{
    static const struct link_ops DEAF = {NULL, on_down}, guest = {on_guest_open, on_down};
    int ends[2];
    socketpair(AF_UNIX, SOCK_STREAM, 0, ends);
    rig->to_guest = link_new(&rig->loop, ends[0], LINK_DIALLER, &DEAF, rig);
    rig->guest = link_new(&rig->loop, ends[1], LINK_ANSWERER, &guest, rig);
    cdp_connect(rig->cdp, rig->to_guest);
    run(rig);
    say(rig, &rig->chromium, "{'id':%d,'result':{}}", last_id(&rig->chromium));
}

static int set_up(void **state)
{
    static const struct link_ops DEAF = {NULL, on_down}, worker = {on_client_open, on_down};
    static const struct cdp_ops OPS = {.on_command = on_command, .on_client_gone = on_client_gone};
    struct rig *rig = *state = NEW(struct rig);
    int ends[2];
    socketpair(AF_UNIX, SOCK_STREAM, 0, ends);
    uv_loop_init(&rig->loop);
    rig->server = link_new(&rig->loop, ends[0], LINK_DIALLER, &DEAF, rig);
    rig->to_server = link_new(&rig->loop, ends[1], LINK_ANSWERER, &worker, rig);
    rig->chromium.heard = json_array();
    rig->recorded = json_array();
    rig->cdp = cdp_new(&rig->loop, &OPS, rig);
    connect_guest(rig);
    return 0;
}

static int tear_down(void **state)
{
    struct rig *rig = *state;
    cdp_free(rig->cdp);
    link_free(rig->to_guest);
    link_free(rig->guest);
    link_free(rig->server);
    link_free(rig->to_server);
    uv_run(&rig->loop, UV_RUN_DEFAULT);
    json_decref(rig->chromium.heard);
    json_decref(rig->recorded);
    for (size_t i = 0; i < rig->client_count; i++)
        json_decref(rig->clients[i].heard);
    int status = uv_loop_close(&rig->loop);
    free(rig);
    return status;
}

static struct peer *dial(struct rig *rig)
{
    struct peer *client = &rig->clients[rig->client_count++];
    client->heard = json_array();
    client->stream = stream_open(rig->server, json_object(), &PEER_OPS, client);
    run(rig);
    return client;
}

static void attach(struct rig *rig, const char *parent, const char *session)
{
    say(rig, &rig->chromium,
        "{'method':'Target.attachedToTarget','sessionId':'%s',"
        "'params':{'sessionId':'%s','targetInfo':{'targetId':'T'}}}",
        parent, session);
}

static void grant(struct rig *rig, const char *session)
{
    int id = last_id(&rig->chromium);
    attach(rig, "", session);
    say(rig, &rig->chromium, "{'id':%d,'result':{'sessionId':'%s'}}", id, session);
}

static struct peer *join(struct rig *rig, const char *session)
{
    struct peer *client = dial(rig);
    grant(rig, session);
    return client;
}

static void clients_with_the_same_ids_get_their_own_replies(void **state)
{
    struct rig *rig = *state;
    struct peer *a = join(rig, "A"), *b = join(rig, "B");
    say(rig, a, "{'id':1,'method':'Browser.getVersion'}");
    assert_last(&rig->chromium, "'sessionId':'A'");
    int first = last_id(&rig->chromium);
    say(rig, b, "{'id':1,'method':'Browser.getVersion'}");

    say(rig, &rig->chromium, "{'id':%d,'result':{'for':'b'},'sessionId':'B'}",
        last_id(&rig->chromium));
    say(rig, &rig->chromium, "{'id':%d,'result':{'for':'a'},'sessionId':'A'}", first);
    assert_last(a, "{'id':1,'result':{'for':'a'}}");
    assert_last(b, "{'id':1,'result':{'for':'b'}}");
}

static void a_session_is_its_owners_until_an_ancestor_ends(void **state)
{
    struct rig *rig = *state;
    struct peer *a = join(rig, "A"), *b = join(rig, "B");
    attach(rig, "A", "PAGE");
    attach(rig, "PAGE", "FRAME");
    say(rig, &rig->chromium, "{'method':'Page.x','params':{},'sessionId':'FRAME'}");
    assert_last(a, "{'method':'Page.x','params':{},'sessionId':'FRAME'}");
    assert_int_equal(json_array_size(b->heard), 0);

    say(rig, b, "{'id':1,'method':'Page.enable','sessionId':'FRAME'}");
    assert_last(b, "-32001");
    say(rig, &rig->chromium,
        "{'method':'Target.detachedFromTarget','params':{'sessionId':'PAGE'},'sessionId':'A'}");
    say(rig, a, "{'id':1,'method':'Page.enable','sessionId':'FRAME'}");
    assert_last(a, "-32001");
    assert_last(&rig->chromium, "attachToBrowserTarget");
}

static void a_change_that_cannot_be_recorded_is_not_forwarded(void **state)
{
    struct rig *rig = *state;
    struct peer *client = join(rig, "A");
    rig->recording_fails = true;
    say(rig, client, "{'id':1,'method':'DOM.getDocument'}");
    say(rig, client, "{'id':2,'method':'Input.insertText','params':{'text':'hi'}}");
    assert_last(client, "the disk is full','data':'recording_failed'");
    assert_last(&rig->chromium, "DOM.getDocument");
    assert_int_equal(json_array_size(rig->recorded), 1);
}

static void early_commands_wait_for_the_session(void **state)
{
    struct rig *rig = *state;
    struct peer *client = dial(rig);
    say(rig, client, "{'id':1,'method':'Target.getTargets'}");
    say(rig, client, "{'id':2,'method':'Browser.getVersion'}");
    grant(rig, "A");
    assert_last(&rig->chromium, "'Browser.getVersion','params':{},'sessionId':'A'");
}

static void sessions_that_nobody_holds_are_detached(void **state)
{
    struct rig *rig = *state;
    stream_close(dial(rig)->stream, NULL);
    run(rig);
    grant(rig, "LATE");
    assert_last(&rig->chromium, "'Target.detachFromTarget','params':{'sessionId':'LATE'}");
    assert_int_equal(rig->gone, 1);

    attach(rig, "CLONED", "PAGE");
    assert_last(&rig->chromium, "'Target.detachFromTarget','params':{'sessionId':'CLONED'}");
}

static void one_client_too_many_is_refused_and_all_can_be_detached(void **state)
{
    struct rig *rig = *state;
    for (int i = 0; i < LIMIT_CDP_CLIENTS; i++)
        join(rig, (char[]){(char)('A' + i), 0});
    assert_int_equal(dial(rig)->closed.code, ERROR_RATE_LIMITED);

    cdp_detach_all(rig->cdp, ERROR(ERROR_HUMAN_IN_CONTROL, "taken over"));
    run(rig);
    assert_int_equal(rig->gone, LIMIT_CDP_CLIENTS);
    for (int i = 0; i < LIMIT_CDP_CLIENTS; i++)
        assert_int_equal(rig->clients[i].closed.code, ERROR_HUMAN_IN_CONTROL);
    assert_last(&rig->chromium, "Target.detachFromTarget");
}

static void a_client_that_does_not_read_holds_nobody_up(void **state)
{
    struct rig *rig = *state;
    struct peer *deaf = join(rig, "A"), *other = join(rig, "B");
    stream_pause(deaf->stream);

    AUTO_BUFFER struct buffer event = {0};
    buffer_printf(&event, "{\"method\":\"A.b\",\"params\":{\"a\":\"%*s\"},\"sessionId\":\"A\"}",
                  (int)MIB / 2, "");
    for (int i = 0; i < 8; i++) {
        stream_send(rig->chromium.stream, event.data, event.length);
        run(rig);
    }
    say(rig, &rig->chromium, "{'method':'Page.x','params':{},'sessionId':'B'}");
    assert_last(other, "Page.x");
    assert_int_equal(json_array_size(deaf->heard), 0);

    stream_resume(deaf->stream);
    for (int i = 0; i < 8; i++)
        run(rig);
    assert_int_equal(json_array_size(deaf->heard), 8);
}

static void on_done(void *owner, json_t *result, const struct error *err)
{
    assert_null(result);
    *(struct error *)owner = *err;
}

static void calls_fail_with_the_browser_unless_cancelled(void **state)
{
    struct rig *rig = *state;
    struct error version = {0}, page = {0}, cancelled = {0};
    cdp_version(rig->cdp, on_done, &version);
    struct cdp_call *call = cdp_version(rig->cdp, on_done, &cancelled);
    cdp_page(rig->cdp, on_done, &page);
    run(rig);
    say(rig, &rig->chromium, "{'id':%d,'result':{}}", last_id(&rig->chromium));
    cdp_cancel(call);

    stream_fail(rig->chromium.stream, ERROR(ERROR_GUEST_FAILED, "Chromium exited"));
    run(rig);
    assert_contains(version.message, "Chromium exited");
    assert_contains(page.message, "Chromium exited");
    assert_string_equal(cancelled.message, "");
}

static void another_guest_can_take_the_place_of_the_first(void **state)
{
    struct rig *rig = *state;
    struct peer *old = join(rig, "A");
    struct error asked = {0};
    cdp_version(rig->cdp, on_done, &asked);
    run(rig);

    cdp_disconnect(rig->cdp, ERROR(ERROR_WRONG_STATE, "the session was reset"));
    link_free(rig->to_guest);
    link_free(rig->guest);
    run(rig);
    assert_string_equal(old->closed.message, "the session was reset");
    assert_string_equal(asked.message, "the session was reset");

    /* A clone of the same Chromium may hand out the same session ids. */
    connect_guest(rig);
    struct peer *fresh = join(rig, "A");
    say(rig, &rig->chromium, "{'method':'Page.x','params':{},'sessionId':'A'}");
    assert_last(fresh, "Page.x");
}

int main(void)
{
#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)
    const struct CMUnitTest tests[] = {
        TEST(clients_with_the_same_ids_get_their_own_replies),
        TEST(a_session_is_its_owners_until_an_ancestor_ends),
        TEST(a_change_that_cannot_be_recorded_is_not_forwarded),
        TEST(early_commands_wait_for_the_session),
        TEST(sessions_that_nobody_holds_are_detached),
        TEST(one_client_too_many_is_refused_and_all_can_be_detached),
        TEST(a_client_that_does_not_read_holds_nobody_up),
        TEST(calls_fail_with_the_browser_unless_cancelled),
        TEST(another_guest_can_take_the_place_of_the_first),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
