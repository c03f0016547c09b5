#include "server/worker/editor/patch.h"

#include "common/text.h"

#define QUOTED_MAX 120

struct parser {
    struct patch *patch;
    bool one_file; /* its action and path were given apart from the text */
    bool begun, ended;
    size_t number;      /* of the line */
    size_t lines_taken; /* of the patch's */
};

static const char *const HEADERS[] = {
    [PATCH_CREATE] = "*** Add File:",
    [PATCH_UPDATE] = "*** Update File:",
    [PATCH_DELETE] = "*** Delete File:",
};

static bool refuse(const struct parser *parser, struct span line, const char *why,
                   struct error *err)
{
    AUTO_FREE char *quoted = xstrndup(line.data, line.size);
    return error_set(err, ERROR_BAD_REQUEST, "line %zu of the patch %s: %.*s", parser->number, why,
                     (int)text_fitting(quoted, QUOTED_MAX), quoted);
}

static bool is_marker(struct span line, const char *marker)
{
    return span_equal(span_trim_end(line), span_of(marker));
}

static struct patch_file *current_file(const struct parser *parser)
{
    struct patch *patch = parser->patch;
    return patch->count ? &patch->files[patch->count - 1] : NULL;
}

static void add_file(struct parser *parser, enum patch_action action, struct span path)
{
    struct patch *patch = parser->patch;
    patch->files[patch->count++] = (struct patch_file){.action = action,
                                                       .path = xstrndup(path.data, path.size),
                                                       .lines = patch->lines + parser->lines_taken};
}

static bool add_line(struct parser *parser, enum patch_line_kind kind, struct span text)
{
    parser->patch->lines[parser->lines_taken++] = (struct patch_line){kind, text, parser->number};
    current_file(parser)->count++;
    return true;
}

static bool take_header(struct parser *parser, enum patch_action action, struct span line,
                        struct span path, struct error *err)
{
    const struct patch_file *file = current_file(parser);
    if (parser->one_file)
        return (file->count == 0 && action == file->action) ||
               refuse(parser, line, "starts another change, and this one is for one file", err);
    if (path.size == 0)
        return refuse(parser, line, "names no file", err);
    if (parser->patch->count == PATCH_FILES_MAX)
        return error_set(err, ERROR_TOO_LARGE, "a patch changes at most %d files", PATCH_FILES_MAX);
    add_file(parser, action, path);
    return true;
}

/* Models also write "@@ name @@", and a unified diff's "@@ -1,2 +1,3 @@ name". */
static struct span anchor_of(struct span rest)
{
    rest = span_trim(rest);
    const char *close = memmem(rest.data, rest.size, "@@", 2);
    if (close && *rest.data == '-')
        return span_trim(span_from(rest, (size_t)(close - rest.data) + 2));
    if (close && close + 2 == rest.data + rest.size)
        rest.size -= 2;
    return span_trim(rest);
}

/* A unified diff's "--- a/file" and "+++ b/file" would read as a line to remove and one to add. */
static void drop_unified_header(struct parser *parser)
{
    struct patch_file *file = current_file(parser);
    if (file->count != 2 || file->lines[0].kind != PATCH_REMOVE || file->lines[1].kind != PATCH_ADD)
        return;
    struct span old = file->lines[0].text, new = file->lines[1].text;
    if (span_skip(&old, "-- ") && span_skip(&new, "++ ")) {
        file->count = 0;
        parser->lines_taken -= 2;
    }
}

