#include "server/daemon/e2b/desktop_line.h"

#include "common/text.h"

#include <stdlib.h>
#include <strings.h>

#define DIGITS "0123456789"
#define NAME "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz_" DIGITS
/* The SDKs leave these unquoted, and bash takes them as they are. */
#define PLAIN NAME "@%+=:,./-"
/* With one of these, a line is more than a program and its arguments. */
#define OPERATORS ";&|<>`\n"
#define WORDS_MAX 4
#define DISPLAY ":0"
#define NOTCHES_MAX 10000

/* The image has no gtk-launch. Exits with 127 if the application is not installed. */
#define LAUNCHER                                                                                 \
    "folders=(~/.local/share/applications /usr/{local/,}share/applications); shopt -s nullglob;" \
    "for folder in \"${folders[@]}\"; do"                                                        \
    " for entry in \"$folder/$0.desktop\" \"$folder\"/*.\"$0.desktop\"; do"                      \
    " [[ -f $entry ]] && exec gio launch \"$entry\" \"$@\"; done; done;"                         \
    "echo \"the image has no application \\\"$0\\\"; add it with deskbox image build, or launch" \
    " google-chrome, mousepad, thunar or xfce4-terminal\" >&2; exit 127"

/* What a form's placeholders matched. */
struct words {
    char *at[WORDS_MAX];
};

static void words_free(struct words *words)
{
    for (size_t i = 0; i < WORDS_MAX; i++)
        free(words->at[i]);
}

/* In a form, '%' is a plain word, up to the form's next character, and '*' is the rest of the line.
 * The SDKs leave a space where they leave out an argument. */
static bool match(const char *form, const char *text, struct words *words)
{
    size_t count = 0;
    for (; *form; form++) {
        if (*form != '%' && *form != '*') {
            if (*text++ != *form)
                return false;
            continue;
        }
        size_t length = *form == '*'
                            ? strlen(text)
                            : MIN(strspn(text, PLAIN), strcspn(text, (char[]){form[1], 0}));
        if (!length && *form == '%')
            return false;
        words->at[count++] = xstrndup(text, length);
        text += length;
    }
    return !text[strspn(text, " ")];
}

static bool is_made_of(const char *text, const char *characters)
{
    return *text && !text[strspn(text, characters)];
}

/* One word of plain characters and quotes, to be freed; or NULL if bash would make more of it. */
static char *unquote(const char *text)
{
    AUTO_BUFFER struct buffer word = {0};
    if (!*text)
        return NULL;
    while (*text) {
        bool quoted = *text == '\'' || *text == '"';
        size_t length = !quoted         ? strspn(text, PLAIN)
                        : *text == '\'' ? strcspn(text + 1, "'")
                                        : strcspn(text + 1, "\"$`\\");
        if (quoted ? text[1 + length] != *text : !length)
            return NULL;
        buffer_append(&word, text + quoted, length);
        text += length + (quoted ? 2 : 0);
    }
    return xstrdup(buffer_text(&word));
}

static bool is_web_address(const char *text)
{
    return text && (text_after(text, "http://") || text_after(text, "https://"));
}

/* The same for an argument that the SDKs do not quote. An address keeps the '&' of its query. */
static char *read_target(const char *text)
{
    bool is_bare_address = is_web_address(text) && !strpbrk(text, " \t\n;|<>`$\\'\"") &&
                           !strstr(text, "&&") && !text_ends_with(text, "&");
    return is_bare_address ? xstrdup(text) : unquote(text);
}

/* Programs compute points, so there may be a fraction, which xdotool drops as well. */
static bool read_number(const char *text, json_int_t *value)
{
    const char *digits = text + (*text == '-');
    size_t length = strspn(digits, DIGITS);
    *value = strtoll(text, NULL, 10);
    return length > 0 && length < 10 &&
           (!digits[length] || (digits[length] == '.' && is_made_of(digits + length + 1, DIGITS)));
}

/* Steals `params`, which is NULL for none. */
static bool means(struct desktop_line *line, const char *method, json_t *params)
{
    line->method = method;
    line->params = params ? params : json_object();
    return true;
}

static bool check_display(struct desktop_line *line, const char *display)
{
    return text_equal(display, DISPLAY) ||
           error_set(&line->refusal, ERROR_UNSUPPORTED,
                     "a Deskbox session has one display, " DISPLAY ", and no \"%.20s\"; leave out "
                     "`display`, and create another sandbox for another screen",
                     display);
}

static bool read_xvfb(struct desktop_line *line, char **words)
{
    json_int_t width, height;
    if (!check_display(line, words[0]))
        return true;
    if (!text_equal(words[3], "96"))
        error_set(&line->refusal, ERROR_UNSUPPORTED,
                  "a Deskbox screen has 96 dots per inch, not %.20s; leave out `dpi`, and choose a "
                  "smaller `resolution` for larger text",
                  words[3]);
    else if (!read_number(words[1], &width) || !read_number(words[2], &height))
        error_set(&line->refusal, ERROR_BAD_REQUEST, "`resolution` must be two numbers");
    else
        means(line, "resize", json_pack("{sI sI}", "width", width, "height", height));
    return true;
}

