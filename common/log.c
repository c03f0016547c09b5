#include "common/log.h"

#include "common/clock.h"
#include "common/file.h"
#include "common/json.h"
#include "common/text.h"

#include <stdarg.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#define FORMAT_VARIABLE "DESKBOX_LOG_FORMAT"
#define TOKEN_PREFIX "dbx_"
/* Even with JSON's escapes a line stays under PIPE_BUF, so processes never interleave. */
#define MESSAGE_MAX 1024

static const struct {
    const char *name;
    int priority; /* syslog's */
} LEVELS[] = {{"debug", 7}, {"info", 6}, {"warning", 4}, {"error", 3}};

static struct {
    char name[64], session[128];
    enum log_level threshold;
    enum log_format format;
    bool to_journal;
} settings = {"deskbox", "", LOG_LEVEL_INFO};

/* JOURNAL_STREAM identifies the stream that systemd connected. A child inherits the variable even
 * if its stderr is another file, so the two are compared. */
static bool stderr_is_journal(void)
{
    struct stat status;
    if (fstat(STDERR_FILENO, &status) != 0)
        return false;
    AUTO_FREE char *ours = xasprintf("%ju:%ju", (uintmax_t)status.st_dev, (uintmax_t)status.st_ino);
    return text_equal(getenv("JOURNAL_STREAM"), ours);
}

void log_init(const char *name)
{
    text_copy(settings.name, sizeof(settings.name), name);
    settings.threshold = getenv("DESKBOX_DEBUG") ? LOG_LEVEL_DEBUG : LOG_LEVEL_INFO;
    settings.format =
        text_equal(getenv(FORMAT_VARIABLE), "json") ? LOG_FORMAT_JSON : LOG_FORMAT_TEXT;
    settings.to_journal = stderr_is_journal();
}

void log_set_format(enum log_format format)
{
    settings.format = format;
    setenv(FORMAT_VARIABLE, format == LOG_FORMAT_JSON ? "json" : "text", 1);
}

void log_set_session(const char *session)
{
    text_copy(settings.session, sizeof(settings.session), session);
}

/* No caller logs a token on purpose, but a path or a library's message may quote one. */
static void mask_tokens(char *text)
{
    while ((text = strstr(text, TOKEN_PREFIX))) {
        text += strlen(TOKEN_PREFIX);
        memset(text, '*', strspn(text, "abcdefghijklmnopqrstuvwxyz234567"));
    }
}

static void compose(struct buffer *line, enum log_level level, const char *session,
                    const char *message)
{
    struct timestamp now = clock_format(clock_wall_ms());
    if (settings.format == LOG_FORMAT_JSON) {
        json_auto_t *entry =
            json_pack("{ss ss ss ss* ss}", "time", now.text, "level", LEVELS[level].name, "process",
                      settings.name, "session", *session ? session : NULL, "message", message);
        json_write(line, entry);
        return;
    }
    if (settings.format == LOG_FORMAT_BRIEF)
        buffer_printf(line, "%s: %s", settings.name, level == LOG_LEVEL_WARNING ? "warning: " : "");
    else
        buffer_printf(line, "%s %s %s: ", now.text, LEVELS[level].name, settings.name);
    if (*session)
        buffer_printf(line, "session %s: ", session);
    buffer_append_text(line, message);
}

void log_session(enum log_level level, const char *session, const char *format, ...)
{
    if (level < settings.threshold)
        return;

    char message[MESSAGE_MAX], about[sizeof(settings.session)];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof(message), format, arguments);
    va_end(arguments);
    text_make_printable(message);
    mask_tokens(message);
    text_copy(about, sizeof(about), session ? session : settings.session);
    text_make_printable(about);

    AUTO_BUFFER struct buffer line = {0};
    if (settings.to_journal)
        buffer_printf(&line, "<%d>", LEVELS[level].priority);
    compose(&line, level, about, message);
    buffer_put_u8(&line, '\n');
    file_write_all(STDERR_FILENO, line.data, line.length);
}

void log_lines(enum log_level level, int fd)
{
    FILE *lines = fdopen(fd, "r");
    if (!lines) {
        close(fd);
        return;
    }
    for (char line[MESSAGE_MAX]; fgets(line, sizeof(line), lines);)
        log_write(level, "%.*s", (int)strcspn(line, "\r\n"), line);
    fclose(lines);
}