static bool take_body(struct parser *parser, struct span line, struct error *err)
{
    struct patch_file *file = current_file(parser);
    struct span rest = line;
    if (line.size == 0)
        return !file || file->count == 0 || add_line(parser, PATCH_BLANK, line);
    if (!file)
        return refuse(parser, line,
                      "should be *** Add File:, *** Update File: or *** Delete File:", err);
    if (is_marker(line, "*** End of File"))
        return add_line(parser, PATCH_AT_END, line);
    if (span_skip(&rest, "\\ No newline"))
        return add_line(parser, PATCH_NO_NEWLINE, line);
    if (span_skip(&rest, "@@")) {
        drop_unified_header(parser);
        return add_line(parser, PATCH_ANCHOR, anchor_of(rest));
    }
    if (file->action != PATCH_DELETE && span_skip(&rest, "+"))
        return add_line(parser, PATCH_ADD, rest);
    if (file->action == PATCH_CREATE)
        return refuse(parser, line, "is part of a new file, and must start with +", err);
    if (span_skip(&rest, "-"))
        return add_line(parser, PATCH_REMOVE, rest);
    if (file->action == PATCH_DELETE)
        return refuse(parser, line, "follows a file that is to be deleted", err);
    if (span_skip(&rest, " "))
        return add_line(parser, PATCH_KEEP, rest);
    return refuse(parser, line, "must start with a space, +, - or @@", err);
}

/* What surrounds a patch, such as a here-document or a Markdown fence, is passed over. */
static bool take_line(struct parser *parser, struct span line, struct error *err)
{
    struct patch_file *file = current_file(parser);
    struct span rest = line;
    bool inside = parser->begun && !parser->ended;
    if (is_marker(inside ? line : span_trim(line), "*** Begin Patch")) {
        parser->begun = true;
        parser->ended = false;
        return true;
    }
    if (!inside)
        return !span_skip(&rest, "*** ") || is_marker(line, "*** End Patch") ||
               refuse(parser, line, "is not between *** Begin Patch and *** End Patch", err);
    if (is_marker(line, "*** End Patch")) {
        parser->ended = true;
        return true;
    }
    for (enum patch_action action = PATCH_CREATE; action <= PATCH_DELETE; action++)
        if (span_skip(&rest, HEADERS[action]))
            return take_header(parser, action, line, span_trim(rest), err);
    if (!span_skip(&rest, "*** Move to:"))
        return take_body(parser, line, err);

    rest = span_trim(rest);
    if (!file || file->action != PATCH_UPDATE || file->move_to || rest.size == 0)
        return refuse(parser, line, "must follow *** Update File:, and name a file", err);
    file->move_to = xstrndup(rest.data, rest.size);
    return true;
}

static bool has_change(const struct patch_file *file)
{
    for (size_t i = 0; i < file->count; i++)
        if (file->lines[i].kind == PATCH_ADD || file->lines[i].kind == PATCH_REMOVE)
            return true;
    return file->action != PATCH_UPDATE || file->move_to;
}

static bool parse(struct parser *parser, struct span text, struct error *err)
{
    const struct patch *patch = parser->patch;
    text = span_from(text, text_bom_size(text.data, text.size));
    for (struct span line; lines_next(&text, &line);) {
        parser->number++;
        if (!take_line(parser, line, err))
            return false;
    }
    if (!parser->begun)
        return error_set(err, ERROR_BAD_REQUEST, "a patch starts with *** Begin Patch");
    if (!parser->ended && !parser->one_file)
        return error_set(err, ERROR_BAD_REQUEST,
                         "the patch lacks *** End Patch, so it may have been cut short");
    for (size_t i = 0; i < patch->count; i++)
        if (!has_change(&patch->files[i]))
            return error_set(err, ERROR_BAD_REQUEST, "the patch adds and removes no line of %.300s",
                             patch->files[i].path);
    return patch->count > 0 || error_set(err, ERROR_BAD_REQUEST, "the patch names no file");
}

bool patch_parse(struct patch *patch, struct span text, struct error *err)
{
    patch->lines = xcalloc(lines_count(text) + 1, sizeof(*patch->lines));
    return parse(&(struct parser){patch}, text, err);
}

bool patch_parse_file(struct patch *patch, enum patch_action action, const char *path,
                      struct span text, struct error *err)
{
    struct parser parser = {patch, .one_file = true, .begun = true};
    patch->lines = xcalloc(lines_count(text) + 1, sizeof(*patch->lines));
    add_file(&parser, action, span_of(path));
    return parse(&parser, text, err);
}

void patch_clear(struct patch *patch)
{
    for (size_t i = 0; i < patch->count; i++) {
        free(patch->files[i].path);
        free(patch->files[i].move_to);
    }
    free(patch->lines);
    *patch = (struct patch){0};
}
