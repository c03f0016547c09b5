/* A model's patch with the file that it is for, and a picture file from a guest. */
#include "server/worker/editor/hunks.h"
#include "server/worker/editor/image.h"
#include "server/worker/editor/view.h"
#include "tests/fuzz/targets.h"

#include <string.h>

#define EFFORT 1000000

/* A patch changes the number of lines by what it adds and removes. A last line that is empty and
 * has no line end does not count as one. */
static void apply(const struct patch_file *change, struct reader contents)
{
    AUTO_BUFFER struct buffer file = {0};
    if (change->action == PATCH_UPDATE)
        buffer_append(&file, contents.data, contents.remaining);
    size_t expected = lines_count(span_of_file(&file));
    for (size_t i = 0; i < change->count; i++) {
        expected += change->lines[i].kind == PATCH_ADD;
        expected -= change->lines[i].kind == PATCH_REMOVE;
    }
    int64_t effort = EFFORT;
    struct error err;
    if (change->action == PATCH_DELETE || !hunks_apply(change, &file, &effort, &err))
        return;
    size_t count = lines_count(span_of_file(&file));
    REQUIRE(change->action == PATCH_CREATE || count == expected || count + 1 == expected);
    json_auto_t *view =
        view_decode(&file, &err) ? view_lines(span_of_file(&file), 1, 9, 40, &err) : json_object();
    REQUIRE(view);
}

/* The patch, a NUL, and the file. */
static void run_patch(struct reader input)
{
    AUTO_FREE char *text = text_of(input);
    reader_slice(&input, MIN(strlen(text) + 1, input.remaining));
    for (int whole = 0; whole < 2; whole++) {
        CLEANUP(patch_clear) struct patch patch = {0};
        struct error err;
        bool parsed = whole ? patch_parse(&patch, span_of(text), &err)
                            : patch_parse_file(&patch, PATCH_UPDATE, "file", span_of(text), &err);
        REQUIRE(!parsed || whole || patch.count == 1);
        for (size_t i = 0; parsed && i < patch.count; i++)
            apply(&patch.files[i], input);
    }
}

static void run_image(struct reader input)
{
    AUTO_BUFFER struct buffer file = {0};
    buffer_append(&file, input.data, input.remaining);
    struct error err;
    json_auto_t *view = image_format(&file) ? image_view(&file, &err) : NULL;
    REQUIRE(json_integer_value(json_object_get(view, "width")) <= IMAGE_EDGE_MAX);
    REQUIRE(json_integer_value(json_object_get(view, "height")) <= IMAGE_EDGE_MAX);
}

/* clang-format off */
const struct target patch_target = {"patch", run_patch, SEEDS(
    SEED("*** Begin Patch\n*** Add File: a\n+x\n\n+y\n*** Delete File: b\n*** Update File: c\n*** Move to: d\n@@ class A\n@@ def f\n one\n\n-two\n+2\n@@\n+end\n*** End of File\n*** End Patch\n"
         "\0" "\xef\xbb\xbf" "class A:\r\n def f():\r\n one\r\n\r\n two"),
    SEED("--- a\n+++ b\n@@ -1,2 +1,2 @@\n-\"a\"\n\\ No newline at end of file\n+b\n" "\0" "x\n\xe2\x80\x9c" "a\xe2\x80\x9d"))};

const struct target image_target = {"image", run_image, SEEDS(
    SEED("\x89\x50\x4e\x47\x0d\x0a\x1a\x0a\x00\x00\x00\x0d\x49\x48\x44\x52\x00\x00\x00\x02\x00\x00\x00\x02\x08\x00\x00\x00\x00\x57\xdd\x52\xf8\x00\x00\x00\x0e\x49\x44\x41"
         "\x54\x78\x9c\x63\x60\x60\x60\x60\x60\x00\x00\x00\x06\x00\x01\x72\x82\x99\xea\x00\x00\x00\x00\x49\x45\x4e\x44\xae\x42\x60\x82"),
    SEED("\xff\xd8\xff\xe0\x00\x10\x4a\x46\x49\x46\x00\x01\x01\x00\x00\x01\x00\x01\x00\x00\xff\xdb\x00\x43\x00\x08\x06\x06\x07\x06\x05\x08\x07\x07\x07\x09\x09\x08\x0a\x0c"
         "\x14\x0d\x0c\x0b\x0b\x0c\x19\x12\x13\x0f\x14\x1d\x1a\x1f\x1e\x1d\x1a\x1c\x1c\x20\x24\x2e\x27\x20\x22\x2c\x23\x1c\x1c\x28\x37\x29\x2c\x30\x31\x34\x34\x34\x1f\x27"
         "\x39\x3d\x38\x32\x3c\x2e\x33\x34\x32\xff\xc0\x00\x0b\x08\x00\x02\x00\x02\x01\x01\x11\x00\xff\xc4\x00\x14\x00\x01\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00"
         "\x00\x00\x00\x08\xff\xc4\x00\x14\x10\x01\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\xff\xda\x00\x08\x01\x01\x00\x00\x3f\x00\x3f\xbf\xff\xd9"),
    SEED("\x47\x49\x46\x38\x37\x61\x02\x00\x02\x00\x81\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x2c\x00\x00\x00\x00\x02\x00\x02\x00\x00\x08\x06\x00\x01\x08"
         "\x04\x10\x10\x00\x3b"),
    SEED("\x52\x49\x46\x46\x1a\x00\x00\x00\x57\x45\x42\x50\x56\x50\x38\x4c\x0e\x00\x00\x00\x2f\x01\x40\x00\x00\x07\x10\x11\xfd\x0f\x44\x44\xff\x03"))};
/* clang-format on */
