#include "server/worker/editor/hunks.h"

#include "common/text.h"

#define LINE_EFFORT 8 /* besides its bytes */
#define MOVED_PER_EFFORT 8
#define QUOTED_MAX 160

/* Models misremember white space and typography, so a search tries these in turn. */
enum likeness {
    LIKE_EXACTLY,
    LIKE_BUT_FOR_LINE_END,
    LIKE_BUT_FOR_INDENT,
    LIKE_BUT_FOR_PUNCTUATION,
    LIKE_PART, /* only for an anchor */
};

struct hunk {
    const struct patch_line *anchors, *lines, *end;
    bool at_end;
};

struct target {
    struct buffer *file;
    struct span text; /* of the file, in which every line is ended for now */
    size_t cursor;    /* where the last hunk ended */
    size_t anchor;    /* where the last anchor's line starts, or SIZE_MAX */
    int64_t *effort;
};

/* Comparing lines */

/* Takes a character off the line, and gives ASCII for a typographic dash, quote or space. */
static uint32_t take_plain(struct span *line)
{
    uint32_t c = 0;
    size_t size = text_decode_utf8(line->data, line->size, &c);
    if (size == 0)
        c = 0x110000 + (uint8_t)*line->data;
    *line = span_from(*line, size ?: 1);
    return (c >= 0x2010 && c <= 0x2015) || c == 0x2212                ? '-'
           : c >= 0x2018 && c <= 0x201b                               ? '\''
           : c >= 0x201c && c <= 0x201f                               ? '"'
           : c == 0xa0 || (c >= 0x2002 && c <= 0x200a) || c == 0x202f ? ' '
                                                                      : c;
}

static bool is_like(struct span line, struct span wanted, enum likeness likeness)
{
    if (likeness == LIKE_EXACTLY)
        return span_equal(line, wanted);
    if (likeness == LIKE_BUT_FOR_LINE_END)
        return span_equal(span_trim_end(line), span_trim_end(wanted));
    line = span_trim(line);
    wanted = span_trim(wanted);
    if (likeness == LIKE_BUT_FOR_INDENT)
        return span_equal(line, wanted);
    if (likeness == LIKE_PART)
        return memmem(line.data, line.size, wanted.data, wanted.size);
    while (line.size > 0 && wanted.size > 0)
        if (take_plain(&line) != take_plain(&wanted))
            return false;
    return line.size == wanted.size;
}

static bool next_is_like(struct target *target, struct span *rest, struct span wanted,
                         enum likeness likeness)
{
    struct span line;
    if (!lines_next(rest, &line))
        return false;
    *target->effort -= (int64_t)(LINE_EFFORT + line.size + wanted.size);
    return is_like(line, wanted, likeness);
}

/* Placing a hunk */

static bool is_old(const struct patch_line *line)
{
    return line->kind == PATCH_KEEP || line->kind == PATCH_REMOVE || line->kind == PATCH_BLANK;
}

static const struct patch_line *first_old(const struct hunk *hunk)
{
    for (const struct patch_line *line = hunk->lines; line < hunk->end; line++)
        if (is_old(line))
            return line;
    return NULL;
}

static bool fits(struct target *target, const struct hunk *hunk, struct span rest,
                 enum likeness likeness)
{
    for (const struct patch_line *line = hunk->lines; line < hunk->end; line++) {
        --*target->effort;
        if (is_old(line) && !next_is_like(target, &rest, line->text, likeness))
            return false;
    }
    return !hunk->at_end || rest.size == 0;
}

/* Counts the places from `from` on, up to `most`, at the closest likeness that has any. */
static int find(struct target *target, const struct hunk *hunk, size_t from, int most, size_t *at)
{
    int count = 0;
    for (enum likeness likeness = LIKE_EXACTLY; likeness < LIKE_PART && count == 0; likeness++) {
        struct span rest = span_from(target->text, from), line;
        do {
            if (fits(target, hunk, rest, likeness) && count++ == 0)
                *at = target->text.size - rest.size;
        } while (count<most && * target->effort> 0 && lines_next(&rest, &line));
    }
    return count;
}

