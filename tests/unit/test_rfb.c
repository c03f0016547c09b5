/* What a VNC viewer may send, and what is forwarded of it. */
#include "common/limits.h"
#include "server/worker/screen/rfb_clipboard.h"
#include "tests/unit/unit.h"

#define BYTES(literal) literal, sizeof(literal) - 1
#define HANDSHAKE "RFB 003.008\n\1\0"

/* One of every message. The encodings are CopyRect, Tight, xvp and the extended clipboard. */
static const char CONVERSATION[] =
    HANDSHAKE "\0xxx\x20\x18\0\1\0\xff\0\xff\0\xff\0\x08\x10xxx"
              "\2x\0\4\0\0\0\1\0\0\0\7\xff\xff\xfe\xcb\xc0\xa1\xe5\xce"
              "\4\1xx\1\0\x20\xac"
              "\5\1\0\x10\0\x20"
              "\6xxx\0\0\0\4\xe9\r\nz"
              "\xfbx\0\x40\0\x40\1xscreen..screen.."
              "\x08\2xx\x09\1xx\xfax\1\2"
              "\3\1\0\0\0\0\xff\xff\xff\xff";
static const char FORWARDED[] = "003.008\n\1\1"
                                "\0\0\0\0\x20\x18\0\1\0\xff\0\xff\0\xff\0\x08\x10\0\0\0"
                                "\2\0\0\1\0\0\0\7"
                                "\3\1\0\0\0\0\x0f\0\x08\x70";

struct outcome {
    struct buffer forward, events;
    struct error err;
};

static void outcome_free(struct outcome *outcome)
{
    buffer_free(&outcome->forward);
    buffer_free(&outcome->events);
}

static bool note_event(struct outcome *outcome, const struct rfb_event *event)
{
    json_auto_t *text = NULL;
    AUTO_BUFFER struct buffer reply = {0};
    if (event->type == RFB_EVENT_KEY)
        buffer_printf(&outcome->events, "key %x %d;", event->keysym, event->down);
    if (event->type == RFB_EVENT_POINTER)
        buffer_printf(&outcome->events, "pointer %d %d %u;", event->x, event->y, event->buttons);
    if (event->type != RFB_EVENT_CLIPBOARD)
        return true;
    if (!rfb_clipboard_read(event, &text, &reply, &outcome->err))
        return false;
    buffer_printf(&outcome->events, "clipboard %s;", text ? json_string_value(text) : "-");
    return true;
}

/* Gives the reader `step` more bytes each time that it needs more. */
static struct outcome feed(const void *bytes, size_t size, size_t step)
{
    struct outcome outcome = {0};
    struct rfb_reader rfb = {0};
    size_t done = 0;
    for (size_t have = 0;;) {
        struct rfb_event event;
        struct reader input = reader_of((const uint8_t *)bytes + done, have - done);
        enum parse_status status = rfb_read(&rfb, &input, &event, &outcome.forward, &outcome.err);
        done = have - input.remaining;
        if (status == PARSE_ERROR || (status == PARSE_DONE && !note_event(&outcome, &event)) ||
            (status == PARSE_NEED_MORE && have == size))
            return outcome;
        if (status == PARSE_NEED_MORE)
            have = MIN(have + step, size);
    }
}

static void input_becomes_events_and_is_never_forwarded(void **state)
{
    for (size_t step = 1; step < sizeof(CONVERSATION); step++) {
        CLEANUP(outcome_free) struct outcome outcome = feed(BYTES(CONVERSATION), step);
        assert_string_equal(outcome.err.message, "");
        assert_string_equal(buffer_text(&outcome.events),
                            "key 10020ac 1;pointer 16 32 1;clipboard é\nz;");
        assert_int_equal(outcome.forward.length, sizeof(FORWARDED) - 1);
        assert_memory_equal(outcome.forward.data, FORWARDED, sizeof(FORWARDED) - 1);
    }
}

