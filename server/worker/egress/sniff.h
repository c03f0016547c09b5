/* Tells which replies are files for the quarantine. No I/O happens here. */
#pragma once

#include "common/reader.h"

enum sniff {
    SNIFF_UNDECIDED, /* more bytes will tell */
    SNIFF_OTHER,
    SNIFF_SCRIPT,
    SNIFF_PROGRAM,
};

/* From the first bytes of a body; `complete` says that they are all of it. */
enum sniff sniff_body(const uint8_t *data, size_t size, bool complete);
/* The file name in a Content-Disposition value, to be freed; NULL if there is none. */
char *sniff_file_name(const char *disposition);