static bool read_windows(struct desktop_line *line, char **words)
{
    line->subject = STEAL(words[0]);
    /* Any other class is a regular expression, and any other id is for xdotool to make out. */
    return (!line->subject ||
            is_made_of(line->subject, line->action == DESKTOP_TITLE ? DIGITS : NAME "-")) &&
           means(line, "windows", NULL);
}

static bool read_screenshot(struct desktop_line *line, char **words)
{
    line->subject = xasprintf("/tmp/screenshot-%s.png", words[0]);
    return is_made_of(words[0], NAME "-") &&
           means(line, "screenshot", json_pack("{sb}", "cursor", true));
}

static const char *button_of(const char *number)
{
    return text_equal(number, "1")   ? "left"
           : text_equal(number, "2") ? "middle"
           : text_equal(number, "3") ? "right"
                                     : NULL;
}

/* Programs such as E2B's own Surf give a model's pixels as notches, which makes hundreds. */
static bool means_scroll(struct desktop_line *line, json_int_t notches)
{
    line->action = DESKTOP_SCROLL;
    if (llabs(notches) <= NOTCHES_MAX)
        return means(line, "scroll", json_pack("{sI}", "dy", notches));
    error_set(&line->refusal, ERROR_BAD_REQUEST, "a scroll may have %d notches at most, not %lld",
              NOTCHES_MAX, llabs(notches));
    return true;
}

static bool read_clicks(struct desktop_line *line, char **words)
{
    const char *number = words[1] ? words[1] : words[0];
    json_int_t count = 1;
    if (words[1] && (!read_number(words[0], &count) || count < 1))
        return false;
    if (text_equal(number, "4") || text_equal(number, "5"))
        return means_scroll(line, *number == '4' ? -count : count);
    return button_of(number) &&
           means(line, "click", json_pack("{ss sI}", "button", button_of(number), "count", count));
}

static bool read_button(struct desktop_line *line, char **words)
{
    const char *method = text_equal(words[0], "down") ? "mouse_down"
                         : text_equal(words[0], "up") ? "mouse_up"
                                                      : NULL;
    return method && button_of(words[1]) &&
           means(line, method, json_pack("{ss}", "button", button_of(words[1])));
}

static bool read_move(struct desktop_line *line, char **words)
{
    json_int_t x, y;
    return read_number(words[0], &x) && read_number(words[1], &y) &&
           means(line, "move", json_pack("{sI sI}", "x", x, "y", y));
}

/* The delay is left out, since `type` goes at the pace of the program that it types into. */
static bool read_type(struct desktop_line *line, char **words)
{
    AUTO_FREE char *text = unquote(words[1]);
    return text && means(line, "type", json_pack("{so}", "text", json_lossy_text(text)));
}

/* Names or single characters, joined by '+'. To xdotool a longer number is a keycode. */
static bool is_chord(const char *text)
{
    for (;; text++) {
        uint32_t character;
        size_t length = strspn(text, NAME);
        if (length > 1 && strchr(DIGITS, *text))
            return false;
        if (!length && (!*text || !(length = text_decode_utf8(text, strlen(text), &character))))
            return false;
        text += length;
        if (*text != '+')
            return !*text;
    }
}

static bool read_key(struct desktop_line *line, char **words)
{
    return is_chord(words[0]) && means(line, "key", json_pack("{ss}", "keys", words[0]));
}

static bool means_tab(struct desktop_line *line, const char *url)
{
    line->action = url ? DESKTOP_NOTHING : DESKTOP_NEW_TAB;
    return means(line, "tab_open", json_pack("{so*}", "url", url ? json_lossy_text(url) : NULL));
}

static bool read_open(struct desktop_line *line, char **words)
{
    AUTO_FREE char *target = read_target(words[0]);
    if (is_web_address(target))
        return means_tab(line, target);
    if (!target && (strpbrk(words[0], OPERATORS) || *words[0] == '-'))
        return false;
    AUTO_FREE char *command = xasprintf("xdg-open %s", words[0]);
    return (!target || *target != '-') &&
           means(line, "exec",
                 json_pack("{so sb}", "command", json_lossy_text(command), "background", true));
}

static bool is_one_of(const char *name, const char *const *names)
{
    while (*names && strcasecmp(name, *names) != 0)
        names++;
    return *names;
}

static bool is_chromium(const char *name)
{
    return is_one_of(name, (const char *const[]){"google-chrome", "google-chrome-stable", "chrome",
                                                 "chromium", "chromium-browser", NULL});
}

bool desktop_is_browser(const char *name)
{
    return is_chromium(name) ||
           is_one_of(name, (const char *const[]){"firefox", "firefox-esr", NULL});
}

