/* What the agent says to its bash, and what it hears back. No I/O happens here.
 *
 * bash is interactive, since only then does it outlive a syntax error or an interrupt. It reads our
 * lines from a socket and reports there. A command is never among those lines: it is a file that
 * bash sources, so that nothing in it can swallow what follows, or imitate its own end. */
#pragma once

#include "common/json.h"

#include <signal.h>

/* Makes bash abandon its command. It is ignored by default, so it is harmless at any other time. */
#define SHELL_INTERRUPT SIGURG

/* For `bash -c`, with the command's file as descriptor 3 and the socket as 4. */
extern const char SHELL_LAUNCHER[];
/* The first lines for a new shell. */
extern const char SHELL_SETUP[];

/* Lines that export those of `variables` that are not in `exported`, which gains them. */
void shell_input_export(struct buffer *out, json_t *variables, json_t *exported);
/* Lines that run the command's file, with `$?` as `last_status`, and then report. */
void shell_input_run(struct buffer *out, int last_status);
/* Takes a whole report, if `heard` has one, and gives {exit_code, cwd}. */
json_t *shell_input_take_report(struct buffer *heard);
