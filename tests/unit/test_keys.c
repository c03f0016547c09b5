/* The names of keys, in every vendor's spelling. */
#include "common/buffer.h"
#include "guest-desktop/input/keys.h"
#include "tests/unit/unit.h"

#include <xkbcommon/xkbcommon.h>

/* The chords in X's names, or the error's message. */
static const char *parsed(const char *text, struct buffer *out)
{
    struct chords chords;
    struct error err;
    buffer_clear(out);
    if (!keys_parse(text, &chords, &err)) {
        assert_int_equal(err.code, ERROR_BAD_REQUEST);
        buffer_append_text(out, err.message);
        return buffer_text(out);
    }
    for (size_t i = 0; i < chords.count; i++) {
        for (size_t k = 0; k < chords.items[i].count; k++) {
            char name[64];
            xkb_keysym_get_name(chords.items[i].keysyms[k], name, sizeof(name));
            buffer_printf(out, "%s%s", k ? "+" : i ? " " : "", name);
        }
    }
    return buffer_text(out);
}

static void test_every_vendors_spelling(void **state)
{
    static const char *const CASES[][2] = {
        {"Return ENTER enter return", "Return Return Return Return"},
        {"ESC escape DEL BackSpace BACKSPACE", "Escape Escape Delete BackSpace BackSpace"},
        {"Page_Down PAGEDOWN page-down pgup", "Next Next Next Prior"},
        {"ARROWUP up ArrowLeft f12 F1", "Up Up Left F12 F1"},
        {"CMD META win super_l OPTION", "Super_L Super_L Super_L Super_L Alt_L"},
        {"semicolon equals multiply separator", "semicolon equal KP_Multiply KP_Separator"},
        {"KeyA Digit1 Numpad7 KP_Enter kp_enter", "a 1 KP_7 KP_Enter KP_Enter"},
        {"CTRL+A", "Control_L+a"},
        {"Control + Shift + T", "Control_L+Shift_L+t"},
        {"A", "A"},
        {"+", "plus"},
        {"ctrl++ ctrl+- ctrl+/ ?", "Control_L+plus Control_L+minus Control_L+slash question"},
        {" ", "space"},
        {"é Ж", "eacute U0416"},
    };
    AUTO_BUFFER struct buffer out = {0};
    for (size_t i = 0; i < ARRAY_SIZE(CASES); i++)
        assert_string_equal(parsed(CASES[i][0], &out), CASES[i][1]);
}

static void test_bad_keys_are_named(void **state)
{
    static const char *const CASES[][2] = {
        {"ctrl+banana", "\"banana\""},
        {"38", "\"38\""},
        {"0xff0d", "\"0xff0d\""},
        {"VoidSymbol", "\"VoidSymbol\""},
        {"__", "\"__\""},
        {"", "no key"},
        {"ctrl+", "missing"},
        {"a+b+c+d+e+f+g+h+i", "at most 8"},
    };
    AUTO_BUFFER struct buffer out = {0};
    for (size_t i = 0; i < ARRAY_SIZE(CASES); i++)
        assert_contains(parsed(CASES[i][0], &out), CASES[i][1]);
}

static void test_modifiers(void **state)
{
    json_auto_t *list = json_pack("[ss]", "CTRL", "shift+alt");
    json_auto_t *bad = json_pack("[i]", 1);
    struct chord chord;
    struct error err;
    assert_true(keys_parse_modifiers(list, &chord, &err));
    assert_int_equal(chord.count, 3);
    assert_int_equal(chord.keysyms[2], XKB_KEY_Alt_L);
    assert_true(keys_parse_modifiers(NULL, &chord, &err));
    assert_int_equal(chord.count, 0);
    assert_false(keys_parse_modifiers(bad, &chord, &err));
}

static void test_text(void **state)
{
    const uint32_t expected[] = {XKB_KEY_Eacute, XKB_KEY_Return, XKB_KEY_Return, XKB_KEY_Tab,
                                 0x0101f600};
    size_t count;
    struct error err;
    AUTO_FREE uint32_t *keysyms = keys_from_text("É\r\n\n\t😀", &count, &err);
    assert_int_equal(count, ARRAY_SIZE(expected));
    assert_memory_equal(keysyms, expected, sizeof(expected));

    assert_null(keys_from_text("é\033", &count, &err));
    assert_contains(err.message, "character 2 of the text, U+001B");
    assert_null(keys_from_text("\xef\xbf\xbf", &count, &err));
    assert_null(keys_from_text("\xff", &count, &err));
}

static void test_random_names_give_keys_or_an_error(void **state)
{
    static const char *const PIECES[] = {"+", " ", "ctrl", "A", "_", "é", "\xf0", "9", "key", "U"};
    uint64_t seed = 1;
    for (int round = 0; round < 5000; round++) {
        AUTO_BUFFER struct buffer text = {0};
        for (size_t n = random_below(&seed, round % 50 ? 8 : 200); n > 0; n--)
            buffer_append_text(&text, PIECES[random_below(&seed, ARRAY_SIZE(PIECES))]);

        struct chords chords;
        struct error err;
        if (!keys_parse(buffer_text(&text), &chords, &err)) {
            assert_int_equal(err.code, ERROR_BAD_REQUEST);
            continue;
        }
        assert_in_range(chords.count, 1, CHORDS_MAX);
        for (size_t i = 0; i < chords.count; i++) {
            assert_in_range(chords.items[i].count, 1, CHORD_KEYS_MAX);
            assert_int_not_equal(chords.items[i].keysyms[0], XKB_KEY_NoSymbol);
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_every_vendors_spelling),
        cmocka_unit_test(test_bad_keys_are_named),
        cmocka_unit_test(test_modifiers),
        cmocka_unit_test(test_text),
        cmocka_unit_test(test_random_names_give_keys_or_an_error),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
