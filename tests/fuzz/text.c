#include "tests/fuzz/targets.h"

#include "common/json.h"
#include "common/text.h"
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