/* The argument of any other application is left to bash, as it may start with a tilde. */
static bool read_launch(struct desktop_line *line, char **words)
{
    char *name = words[0], *argument = text_trim(words[1], " ");
    AUTO_FREE char *target = read_target(argument);
    if (*name == '-' || (!target && strpbrk(argument, OPERATORS)))
        return false;
    if (text_ends_with(name, ".desktop"))
        *strrchr(name, '.') = '\0';
    const char *page = target ? target : argument;
    if (is_chromium(name))
        return means_tab(line, *page ? page : NULL);
    if (desktop_is_browser(name))
        line->subject = xstrdup(page);
    AUTO_FREE char *script = xasprintf("set -- %s\n%s", target ? "\"$1\"" : argument, LAUNCHER);
    return means(line, "exec",
                 json_pack("{s[ssoso] sb}", "argv", "bash", "-c", json_lossy_text(script), name,
                           json_lossy_text(page), "background", true));
}

static bool read_password(struct desktop_line *line, char **words)
{
    return means(line, "view_share", json_pack("{ss}", "password", words[0]));
}

static bool read_x11vnc(struct desktop_line *line, char **words)
{
    bool locked = text_equal(words[2], "usepw");
    if (!locked && !text_equal(words[2], "nopw"))
        return false;
    if (words[3])
        error_set(&line->refusal, ERROR_UNSUPPORTED,
                  "the stream is Deskbox's live view, which shows the whole screen and not one "
                  "window; leave out the window's id");
    else if (check_display(line, words[0]))
        means(line, "view_share", json_pack("{sb sb}", "running", true, "locked", locked));
    return true;
}

static bool read_novnc(struct desktop_line *line, char **words)
{
    json_int_t port;
    line->pid = DESKTOP_STREAM_PID;
    return read_number(words[1], &port) &&
           means(line, "view_share", json_pack("{sI}", "port", port));
}

static bool read_stream_status(struct desktop_line *line, char **words)
{
    line->subject = STEAL(words[0]);
    return (!line->subject || is_made_of(line->subject, DIGITS)) && means(line, "view_share", NULL);
}

static bool read_stream_stop(struct desktop_line *line, char **words)
{
    return means(line, "view_share", json_pack("{sb}", "running", false));
}

#define X11VNC \
    "x11vnc -bg -display % -forever -wait 50 -shared -rfbport % -% 2>/tmp/x11vnc_stderr.log"

/* `xdpyinfo`, `xrandr`, `xdotool getmouselocation` and `sleep` need no row: the guest's own answer.
 */
/* clang-format off */
static const struct {
    const char *form;
    bool (*read)(struct desktop_line *line, char **words); /* false if it is not the SDKs' after all */
    enum desktop_action action;
    bool in_background;
} FORMS[] = {
    {"Xvfb % -ac -screen 0 %x%x24 -retro -dpi % -nolisten tcp -nolisten unix", read_xvfb, .in_background = true},
    {"startxfce4", read_windows, DESKTOP_READY, true},
    {"pgrep -x xfce4-session >/dev/null && pgrep -x xfwm4 >/dev/null && pgrep -x xfdesktop >/dev/null", read_windows, DESKTOP_READY},

    {"scrot --pointer /tmp/screenshot-%.png", read_screenshot, DESKTOP_SCREENSHOT},
    {"xdotool click %", read_clicks},
    {"xdotool click --repeat % %", read_clicks},
    {"xdotool mousemove --sync % %", read_move},
    {"xdotool mouse% %", read_button},
    {"xdotool type --delay % -- *", read_type, DESKTOP_TYPE},
    {"xdotool key *", read_key},
    {"xdotool getwindowfocus", read_windows, DESKTOP_FOCUS},
    {"xdotool search --onlyvisible --class %", read_windows, DESKTOP_SEARCH},
    {"xdotool getwindowname %", read_windows, DESKTOP_TITLE},
    {"xdg-open *", read_open, DESKTOP_LAUNCH, true},
    {"gtk-launch % *", read_launch, DESKTOP_LAUNCH, true},

    {"x11vnc -storepasswd % ~/.vnc/passwd", read_password},
    {X11VNC, read_x11vnc, DESKTOP_STREAM},
    {X11VNC " -id %", read_x11vnc, DESKTOP_STREAM},
    {"cd /opt/noVNC/utils && ./novnc_proxy --vnc localhost:% --listen % --web /opt/noVNC > /tmp/novnc.log 2>&1", read_novnc, .in_background = true},
    {"netstat -tuln | grep \":% \"", read_stream_status, DESKTOP_LISTENING},
    {"pgrep -x x11vnc", read_stream_status, DESKTOP_STREAMING},
    {"pkill x11vnc", read_stream_stop},
};
/* clang-format on */

bool desktop_line_parse(struct desktop_line *line, const char *text)
{
    for (size_t i = 0; i < ARRAY_SIZE(FORMS); i++) {
        CLEANUP(words_free) struct words words = {0};
        *line = (struct desktop_line){FORMS[i].action, .in_background = FORMS[i].in_background,
                                      .pid = DESKTOP_PID};
        if (match(FORMS[i].form, text, &words) && FORMS[i].read(line, words.at))
            return true;
        desktop_line_clear(line);
    }
    return false;
}

void desktop_line_clear(struct desktop_line *line)
{
    json_decref(STEAL(line->params));
    free(STEAL(line->subject));
}
