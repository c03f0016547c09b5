/* Parses a patch in the V4A format, which OpenAI's models write; docs/vendors.md describes it. */
#pragma once

#include "common/error.h"
#include "server/worker/editor/lines.h"

#define PATCH_FILES_MAX 100

enum patch_action {
    PATCH_CREATE,
    PATCH_UPDATE,
    PATCH_DELETE,
};

enum patch_line_kind {
    PATCH_KEEP,
    PATCH_REMOVE,
    PATCH_ADD,
    PATCH_BLANK,      /* an empty line, which is a kept one unless it only ends a hunk */
    PATCH_ANCHOR,     /* "@@": begins a hunk, and may name a line that comes before it */
    PATCH_AT_END,     /* "*** End of File" */
    PATCH_NO_NEWLINE, /* "\ No newline at end of file" */
};

struct patch_line {
    enum patch_line_kind kind;
    struct span text; /* in the patch, without its mark */
    size_t number;
};

struct patch_file {
    enum patch_action action;
    char *path;
    char *move_to; /* or NULL */
    const struct patch_line *lines;
    size_t count;
};

/* It borrows the text that it was parsed from. */
struct patch {
    struct patch_file files[PATCH_FILES_MAX];
    size_t count;
    struct patch_line *lines;
};

/* Both fill a zeroed patch, which is to be cleared whatever the outcome. The first takes all from
 * "*** Begin Patch" to "*** End Patch", and the second the lines for one file. */
bool patch_parse(struct patch *patch, struct span text, struct error *err);
bool patch_parse_file(struct patch *patch, enum patch_action action, const char *path,
                      struct span text, struct error *err);
void patch_clear(struct patch *patch);
