#include "common/text.h"
#include "server/daemon/e2b/desktop_line.h"
#include "server/daemon/e2b/desktop_text.h"
#include "tests/unit/unit.h"

#include <uchar.h>

#define XVFB(display, size, dpi) \
    "Xvfb " display " -ac -screen 0 " size "x24 -retro -dpi " dpi " -nolisten tcp -nolisten unix"
#define X11VNC(rest) "x11vnc -bg -display :0 -forever -wait 50 -shared -rfbport 5900 " rest
#define PLACEHOLDER "DESKBOX_SECRET_A_RATHER_LONG_NAME_OF_A_PIN"

static void each_form_means_its_call(void **state)
{
    static const char *const CASES[][2] = {
        {XVFB(":0", "1024x768", "96"), "resize {\"width\":1024,\"height\":768}"},
        {XVFB(":1", "1024x768", "96"), "one display"},
        {XVFB(":0", "1024x768", "144"), "96 dots per inch"},
        {XVFB(":0", "NaNx768", "96"), "two numbers"},
        {"xdotool click 3", "click {\"button\":\"right\",\"count\":1}"},
        {"xdotool click --repeat 2 1", "click {\"button\":\"left\",\"count\":2}"},
        {"xdotool click --repeat 7 4", "scroll {\"dy\":-7}"},
        {"xdotool click --repeat 10001 5", "10000 notches at most"},
        {"xdotool mousemove --sync 10.5 20", "move {\"x\":10,\"y\":20}"},
        {"xdotool mouseup 2", "mouse_up {\"button\":\"middle\"}"},
        {"xdotool type --delay undefined -- ''", "type {\"text\":\"\"}"},
        {"xdotool key Control_L++", "key {\"keys\":\"Control_L++\"}"},
        {"xdotool key ;", "key {\"keys\":\";\"}"},
        {"xdotool key  ", "key {\"keys\":\" \"}"},
        {"xdg-open https://a.test/?b=1&c=(2)#d",
         "tab_open {\"url\":\"https://a.test/?b=1&c=(2)#d\"}"},
        {"xdg-open ~/a.txt", "exec {\"command\":\"xdg-open ~/a.txt\""},
        {"gtk-launch google-chrome ", "tab_open {}"},
        {"gtk-launch chromium.desktop a.test", "tab_open {\"url\":\"a.test\"}"},
        /* The Python SDK makes these differently. */
        {"scrot --pointer /tmp/screenshot-9b1deb4d-3b7d-4bad-9bdd-2b0d7b3dcb6d.png", "screenshot"},
        {X11VNC("-nopw 2>/tmp/x11vnc_stderr.log "), "{\"running\":true,\"locked\":false}"},
        {X11VNC("-usepw 2>/tmp/x11vnc_stderr.log -id 7"), "not one window"},
    };
    for (size_t i = 0; i < ARRAY_SIZE(CASES); i++) {
        CLEANUP(desktop_line_clear) struct desktop_line line;
        assert_true(desktop_line_parse(&line, CASES[i][0]));
        AUTO_BUFFER struct buffer meaning = {0};
        buffer_printf(&meaning, "%s ", line.method ? line.method : line.refusal.message);
        if (line.method)
            json_write(&meaning, line.params);
        assert_contains(buffer_text(&meaning), CASES[i][1]);
    }
}

static void any_other_line_is_a_command(void **state)
{
    static const char *const LINES[] = {
        "",
        "Xvfb :99 -screen 0 800x600x24",
        "xdotool click 1; ls",
        "xdotool click 1 sleep 1",
        "xdotool click 8",
        "xdotool key 36",
        "xdotool key a b",
        "xdotool key $KEY",
        "xdotool mousemove --sync $x 5",
        "xdotool type --delay 75 -- \"$HOME\"",
        "xdotool type --delay 75 -- 'a' 'b'",
        "xdotool type --delay 75 -- 'a",
        "xdotool search --onlyvisible --class .",
        "xdg-open --version",
        "xdg-open https://a.test &",
        "xdg-open https://a.test&&ls",
        "gtk-launch mousepad a; ls",
        "scrot --pointer /tmp/screenshot-%Y.png",
    };
    for (size_t i = 0; i < ARRAY_SIZE(LINES); i++) {
        CLEANUP(desktop_line_clear) struct desktop_line line;
        if (desktop_line_parse(&line, LINES[i]))
            fail_msg("\"%s\" became %s", LINES[i], line.method);
    }
}

