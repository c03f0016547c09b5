/* Recognises one text however it was written down: in another case, with other spacing or
 * punctuation, escaped, in base64, among a terminal's escapes, or in pieces. It is for erasure, so
 * it would rather match too much than too little. No I/O happens here. */
#pragma once

#include "common/buffer.h"
#include "common/error.h"

#define TEXT_PATTERN_LENGTH_MAX 1024 /* characters */
#define TEXT_PATTERN_FORMS 6         /* three cases, and three alignments of base64 */

struct text_pattern {
    struct buffer forms[TEXT_PATTERN_FORMS]; /* an unused one is empty */
    bool keeps_punctuation;                  /* because the text has little else */
};

enum text_match {
    TEXT_MATCH_NONE,
    TEXT_MATCH_START, /* only the first few characters */
    TEXT_MATCH_WHOLE,
};

/* Fills a zeroed pattern from UTF-8. The error never repeats the text. */
bool text_pattern_make(struct text_pattern *pattern, const char *text, struct error *err);
void text_pattern_free(struct text_pattern *pattern);
#define AUTO_TEXT_PATTERN CLEANUP(text_pattern_free)

enum text_match text_pattern_match(const struct text_pattern *pattern, const char *text);

/* The end of a stream, reduced as the pattern's forms are. */
struct text_window {
    struct buffer bytes;
    struct buffer pieces; /* a uint32_t for each byte: the piece that it came in */
    struct buffer steps;  /* for each character, how many bytes it added */
    size_t searched;      /* the bytes that have been looked through */
    int escape;           /* how far into a terminal's escape it is */
    char percent[4];      /* an unfinished %XX */
};

/* Text that arrives in numbered pieces, such as keystrokes. A zeroed stream is empty, and its
 * memory is bounded. */
struct text_stream {
    struct text_window literal;
    struct text_window edited; /* with backspaces and percent-encoding applied */
};

/* Gets the piece that each byte of a match came in. */
typedef void text_stream_fn(void *owner, const uint32_t *pieces, size_t count);

void text_stream_add(struct text_stream *stream, const struct text_pattern *pattern,
                     const char *text, uint32_t piece, text_stream_fn *on_match, void *owner);
void text_stream_free(struct text_stream *stream);
