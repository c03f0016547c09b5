/* A file's bytes as lines, each ended by LF, by CRLF or by the end of the file. Nothing in this
 * folder does I/O, and nothing assumes that a file is valid UTF-8. */
#pragma once

#include "common/buffer.h"

/* Borrowed bytes. */
struct span {
    const char *data;
    size_t size;
};

struct span span_of(const char *text);
/* The file without its byte order mark. Valid until the buffer changes. */
struct span span_of_file(struct buffer *file);
struct span span_from(struct span span, size_t offset);
bool span_equal(struct span a, struct span b);
/* Takes `prefix` off the span, if that starts with it. */
bool span_skip(struct span *span, const char *prefix);
struct span span_trim_end(struct span span);
struct span span_trim(struct span span);

/* Takes the next line off `rest`, and gives it without its line end. False if none is left. */
bool lines_next(struct span *rest, struct span *line);
size_t lines_count(struct span text);
/* The number, from 1, of the line that holds `offset`. */
size_t lines_number_at(struct span text, size_t offset);
/* How the line that holds `offset` ends, or else the one before it: "\n" or "\r\n". */
const char *lines_end_at(struct span text, size_t offset);
/* Appends `text`, with `line_end` in place of each bare LF. */
void lines_append(struct buffer *out, struct span text, const char *line_end);

/* Puts `replacement` in the place of `part`, which lies within the file. */
void lines_splice(struct buffer *file, struct span part, const struct buffer *replacement);
