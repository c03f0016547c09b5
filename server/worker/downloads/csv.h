/* Tells a spreadsheet's CSV from other text. libmagic knows only commas and at least three regular
 * lines, and takes a script with enough commas for a table. No I/O happens here. */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* Returns the type of a file that starts with `data`, given libmagic's type and the declared one,
 * which may be NULL. The result is `sniffed` or a string literal. */
const char *csv_refine_type(const char *sniffed, const char *declared, const uint8_t *data,
                            size_t size);
