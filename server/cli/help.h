/* Help texts, from the command table. */
#pragma once

#include "server/cli/commands.h"

#include <stdio.h>

void help_program(FILE *out);
void help_command(FILE *out, const struct command *command);
void help_verb(FILE *out, const struct command *command, const struct verb *verb);
void help_usage(FILE *out, const struct command *command, const struct verb *verb);

/* Texts that the manual page uses too. The caller frees each. */
char *help_synopsis(const struct command *command, const struct verb *verb);
char *help_option(const struct field *field);
char *help_option_meaning(const struct field *field);