static void bad_messages_are_named(void **state)
{
    static const struct {
        const char *bytes;
        size_t size;
        const char *complaint;
    } CASES[] = {
        {BYTES("GET / HTTP/1.1\r\n"), "does not speak RFB"},
        {BYTES("RFB 003.008\n\2"), "not offered"},
        {BYTES(HANDSHAKE "\7"), "type 7"},
        {BYTES(HANDSHAKE "\2x\xff\xff"), "encodings"},
        {BYTES(HANDSHAKE "\6xxx\x7f\0\0\0"), "longer than"},
        {BYTES(HANDSHAKE "\6xxx\x80\0\0\0"), "without having offered"},
        {BYTES(HANDSHAKE "\0xxx\x08\x08\0\0\0\7\0\7\0\3\0\3\6xxx"), "true colour"},
        {BYTES(HANDSHAKE "\0xxx\x20\x18\0\1\0\xff\0\xff\0\xff\0\x08\xffxxx"), "true colour"},
    };
    for (size_t i = 0; i < ARRAY_SIZE(CASES); i++) {
        CLEANUP(outcome_free) struct outcome outcome = feed(CASES[i].bytes, CASES[i].size, 1);
        assert_contains(outcome.err.message, CASES[i].complaint);
    }
}

/* However the bytes are cut up they mean the same, and what is forwarded holds no input. */
static void mutations_forward_only_clean_messages(void **state)
{
    uint64_t seed = 1;
    for (int round = 0; round < 5000; round++) {
        uint8_t bytes[sizeof(CONVERSATION) - 1];
        memcpy(bytes, CONVERSATION, sizeof(bytes));
        for (size_t count = 1 + random_below(&seed, 3); count > 0; count--)
            random_fill(&seed, &bytes[12 + random_below(&seed, sizeof(bytes) - 12)], 1);
        CLEANUP(outcome_free) struct outcome whole = feed(bytes, sizeof(bytes), sizeof(bytes));
        CLEANUP(outcome_free)
        struct outcome cut = feed(bytes, sizeof(bytes), 1 + random_below(&seed, 9));
        assert_string_equal(buffer_text(&whole.events), buffer_text(&cut.events));
        assert_string_equal(whole.err.message, cut.err.message);

        AUTO_BUFFER struct buffer seen = {0};
        buffer_append_text(&seen, RFB_PREAMBLE);
        buffer_append(&seen, cut.forward.data, cut.forward.length);
        CLEANUP(outcome_free) struct outcome again = feed(seen.data, seen.length, seen.length);
        assert_int_equal(again.events.length, 0);
        assert_int_equal(again.forward.length, whole.forward.length);
        assert_memory_equal(again.forward.data, whole.forward.data, whole.forward.length);
    }
}

/* Both directions have the same layout, so ours can be read back. */
static json_t *round_trip(bool extended, const char *text, size_t length)
{
    AUTO_BUFFER struct buffer message = {0};
    rfb_clipboard_write_text(&message, extended, text, length);
    struct rfb_event event = {.extended = extended,
                              .bytes = reader_of(message.data + 8, message.length - 8)};
    json_t *read;
    rfb_clipboard_read(&event, &read, NULL, &(struct error){0});
    return read;
}

static void clipboards_keep_what_they_can(void **state)
{
    json_auto_t *utf8 = round_trip(true, BYTES("é\n日本\r\n🙂"));
    assert_string_equal(json_string_value(utf8), "é\n日本\n🙂");
    json_auto_t *latin1 = round_trip(false, BYTES("é\n日本"));
    assert_string_equal(json_string_value(latin1), "é\n??");

    AUTO_FREE char *bomb = memset(xmalloc(2 * LIMIT_CLIPBOARD), 'a', 2 * LIMIT_CLIPBOARD);
    assert_null(round_trip(true, bomb, 2 * LIMIT_CLIPBOARD));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(input_becomes_events_and_is_never_forwarded),
        cmocka_unit_test(bad_messages_are_named),
        cmocka_unit_test(mutations_forward_only_clean_messages),
        cmocka_unit_test(clipboards_keep_what_they_can),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
