/* The way of an extension's CDP socket: the address that it is given, and the guest's WebSocket. */
#include "common/text.h"
#include "guest-desktop/agent/websocket.h"
#include "server/worker/cdp/address.h"
#include "tests/unit/unit.h"

static void test_only_our_addresses_are_replaced(void **state)
{
    static const char *const CASES[][2] = {
        {"\\\"ws://h:1/v1/sessions/s/cdp?token=dbx_a\\\"", "\\\"X\\\""},
        {"'wss://h/prefix/v1/connect?policy=p&token=t' `ws://h/v1/connect`", "'X' `X`"},
        {"wss://h/browserbase/connect?apiKey=dbx_a&b=c d", "X d"},
        {"\"ws://h/v1/sessions/s/cdp\"", "\"X\""},
        {"ws://127.0.0.1:4000/devtools/browser/key", "X"},
        {"wss://chat.test/socket?token=a", NULL},
        {"ws://h/v1/connections", NULL},
        {"ws://h:9222/devtools/browser/key", NULL},
        {"https://h/v1/connect news ws:", NULL},
    };
    for (size_t i = 0; i < ARRAY_SIZE(CASES); i++) {
        AUTO_BUFFER struct buffer out = {0};
        struct cdp_span text = {CASES[i][0], strlen(CASES[i][0])};
        assert_int_equal(cdp_address_replace(text, "X", &out), CASES[i][1] != NULL);
        assert_string_equal(buffer_text(&out), CASES[i][1] ?: "");
    }
}

/* The key and its proof are the example of RFC 6455. */
static void test_the_handshake(void **state)
{
    CLEANUP(websocket_request_clear) struct websocket_request request;
    assert_false(
        websocket_request_read(&request, "GET /k HTTP/1.1\r\nSec-WebSocket-Key: a\r\n\r\n"));
    websocket_request_clear(&request);
    assert_true(websocket_request_read(&request,
                                       "GET /k HTTP/1.1\r\nX-Origin: a\r\norigin: b\r\n"
                                       "Sec-WebSocket-Key: dGhlIHNhbXBsZSBub25jZQ==\r\n\r\n"));
    assert_string_equal(request.path, "/k");
    assert_string_equal(request.origin, "b");
    AUTO_BUFFER struct buffer answer = {0};
    websocket_write_acceptance(&answer, &request);
    assert_non_null(strstr(buffer_text(&answer), ": s3pPLMBiTxaQ9kYGzzhZRbK+xOo=\r\n"));
}

/* Frames of each form of length are masked as a browser would, and come in pieces of any size. */
static void test_frames_survive_any_split(void **state)
{
    static const size_t SIZES[] = {0, 1, 125, 126, 65535, 65536};
    uint64_t random = 1;
    AUTO_BUFFER struct buffer wire = {0}, sent = {0}, input = {0}, payload = {0}, received = {0};
    for (size_t i = 0; i < ARRAY_SIZE(SIZES); i++) {
        AUTO_BUFFER struct buffer text = {0}, frame = {0};
        while (text.length < SIZES[i])
            buffer_put_u8(&text, (uint8_t)random_next(&random));
        buffer_append(&sent, text.data, text.length);
        websocket_write_frame(&frame, WEBSOCKET_TEXT, true, text.data, text.length);
        frame.data[1] |= 0x80;
        buffer_append(&wire, frame.data, frame.length - text.length);
        const uint8_t mask[] = {1, 20, 130, (uint8_t)i};
        buffer_append(&wire, mask, sizeof(mask));
        for (size_t j = 0; j < text.length; j++)
            buffer_put_u8(&wire, text.data[j] ^ mask[j % sizeof(mask)]);
    }
    struct websocket_frame frame = {0};
    size_t messages = 0;
    while (wire.length > 0) {
        size_t size = 1 + random_below(&random, MIN(wire.length, 7));
        buffer_append(&input, wire.data, size);
        buffer_consume(&wire, size);
        while (websocket_read(&frame, &input, &payload)) {
            buffer_append(&received, payload.data, payload.length);
            messages += frame.final && frame.remaining == 0;
        }
    }
    assert_int_equal(messages, ARRAY_SIZE(SIZES));
    assert_int_equal(received.length, sent.length);
    assert_memory_equal(received.data, sent.data, sent.length);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_only_our_addresses_are_replaced),
        cmocka_unit_test(test_the_handshake),
        cmocka_unit_test(test_frames_survive_any_split),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