/* The Start that the JavaScript SDK sends for a chunk of UTF-16. */
static json_t *start_of(const uint16_t *units, size_t count)
{
    AUTO_BUFFER struct buffer text = {0};
    buffer_append_text(&text, "{\"line\":\"xdotool type --delay 75 -- '");
    for (size_t i = 0; i < count; i++)
        if (units[i] == '\'')
            buffer_append_text(&text, "'\\\"'\\\"'");
        else
            buffer_printf(&text, "\\u%04x", units[i]);
    buffer_append_text(&text, "'\"}");
    return json_parse(text.data, text.length, &(struct error){0})
               ?: desktop_text_parse_message(text.data, text.length);
}

/* Types into `field` as our `type` would, for a secret whose value is "*". */
static void type_chunk(struct buffer *field, json_t **unfinished, const json_t *start)
{
    json_auto_t *secrets =
        json_pack("[{ss} {sn}]", "typed_placeholder", PLACEHOLDER, "typed_placeholder");
    CLEANUP(desktop_line_clear) struct desktop_line line;
    struct desktop_chunk chunk;
    assert_true(desktop_line_parse(&line, json_get_string(start, "line", "")));
    assert_true(desktop_text_join(unfinished, json_get_string(line.params, "text", NULL), secrets,
                                  &chunk, &(struct error){0}));
    AUTO_FREE char *text = chunk.text;
    assert_true(chunk.erase <= field->length);
    field->length -= chunk.erase;
    for (const char *at = text, *after; at && *at; at = after ? after : at + 1) {
        after = text_after(at, PLACEHOLDER);
        buffer_put_u8(field, after ? '*' : (uint8_t)*at);
    }
}

static void a_text_survives_any_chunks(void **state)
{
    static const struct {
        const char16_t *written;
        const char *typed;
    } PIECES[] = {
        {u"a", "a"},
        {u"'", "'"},
        {u"\"\\$`\n", "\"\\$`\n"},
        {u"é漢", "é漢"},
        {u"😀", "😀"},
        {u"\\ud83d", "\\ud83d"},
        {u" DESK ", " DESK "},
        {u" DESKBOX_SECRET_A_RAT.", " DESKBOX_SECRET_A_RAT."},
        {u" " PLACEHOLDER ".", " *."},
    };
    uint64_t seed = 22;
    for (int round = 0; round < 500; round++) {
        uint16_t units[1024];
        size_t count = 0, step = round % 2 ? 25 : 1 + random_below(&seed, 60);
        AUTO_BUFFER struct buffer expected = {0}, field = {0};
        for (size_t left = 1 + random_below(&seed, 20); left; left--) {
            size_t piece = random_below(&seed, ARRAY_SIZE(PIECES));
            for (const char16_t *unit = PIECES[piece].written; *unit; unit++)
                units[count++] = *unit;
            buffer_append_text(&expected, PIECES[piece].typed);
        }
        json_auto_t *unfinished = NULL;
        for (size_t at = 0; at < count; at += step) {
            json_auto_t *start = start_of(units + at, MIN(step, count - at));
            type_chunk(&field, &unfinished, start);
        }
        assert_string_equal(buffer_text(&field), buffer_text(&expected));
    }
}

static void half_of_a_pair_is_refused(void **state)
{
    json_auto_t *start = start_of((const uint16_t[]){0xde00, 'a'}, 2), *unfinished = NULL;
    CLEANUP(desktop_line_clear) struct desktop_line line;
    struct error err;
    assert_true(desktop_line_parse(&line, json_get_string(start, "line", "")));
    assert_false(desktop_text_join(&unfinished, json_get_string(line.params, "text", NULL), NULL,
                                   &(struct desktop_chunk){0}, &err));
    assert_contains(err.message, "surrogate");

    static const char OTHER[] = "{\"line\":\"echo \\ude00\"}";
    assert_null(desktop_text_parse_message(OTHER, strlen(OTHER)));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_form_means_its_call),
        cmocka_unit_test(any_other_line_is_a_command),
        cmocka_unit_test(a_text_survives_any_chunks),
        cmocka_unit_test(half_of_a_pair_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
