/* What the head of an `exec` or `pty` asks to run. */
#pragma once

#include "common/error.h"
#include "guest-desktop/agent/account.h"

/* The strings belong to the head, or to `variables`. */
struct command {
    const struct account *account;
    char **argv;
    char **environment;
    char *cwd; /* absolute, and the command's own */
    json_t *variables;
};

#define AUTO_COMMAND CLEANUP(command_free)

/* On a terminal the default is a login shell. Free the command whatever the outcome. */
bool command_parse(struct command *command, const json_t *head, bool terminal, struct error *err);
void command_free(struct command *command);
/* The start of the command line, for people to read. */
json_t *command_summary(const json_t *head);
