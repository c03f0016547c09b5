#include "guest-desktop/input/keys.h"

#include "common/text.h"

#include <ctype.h>
#include <xkbcommon/xkbcommon.h>

#define NAME_MAX_BYTES 64
#define UNICODE_KEYSYM 0x01000000

/* What the vendors, the DOM and PyAutoGUI call keys that X calls something else. Names are looked
 * up here in lower case and without '_' or '-'. */
static const struct {
    const char *names;
    uint32_t keysym;
} ALIASES[] = {
    {"ctrl control ctl ctrlleft controlleft controlormeta", XKB_KEY_Control_L},
    {"ctrlright controlright", XKB_KEY_Control_R},
    {"shift shiftleft", XKB_KEY_Shift_L},
    {"shiftright", XKB_KEY_Shift_R},
    {"alt option opt altleft", XKB_KEY_Alt_L},
    {"altright altgr", XKB_KEY_Alt_R},
    {"super meta cmd command win windows metal metaleft winleft", XKB_KEY_Super_L},
    {"metar metaright winright", XKB_KEY_Super_R},
    {"enter", XKB_KEY_Return},
    {"esc", XKB_KEY_Escape},
    {"backspace", XKB_KEY_BackSpace},
    {"del", XKB_KEY_Delete},
    {"ins", XKB_KEY_Insert},
    {"spacebar", XKB_KEY_space},
    {"pageup pgup", XKB_KEY_Page_Up},
    {"pagedown pgdn pgdown", XKB_KEY_Page_Down},
    {"arrowup uparrow", XKB_KEY_Up},
    {"arrowdown downarrow", XKB_KEY_Down},
    {"arrowleft leftarrow", XKB_KEY_Left},
    {"arrowright rightarrow", XKB_KEY_Right},
    {"capslock caps", XKB_KEY_Caps_Lock},
    {"numlock", XKB_KEY_Num_Lock},
    {"scrolllock", XKB_KEY_Scroll_Lock},
    {"printscreen prtsc prtscr", XKB_KEY_Print},
    {"contextmenu apps", XKB_KEY_Menu},
    {"browserback", XKB_KEY_XF86Back},
    {"browserforward", XKB_KEY_XF86Forward},
    {"browserrefresh", XKB_KEY_XF86Reload},
    {"equals", XKB_KEY_equal},
    {"dash hyphen", XKB_KEY_minus},
    {"dot", XKB_KEY_period},
    {"quote", XKB_KEY_apostrophe},
    {"backquote backtick", XKB_KEY_grave},
    {"tilde", XKB_KEY_asciitilde},
    {"caret", XKB_KEY_asciicircum},
    {"hash", XKB_KEY_numbersign},
    {"pipe", XKB_KEY_bar},
    {"multiply numpadmultiply", XKB_KEY_KP_Multiply},
    {"add numpadadd", XKB_KEY_KP_Add},
    {"subtract numpadsubtract", XKB_KEY_KP_Subtract},
    {"divide numpaddivide", XKB_KEY_KP_Divide},
    {"decimal numpaddecimal", XKB_KEY_KP_Decimal},
    {"separator", XKB_KEY_KP_Separator},
    {"numpadenter", XKB_KEY_KP_Enter},
};

/* Never the older keysyms for other scripts: toolkits disagree on what some of those mean. */
static uint32_t keysym_of_character(uint32_t character)
{
    if (character == '\n' || character == '\r')
        return XKB_KEY_Return;
    if (character == '\t')
        return XKB_KEY_Tab;
    if (!text_is_typeable(character))
        return XKB_KEY_NoSymbol;
    return character < 0x100 ? character : UNICODE_KEYSYM | character;
}

static bool has_word(const char *words, const char *word)
{
    size_t length = strlen(word);
    while (*words) {
        size_t span = strcspn(words, " ");
        if (span == length && memcmp(words, word, length) == 0)
            return true;
        words += span + (words[span] == ' ');
    }
    return false;
}

static uint32_t keysym_of_alias(const char *name)
{
    char plain[NAME_MAX_BYTES] = {0};
    for (size_t length = 0; *name; name++)
        if (*name != '_' && *name != '-')
            plain[length++] = (char)tolower((unsigned char)*name);

    for (size_t i = 0; i < ARRAY_SIZE(ALIASES); i++)
        if (has_word(ALIASES[i].names, plain))
            return ALIASES[i].keysym;

    /* The DOM's KeyA, Digit1 and Numpad1. */
    const char *rest;
    if ((rest = text_after(plain, "key")) && islower((unsigned char)rest[0]) && !rest[1])
        return (uint32_t)rest[0];
    if ((rest = text_after(plain, "digit")) && isdigit((unsigned char)rest[0]) && !rest[1])
        return (uint32_t)rest[0];
    if ((rest = text_after(plain, "numpad")) && isdigit((unsigned char)rest[0]) && !rest[1])
        return XKB_KEY_KP_0 + (uint32_t)(rest[0] - '0');
    return XKB_KEY_NoSymbol;
}

static uint32_t keysym_of_name(const char *text, size_t length)
{
    uint32_t character;
    if (length == 0 || length >= NAME_MAX_BYTES)
        return XKB_KEY_NoSymbol;
    if (text_decode_utf8(text, length, &character) == length)
        return keysym_of_character(character);

    char name[NAME_MAX_BYTES] = {0};
    memcpy(name, text, length);
    /* xkbcommon would take any number for a keysym. */
    if (isdigit((unsigned char)name[0]))
        return XKB_KEY_NoSymbol;

    uint32_t keysym = keysym_of_alias(name);
    if (!keysym)
        keysym = xkb_keysym_from_name(name, XKB_KEYSYM_NO_FLAGS);
    if (!keysym)
        keysym = xkb_keysym_from_name(name, XKB_KEYSYM_CASE_INSENSITIVE);
    return keysym == XKB_KEY_VoidSymbol ? XKB_KEY_NoSymbol : keysym;
}

