#include "common/log.h"

#include "common/clock.h"
#include "common/text.h"

#include <stdarg.h>
#include <stdio.h>

static struct {
    char name[64];
    enum log_level threshold;
} settings = {"deskbox", LOG_LEVEL_INFO};

void log_init(const char *name)
{
    snprintf(settings.name, sizeof(settings.name), "%s", name);
    settings.threshold = getenv("DESKBOX_DEBUG") ? LOG_LEVEL_DEBUG : LOG_LEVEL_INFO;
}

void log_write(enum log_level level, const char *format, ...)
{
    static const char *const names[] = {"debug", "info", "warning", "error"};
    if (level < settings.threshold)
        return;

    char message[1024];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof(message), format, arguments);
    va_end(arguments);
    text_make_printable(message);

    fprintf(stderr, "%s %s %s: %s\n", clock_format(clock_wall_ms()).text, names[level],
            settings.name, message);
}