/* Moves `*start` to the first such line from `*end` on, and `*end` past it. */
static bool find_anchor(struct target *target, struct span anchor, size_t *start, size_t *end)
{
    static const enum likeness TRIED[] = {LIKE_BUT_FOR_PUNCTUATION, LIKE_PART};
    for (size_t i = 0; i < ARRAY_SIZE(TRIED); i++) {
        for (struct span rest = span_from(target->text, *end); rest.size && *target->effort > 0;) {
            size_t here = target->text.size - rest.size;
            if (next_is_like(target, &rest, anchor, TRIED[i])) {
                *start = here;
                *end = target->text.size - rest.size;
                return true;
            }
        }
    }
    return false;
}

/* Gives the first anchor that is not in the file from `from` on, or NULL. */
static const struct patch_line *follow_anchors(struct target *target, const struct hunk *hunk,
                                               size_t from, size_t *start, size_t *end)
{
    *start = *end = from;
    for (const struct patch_line *anchor = hunk->anchors; anchor < hunk->lines; anchor++)
        if (anchor->text.size > 0 && !find_anchor(target, anchor->text, start, end))
            return anchor;
    return NULL;
}

static bool refuse(const struct patch_line *line, const char *why, struct error *err)
{
    AUTO_FREE char *quoted = xstrndup(line->text.data, line->text.size);
    return error_set(err, ERROR_BAD_REQUEST, "%s, at line %zu of the patch: %.*s", why,
                     line->number, (int)text_fitting(quoted, QUOTED_MAX), quoted);
}

/* The line at which the hunk parts from the file, at the place where it gets furthest. */
static const struct patch_line *first_misfit(struct target *target, const struct hunk *hunk)
{
    const struct patch_line *furthest = first_old(hunk);
    struct span start = target->text, skipped;
    do {
        struct span rest = start;
        const struct patch_line *line = hunk->lines;
        while (line < hunk->end && --*target->effort > 0 &&
               (!is_old(line) || next_is_like(target, &rest, line->text, LIKE_BUT_FOR_PUNCTUATION)))
            line++;
        if (line < hunk->end && line > furthest)
            furthest = line;
    } while (*target->effort > 0 && lines_next(&start, &skipped));
    return furthest;
}

/* A hunk goes at the first place after its anchors and the hunk before. Failing that, as when hunks
 * are out of order or an anchor is misquoted, it must have only one place in the file. */
static bool place(struct target *target, const struct hunk *hunk, size_t *at, struct error *err)
{
    size_t start, end;
    const struct patch_line *lost = follow_anchors(target, hunk, target->cursor, &start, &end);
    if (lost)
        lost = follow_anchors(target, hunk, 0, &start, &end);
    if (!first_old(hunk)) {
        *at = end > start && !hunk->at_end ? end : target->text.size;
        return !lost || refuse(lost, "the file has no line like this anchor", err);
    }
    /* The same anchor as before means further on. One above it means a hunk out of order. */
    size_t from = end > start && start == target->anchor ? MAX(start, target->cursor) : start;
    if (!lost && end > start)
        target->anchor = start;
    if (!lost && find(target, hunk, from, 1, at))
        return true;
    int count = find(target, hunk, 0, 2, at);
    if (count)
        return count == 1 || refuse(first_old(hunk),
                                    "a hunk could go in several places; give more lines around it, "
                                    "or an anchor that is in the file",
                                    err);
    const struct patch_line *misfit = first_misfit(target, hunk);
    return refuse(misfit,
                  misfit == first_old(hunk)
                      ? "the first line that a hunk keeps or removes is not in the file"
                      : "the file has a hunk's earlier lines, but this one does not follow them",
                  err);
}

/* Changing the file */

