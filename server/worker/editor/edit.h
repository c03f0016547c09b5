/* Replacing and inserting text. New lines end as their neighbours do, and every other byte of the
 * file stays as it was. A failure changes nothing. */
#pragma once

#include "common/error.h"
#include "server/worker/editor/lines.h"

/* The lines that an edit has written, counted from 1. */
struct edited {
    size_t first, last;
};

/* Refuses what is not text, such as a program, or UTF-16. */
bool edit_check_text(struct buffer *file, struct error *err);
/* `old` must occur once. Unless it has a CR of its own, its LFs match CRLFs too. */
bool edit_replace(struct buffer *file, const char *old, const char *new, struct edited *edited,
                  struct error *err);
/* Inserts whole lines after that one, or at the start for 0. */
bool edit_insert(struct buffer *file, size_t after_line, const char *text, struct edited *edited,
                 struct error *err);
