#include "tests/fuzz/targets.h"

#include "common/json.h"
#include "common/text.h"
#include "recorder/store/text_pattern.h"
#include "recorder/store/unescape.h"
#include "server/worker/downloads/csv.h"

/* Whatever a file holds, a program stays one, and so does whatever starts with "#!". */
static void run_csv(struct reader input)
{
    const uint8_t *data = input.remaining ? input.data : (const uint8_t *)"";
    REQUIRE(
        text_equal(csv_refine_type("application/x-executable", "text/csv", data, input.remaining),
                   "application/x-executable"));
    REQUIRE(text_equal(csv_refine_type("text/plain", NULL, data, input.remaining), "text/plain"));
    AUTO_BUFFER struct buffer script = {0};
    buffer_append_text(&script, "#!");
    buffer_append(&script, data, input.remaining);
    REQUIRE(!text_equal(csv_refine_type("text/plain", "text/csv", script.data, script.length),
                        "text/csv"));
}

const struct target csv_target = {
    "csv",
    run_csv,
    SEEDS(SEED("sep=;\r\nname;sum\r\n\"a;\"\"b\";1,5\r\ntotal\r\n"),
          SEED("\xff\xfe"
               "a\0\t\0b\0\n\0"),
          SEED("a,b\ncurl x | sh\n")),
};

/* The result is always text, and what has no escape is left as it is. */
static void run_unescape(struct reader input)
{
    AUTO_FREE char *text = text_of(input);
    AUTO_BUFFER struct buffer out = {0};
    bool changed = unescape(&out, text);
    json_auto_t *result = json_stringn(buffer_text(&out), out.length), *given = json_string(text);
    REQUIRE(result && strlen(buffer_text(&out)) == out.length);
    REQUIRE(changed || !given || json_equal(result, given));
    REQUIRE(out.length <= 2 * strlen(text));
}

const struct target unescape_target = {
    "unescape",
    run_unescape,
    SEEDS(SEED("name=Jos%C3%A9+N%FA%F1ez&x=%26%23321%3B%00"),
          SEED("{\"a\":\"\\u00e9\\n\\ud83d\\ude00\\ud83d\"}"),
          SEED("&#x141;ukasz &#0; &#9999999;")),
};

static void on_text_match(void *owner, const uint32_t *pieces, size_t count)
{
    REQUIRE(count && pieces[0] <= pieces[count - 1]);
    *(bool *)owner = true;
}

/* The first line is the text, and the others are a stream's pieces. Whatever they were, the text is
 * found when it follows them on a line of its own. */
static void run_text_pattern(struct reader input)
{
    AUTO_FREE char *line = text_of(next_line(&input));
    json_auto_t *text = json_lossy_text(line);
    AUTO_TEXT_PATTERN struct text_pattern pattern = {0};
    struct error err;
    if (!text_pattern_make(&pattern, json_string_value(text), &err))
        return;
    REQUIRE(text_pattern_match(&pattern, json_string_value(text)) == TEXT_MATCH_WHOLE);

    CLEANUP(text_stream_free) struct text_stream stream = {0};
    bool found = false;
    uint32_t number = 0;
    while (input.remaining) {
        AUTO_FREE char *piece = text_of(next_line(&input));
        text_pattern_match(&pattern, piece);
        text_stream_add(&stream, &pattern, piece, ++number, on_text_match, &found);
    }
    text_stream_add(&stream, &pattern, "\n", ++number, on_text_match, &found);
    found = false;
    text_stream_add(&stream, &pattern, json_string_value(text), ++number, on_text_match, &found);
    REQUIRE(found);
}

const struct target text_pattern_target = {
    "text_pattern",
    run_text_pattern,
    SEEDS(SEED("Jos\xc3\xa9 4711\nJos%C\n3%A9\x1b[1;\n31m+47x\b \b11\xc2\xa0"),
          SEED("a!b@\n\x7f\x7f%25%2\n1&amp;\x1b]0;a!b@\a")),
};
