/* A console logger is a small process that copies a machine's output to a file of bounded size, so
 * that a guest can neither fill the host's disk nor block on its console. */
#pragma once

#include "common/error.h"

#include <sys/types.h>

/* Returns the console logger's pid, and in `output` the pipe to write to. It ends when the pipe
 * closes. */
pid_t console_logger_start(const char *path, int *output, struct error *err);
/* Lets the console logger write what is left, once the machine has ended, and reaps it. */
void console_logger_finish(pid_t logger);
/* The last lines of the file as one printable line, to be freed. */
char *console_logger_last_words(const char *path);
