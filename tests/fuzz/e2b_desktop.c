#include "common/text.h"
#include "server/daemon/e2b/desktop_line.h"
#include "server/daemon/e2b/desktop_text.h"
#include "server/protocol/methods.h"
#include "tests/fuzz/targets.h"

static void check_line(const char *text, json_t **unfinished)
{
    CLEANUP(desktop_line_clear) struct desktop_line line;
    if (!desktop_line_parse(&line, text))
        return;
    REQUIRE(line.method ? method_find(line.method) && json_is_object(line.params)
                        : *line.refusal.message);
    /* This goes into a line for bash. */
    REQUIRE(line.action != DESKTOP_LISTENING || !line.subject[strspn(line.subject, "0123456789")]);
    if (line.action != DESKTOP_TYPE)
        return;
    json_auto_t *secrets = json_pack("[{ss}]", "typed_placeholder", "DESKBOX_SECRET_PIN");
    struct desktop_chunk chunk = {0};
    bool joined = desktop_text_join(unfinished, json_get_string(line.params, "text", NULL), secrets,
                                    &chunk, &(struct error){0});
    AUTO_FREE char *typed = chunk.text;
    json_auto_t *valid = json_string(typed);
    REQUIRE(!joined || (typed ? valid : *unfinished));
    REQUIRE(chunk.erase < strlen("DESKBOX_SECRET_PIN"));
}

/* Each line is a command, or a list in JSON that starts with one. */
static void run_e2b_desktop(struct reader input)
{
    json_auto_t *unfinished = NULL;
    while (input.remaining) {
        AUTO_FREE char *text = text_of(next_line(&input));
        json_auto_t *message = desktop_text_parse_message(text, strlen(text));
        check_line(json_string_value(json_array_get(message, 0)) ?: text, &unfinished);
    }
}

const struct target e2b_desktop_target = {
    "e2b_desktop",
    run_e2b_desktop,
    SEEDS(SEED("Xvfb :0 -ac -screen 0 1024x768x24 -retro -dpi 96 -nolisten tcp -nolisten unix\n"
               "scrot --pointer /tmp/screenshot-a.png\nnetstat -tuln | grep \":6080 \""),
          SEED("xdotool click --repeat 2 1\nxdotool mousemove --sync 1.5 -2\nxdotool mouseup 1\n"
               "xdotool key Control_L++\nxdotool getwindowname 12"),
          SEED("xdg-open https://a.test/?b&c\nxdg-open ~/a\ngtk-launch firefox 'a b'"),
          SEED("xdotool type --delay 75 -- 'it'\"'\"'s DESK'\nxdotool type --delay 75 -- "
               "BOX_SECRET_PIN"),
          SEED("[\"xdotool type --delay 75 -- 'a\\ud83d'\"]\n"
               "[\"xdotool type --delay 75 -- '\\ude00\\ud83d\\ude00'\"]"),
          SEED("x11vnc -bg -display :0 -forever -wait 50 -shared -rfbport 5900 -usepw "
               "2>/tmp/x11vnc_stderr.log -id 7")),
};
