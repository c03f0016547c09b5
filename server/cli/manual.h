/* The manual page, from the command table. */
#pragma once

#include <stdio.h>

/* As roff. */
void manual_print(FILE *out);