static void write_hunk(struct target *target, const struct hunk *hunk, size_t at)
{
    AUTO_BUFFER struct buffer out = {0};
    struct span rest = span_from(target->text, at), old;
    const char *line_end = lines_end_at(target->text, at);
    for (const struct patch_line *line = hunk->lines; line < hunk->end; line++) {
        if (line->kind == PATCH_ADD) {
            buffer_append(&out, line->text.data, line->text.size);
            buffer_append_text(&out, line_end);
        } else if (is_old(line) && lines_next(&rest, &old)) {
            line_end = old.data[old.size] == '\r' ? "\r\n" : "\n";
            if (line->kind != PATCH_REMOVE)
                buffer_append(&out, old.data, (size_t)(rest.data - old.data));
        }
    }
    size_t mark = target->file->length - target->text.size;
    *target->effort -= (int64_t)(rest.size / MOVED_PER_EFFORT);
    lines_splice(target->file,
                 (struct span){target->text.data + at, target->text.size - at - rest.size}, &out);
    target->text = span_from((struct span){buffer_text(target->file), target->file->length}, mark);
    target->cursor = at + out.length;
}

static bool apply(struct target *target, struct hunk hunk, struct error *err)
{
    while (hunk.end > hunk.lines && hunk.end[-1].kind == PATCH_BLANK)
        hunk.end--;
    if (hunk.end == hunk.lines)
        return true;
    size_t at = 0;
    bool placed = place(target, &hunk, &at, err);
    if (!placed && hunk.at_end && first_old(&hunk)) {
        hunk.at_end = false;
        placed = find(target, &hunk, target->cursor, 2, &at) == 1;
    }
    if (*target->effort <= 0)
        return error_set(err, ERROR_TOO_LARGE,
                         "placing the hunks takes too long; send fewer of them at a time");
    if (placed)
        write_hunk(target, &hunk, at);
    return placed;
}

static struct hunk next_hunk(const struct patch_line **next, const struct patch_line *end)
{
    struct hunk hunk = {.anchors = *next, .lines = *next};
    while (hunk.lines < end && hunk.lines->kind == PATCH_ANCHOR)
        hunk.lines++;
    hunk.end = hunk.lines;
    while (hunk.end < end && hunk.end->kind != PATCH_ANCHOR && hunk.end->kind != PATCH_AT_END)
        hunk.end++;
    hunk.at_end = hunk.end < end && hunk.end->kind == PATCH_AT_END;
    *next = hunk.end + hunk.at_end;
    return hunk;
}

/* A file keeps its last line end, or its lack of one, unless the patch says otherwise. */
static bool wants_last_line_end(const struct patch_file *change, bool had)
{
    for (size_t i = change->count; i-- > 1;)
        if (change->lines[i].kind == PATCH_NO_NEWLINE)
            return change->lines[i - 1].kind == PATCH_REMOVE;
    return had;
}

static void create(const struct patch_file *change, struct buffer *file)
{
    size_t count = change->count;
    while (count > 0 && change->lines[count - 1].kind != PATCH_ADD)
        count--;
    for (const struct patch_line *line = change->lines; line < change->lines + count; line++) {
        if (line->kind == PATCH_ADD || line->kind == PATCH_BLANK) {
            buffer_append(file, line->text.data, line->text.size);
            buffer_put_u8(file, '\n');
        }
    }
    if (count > 0 && !wants_last_line_end(change, true))
        file->length--;
}

bool hunks_apply(const struct patch_file *change, struct buffer *file, int64_t *effort,
                 struct error *err)
{
    if (change->action == PATCH_CREATE) {
        create(change, file);
        return true;
    }
    struct span text = span_of_file(file);
    bool ended = text.size == 0 || text.data[text.size - 1] == '\n';
    /* After a CR, a lone LF would make that CR part of the line end. */
    if (!ended)
        buffer_append_text(file, text.data[text.size - 1] == '\r' ? "\r\n"
                                                                  : lines_end_at(text, text.size));
    struct target target = {file, span_of_file(file), .anchor = SIZE_MAX, .effort = effort};
    const struct patch_line *next = change->lines, *end = next + change->count;
    while (next < end)
        if (!apply(&target, next_hunk(&next, end), err))
            return false;
    if (target.text.size > 0 && !wants_last_line_end(change, ended))
        file->length -= strlen(lines_end_at(target.text, target.text.size));
    return true;
}