static bool chord_add(struct chord *chord, const char *name, size_t length, struct error *err)
{
    uint32_t keysym = keysym_of_name(name, length);
    if (!keysym)
        return error_set(err, ERROR_BAD_REQUEST,
                         "unknown key \"%.*s\"; use a character or a name such as Enter, Page_Down "
                         "or F5, and join keys with \"+\"",
                         (int)MIN(length, NAME_MAX_BYTES), name);
    if (chord->count == CHORD_KEYS_MAX)
        return error_set(err, ERROR_BAD_REQUEST, "a chord has at most %d keys", CHORD_KEYS_MAX);
    chord->keysyms[chord->count++] = keysym;
    return true;
}

static const char *skip_spaces(const char *text)
{
    return text + strspn(text, " ");
}

/* Returns what follows the chord. A '+' where a name is due is the plus key. */
static const char *parse_chord(const char *text, struct chord *chord, struct error *err)
{
    *chord = (struct chord){0};
    for (;;) {
        size_t length = *text == '+' ? 1 : strcspn(text, "+ ");
        if (!chord_add(chord, text, length, err))
            return NULL;
        text = skip_spaces(text + length);
        if (*text != '+')
            break;
        text = skip_spaces(text + 1);
        if (!*text) {
            error_set(err, ERROR_BAD_REQUEST, "a key is missing after the last \"+\"");
            return NULL;
        }
    }

    /* In "CTRL+A" the capital is only spelling; it must not bring Shift with it. */
    for (size_t i = 0; chord->count > 1 && i < chord->count; i++)
        if (chord->keysyms[i] >= 'A' && chord->keysyms[i] <= 'Z')
            chord->keysyms[i] += 'a' - 'A';
    return text;
}

bool keys_parse(const char *text, struct chords *chords, struct error *err)
{
    chords->count = 0;
    text = text_equal(text, " ") ? "space" : skip_spaces(text);
    if (!*text)
        return error_set(err, ERROR_BAD_REQUEST, "no key is named");
    while (*text) {
        if (chords->count == CHORDS_MAX)
            return error_set(err, ERROR_BAD_REQUEST, "at most %d chords fit in one call",
                             CHORDS_MAX);
        text = parse_chord(text, &chords->items[chords->count++], err);
        if (!text)
            return false;
    }
    return true;
}

static bool add_modifiers(struct chord *chord, const json_t *names, struct error *err)
{
    const char *text = json_string_value(names);
    if (!text)
        return error_set(err, ERROR_BAD_REQUEST, "modifiers must be names of keys");
    while (*(text += strspn(text, "+ "))) {
        size_t length = strcspn(text, "+ ");
        if (!chord_add(chord, text, length, err))
            return false;
        text += length;
    }
    return true;
}

bool keys_parse_modifiers(const json_t *value, struct chord *chord, struct error *err)
{
    *chord = (struct chord){0};
    if (!json_is_array(value))
        return !value || json_is_null(value) || add_modifiers(chord, value, err);
    for (size_t i = 0; i < json_array_size(value); i++)
        if (!add_modifiers(chord, json_array_get(value, i), err))
            return false;
    return true;
}

bool keys_include_copy(const struct chords *chords)
{
    for (size_t i = 0; i < chords->count; i++) {
        const struct chord *chord = &chords->items[i];
        uint32_t first = chord->keysyms[0], last = chord->keysyms[chord->count - 1];
        if ((first == XKB_KEY_Control_L || first == XKB_KEY_Control_R) &&
            (last == XKB_KEY_c || last == XKB_KEY_x))
            return true;
    }
    return false;
}

uint32_t *keys_from_text(const char *text, size_t *count, struct error *err)
{
    const char *end = text + strlen(text);
    AUTO_FREE uint32_t *keysyms = xcalloc((size_t)(end - text) + 1, sizeof(*keysyms));
    *count = 0;
    for (size_t position = 1; text < end; position++) {
        uint32_t character = 0;
        text += text_decode_utf8(text, (size_t)(end - text), &character);
        if (character == '\r' && *text == '\n')
            continue;
        uint32_t keysym = keysym_of_character(character);
        if (!keysym) {
            error_set(err, ERROR_BAD_REQUEST,
                      "character %zu of the text, U+%04X, cannot be typed; press control keys "
                      "with the method \"key\"",
                      position, character);
            return NULL;
        }
        keysyms[(*count)++] = keysym;
    }
    return STEAL(keysyms);
}

bool keys_is_character(uint32_t keysym)
{
    bool function_key = keysym >= 0xfd00 && keysym <= 0xffff;
    return !function_key && xkb_keysym_to_utf32(keysym) > ' ';
}

bool keys_gtk_mistakes(uint32_t keysym)
{
    uint16_t seen = (uint16_t)keysym;
    return (keysym & UNICODE_KEYSYM) &&
           ((seen >= XKB_KEY_dead_grave && seen <= XKB_KEY_dead_longsolidusoverlay) ||
            seen == XKB_KEY_Multi_key || seen == XKB_KEY_Greek_accentdieresis);
}
