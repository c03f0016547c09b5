/* The log: one line for each message, on stderr. Control characters are replaced, so that text from
 * a guest or a client cannot forge a line or drive a terminal. */
#pragma once

#include "common/memory.h"

enum log_level {
    LOG_LEVEL_DEBUG, /* shown when DESKBOX_DEBUG is set */
    LOG_LEVEL_INFO,
    LOG_LEVEL_WARNING,
    LOG_LEVEL_ERROR,
};

/* Names this process in its lines. */
void log_init(const char *name);
void log_write(enum log_level level, const char *format, ...) PRINTF_LIKE(2, 3);

#define log_debug(...) log_write(LOG_LEVEL_DEBUG, __VA_ARGS__)
#define log_info(...) log_write(LOG_LEVEL_INFO, __VA_ARGS__)
#define log_warning(...) log_write(LOG_LEVEL_WARNING, __VA_ARGS__)
#define log_error(...) log_write(LOG_LEVEL_ERROR, __VA_ARGS__)
