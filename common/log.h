/* The log: one line for each message, on stderr. Control characters are replaced, so that text from
 * a guest or a client cannot forge a line or drive a terminal, and API tokens are masked. */
#pragma once

#include "common/memory.h"

enum log_level {
    LOG_LEVEL_DEBUG, /* shown when DESKBOX_DEBUG is set */
    LOG_LEVEL_INFO,
    LOG_LEVEL_WARNING,
    LOG_LEVEL_ERROR,
};

enum log_format {
    LOG_FORMAT_TEXT,
    LOG_FORMAT_JSON,  /* {time, level, process, session?, message} */
    LOG_FORMAT_BRIEF, /* for a command that a person runs: no time */
};

/* Names this process in its lines. It takes the format that its parent chose. */
void log_init(const char *name);
/* For this process and the programs that it starts. Call it before there are threads. */
void log_set_format(enum log_format format);
/* From now on every line of this process, and of its forks, is about this session. */
void log_set_session(const char *session);

/* `session` may be NULL. */
void log_session(enum log_level level, const char *session, const char *format, ...)
    PRINTF_LIKE(3, 4);
/* Logs each line that another program writes to `fd`, until its end. Takes over `fd`. */
void log_lines(enum log_level level, int fd);

#define log_write(level, ...) log_session(level, NULL, __VA_ARGS__)
#define log_debug(...) log_write(LOG_LEVEL_DEBUG, __VA_ARGS__)
#define log_info(...) log_write(LOG_LEVEL_INFO, __VA_ARGS__)
#define log_warning(...) log_write(LOG_LEVEL_WARNING, __VA_ARGS__)
#define log_error(...) log_write(LOG_LEVEL_ERROR, __VA_ARGS__)
