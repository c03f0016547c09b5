/* Text for a person at a terminal. Whatever a guest, a page or another user wrote passes through
 * here first. The caller frees each string. */
#pragma once

#include "common/memory.h"

#include <stdio.h>

/* With '?' for controls, invalid UTF-8, and the marks that reorder text. `lines` keeps newlines and
 * tabs. */
char *terminal_safe(const char *text, size_t length, bool lines);
/* The columns that safe text takes. */
size_t terminal_width(const char *text);
/* Shortens safe text to `width` columns, with an ellipsis. */
char *terminal_fit(const char *text, size_t width);
/* 0 if `out` is no terminal. */
size_t terminal_columns(FILE *out);
/* "1.5 MiB" */
char *terminal_size(uint64_t bytes);
