#include "common/json.h"
#include "common/text.h"
#include "server/worker/editor/edit.h"
#include "server/worker/editor/hunks.h"
#include "server/worker/editor/view.h"
#include "tests/unit/unit.h"

#define BOM "\xef\xbb\xbf"
#define ROUNDS 2000

/* A file, a change, and the file afterwards. If that starts with "!", it is part of the error. */
struct row {
    const char *before, *change, *after, *new;
};

static void assert_outcome(const struct row *row, bool ok, struct buffer *file,
                           const struct error *err)
{
    if (*row->after == '!')
        assert_contains(ok ? "it succeeded" : err->message, row->after + 1);
    else
        assert_string_equal(ok ? buffer_text(file) : err->message, row->after);
}

static bool update(struct buffer *file, const char *diff, int64_t effort, struct error *err)
{
    CLEANUP(patch_clear) struct patch patch = {0};
    return patch_parse_file(&patch, PATCH_UPDATE, "file", span_of(diff), err) &&
           hunks_apply(patch.files, file, &effort, err);
}

#define CLASSES \
    "class A:\n  def f():\n    x\nclass B:\n  def g():\n    x\n  def f():\n    x\n    x\n"
#define CLASSES_WITH(a, b, c, d)                                                           \
    "class A:\n  def f():\n    " a "\nclass B:\n  def g():\n    " b "\n  def f():\n    " c \
    "\n    " d "\n"

static void test_hunks_as_models_write_them(void **state)
{
    static const struct row ROWS[] = {
        {"a\nb\nc\n", " a\n-b\n+B\n c", "a\nB\nc\n"},
        {"a\nb\n", "@@\r\n-a\r\n+A\r\n", "A\nb\n"},
        {BOM "a\r\nb", "@@\n-a\n+A\n b\n+c\n", BOM "A\r\nb\r\nc"},
        {"a\r\nb\nc\r\n", " a\n+1\n b\n+2\n c\n", "a\r\n1\r\nb\n2\nc\r\n"},
        {"a\n\nb\n", " a\n\n-b\n+B\n\n\n", "a\n\nB\n"},
        {"\ta  \n\xe2\x80\x9cq\xe2\x80\x9d\n", " a\n+new\n \"q\"\n",
         "\ta  \nnew\n\xe2\x80\x9cq\xe2\x80\x9d\n"},
        {"  x\nx\n", "-x\n+y\n", "  x\ny\n"},
        {"x\nx\n", "-x\n+y\n*** End of File\n", "x\ny\n"},
        {"x\nz\n", "-x\n+y\n*** End of File\n", "y\nz\n"},
        {"a\n", "@@\n+b\n", "a\nb\n"},
        {"", "+a\n", "a\n"},
        {"a\n", "-a\n", ""},
        {"a\nb\n", "@@ a\n+1\n", "a\n1\nb\n"},
        {"a\nb\n", "@@ a\n a\n+1\n", "a\n1\nb\n"},
        {"a\nb\nc\n", "@@\n-c\n+C\n@@\n-a\n+A\n", "A\nb\nC\n"},
        {"a\nb\nc\n", "@@\n-a\n+A\n b\n@@\n b\n-c\n+C\n", "A\nb\nC\n"},
        {"a\nb", "--- a/f\n+++ b/f\n@@ -2 +2 @@\n-b\n\\ No newline at end of file\n+B\n", "a\nB\n"},
        {"-- a\n", "--- a\n+++ b\n", "++ b\n"},
        {"a\n", "*** Begin Patch\n*** Update File: f\n-a\n+ *** End Patch\n*** End Patch",
         " *** End Patch\n"},
        {CLASSES, "@@ class B\n@@   def f():\n-    x\n+    1\n", CLASSES_WITH("x", "x", "1", "x")},
        {CLASSES, "@@ def g(): @@\n-    x\n+    1\n", CLASSES_WITH("x", "1", "x", "x")},
        {CLASSES, "@@ class B:\n+  y\n   def g():\n     x\n@@ class B:\n-    x\n+    2\n",
         "class A:\n  def f():\n    x\nclass B:\n  y\n  def g():\n    x\n  def f():\n    2\n    "
         "x\n"},
        {CLASSES, "@@ class B:\n-    x\n+    1\n@@ class A:\n-    x\n+    2\n",
         CLASSES_WITH("2", "1", "x", "x")},
        {"a\nb\n", "@@ misquoted\n-b\n+B\n", "a\nB\n"},
        {CLASSES, "@@ class C:\n-    x\n+    1\n", "!several places"},
        {"a\n", "@@ nowhere\n+b\n", "!no line like this anchor, at line 1 of the patch: nowhere"},
        {"a\nb\n", "@@\n a\n-c\n", "!does not follow them, at line 3 of the patch: c"},
        {"a\nx\na\nb\nc\n", " a\n+1\n b\n-d\n", "!does not follow them, at line 4 of the patch: d"},
        {"a\nb\n", "@@\n+1\n z\n-b\n", "!not in the file, at line 3 of the patch: z"},
        {"a\n", " a\nb\n", "!line 2 of the patch must start with a space"},
        {"a\n", " a\n", "!adds and removes no line"},
        {"a\n", "-a\n*** Delete File: other\n", "!for one file"},
    };
    for (const struct row *row = ROWS; row < ROWS + ARRAY_SIZE(ROWS); row++) {
        AUTO_BUFFER struct buffer file = {0};
        struct error err;
        buffer_append_text(&file, row->before);
        assert_outcome(row, update(&file, row->change, HUNKS_EFFORT, &err), &file, &err);
    }
}

static void test_a_whole_patch(void **state)
{
    CLEANUP(patch_clear) struct patch patch = {0};
    AUTO_BUFFER struct buffer file = {0};
    struct error err;
    assert_true(
        patch_parse(&patch,
                    span_of("apply_patch <<'EOF'\n*** Begin Patch\n*** Add File: a b\n+1\n\n"
                            "+2\n\n*** Update File: c\n*** Move to: d\n*** Delete File: e\n"
                            "*** End Patch\nEOF\n"),
                    &err));
    assert_int_equal(patch.count, 3);
    assert_string_equal(patch.files[0].path, "a b");
    assert_string_equal(patch.files[1].move_to, "d");
    assert_int_equal(patch.files[2].action, PATCH_DELETE);
    assert_true(hunks_apply(patch.files, &file, &(int64_t){HUNKS_EFFORT}, &err));
    assert_string_equal(buffer_text(&file), "1\n\n2\n");

    static const char *const BAD[][2] = {
        {"+x", "starts with *** Begin Patch"},
        {"*** Begin Patch\n*** Add File: a\n+x", "cut short"},
        {"*** Begin Patch\n*** End Patch", "names no file"},
        {"*** Begin Patch\n+x\n*** End Patch", "line 2 of the patch should be"},
        {"*** Begin Patch\n*** Add File: a\nx\n*** End Patch", "must start with +"},
        {"*** Begin Patch\n*** Delete File: a\n*** End Patch\n*** Delete File: b", "not between"},
    };
    for (size_t i = 0; i < ARRAY_SIZE(BAD); i++) {
        patch_clear(&patch);
        assert_false(patch_parse(&patch, span_of(BAD[i][0]), &err));
        assert_contains(err.message, BAD[i][1]);
    }
}

static void test_a_search_has_an_end(void **state)
{
    AUTO_BUFFER struct buffer file = {0}, diff = {0};
    for (int i = 0; i < 1000; i++) {
        buffer_append_text(&file, "a\na\n");
        buffer_append_text(&diff, " a\n");
    }
    buffer_append_text(&diff, "-b\n");
    struct error err;
    assert_false(update(&file, buffer_text(&diff), 100000, &err));
    assert_int_equal(err.code, ERROR_TOO_LARGE);
}

static void test_replacing(void **state)
{
    static const struct row ROWS[] = {
        {"a $1 b", "$1", "a \\0 b", "\\0"},
        {"a\r\nb\r\n", "a\nb", "1\r\n2\r\n3\r\n", "1\n2\n3"},
        {"a\r\nb\r\n", "\nb", "a\r\n", ""},
        {"a\nb\r\nc\nd\r\n", "a\nb\nc\nd", "a\nb\r\nC\nd\r\n", "a\nb\nC\nd"},
        {"a\r\nb\r\n", "a\r\n", "a\nb\r\n", "a\n"},
        {"a\rb\n", "b", "a\rc\r\nd\n", "c\r\nd"},
        {"aaa", "aa", "!more than once", "b"},
        {"x\r\n\r\n\ta\r\n\tb", "  a\n  b", "!line 3 has it with other white space", ""},
        {"a\tb", "a c", "!not found; read the file again", ""},
        {"a\tb", " ", "!not found; read the file again", ""},
        {"", "", "!empty", "x"},
    };
    for (const struct row *row = ROWS; row < ROWS + ARRAY_SIZE(ROWS); row++) {
        AUTO_BUFFER struct buffer file = {0};
        struct error err;
        buffer_append_text(&file, row->before);
        assert_outcome(row, edit_replace(&file, row->change, row->new, &(struct edited){0}, &err),
                       &file, &err);
    }
}

static void test_inserting(void **state)
{
    static const struct row ROWS[] = {
        {"", "0", "x\n", "x"},
        {BOM "a\r\n", "0", BOM "x\r\ny\r\na\r\n", "x\ny\n"},
        {"a\nb\n", "1", "a\n\nb\n", ""},
        {"a\r\nb", "2", "a\r\nb\r\nx", "x"},
        {"a\n", "2", "!the file has 1 lines", "x"},
    };
    for (const struct row *row = ROWS; row < ROWS + ARRAY_SIZE(ROWS); row++) {
        AUTO_BUFFER struct buffer file = {0};
        struct error err;
        buffer_append_text(&file, row->before);
        size_t line = (size_t)(*row->change - '0');
        assert_outcome(row, edit_insert(&file, line, row->new, &(struct edited){0}, &err), &file,
                       &err);
    }
}

/* A file as it was and as it should be, in one way of saving it, and the diff between them. */
struct sample {
    struct buffer before, after, diff;
};

static void sample_free(struct sample *sample)
{
    buffer_free(&sample->before);
    buffer_free(&sample->after);
    buffer_free(&sample->diff);
}

/* Lines are numbered, so each has one place. The first and the last are kept. */
static void sample_make(struct sample *sample, uint64_t *seed)
{
    static const char *const TAILS[] = {"", " ", "\t+", " caf\xe9", " @@", " *** End Patch", "\r."};
    const char *line_end = random_below(seed, 2) ? "\r\n" : "\n";
    const char *mark = random_below(seed, 2) ? BOM : "";
    size_t count = 2 + random_below(seed, 12);
    buffer_append_text(&sample->before, mark);
    buffer_append_text(&sample->after, mark);
    for (size_t i = 0; i < count; i++) {
        bool last = i + 1 == count, removed = i > 0 && !last && random_below(seed, 4) == 0;
        AUTO_FREE char *line =
            xasprintf("<%zu>%s", i, TAILS[random_below(seed, ARRAY_SIZE(TAILS))]);
        const char *end = last && random_below(seed, 2) ? "" : line_end;
        size_t added = last ? 0 : (i == 0) + random_below(seed, 3) / 2;
        buffer_printf(&sample->before, "%s%s", line, end);
        if (!removed)
            buffer_printf(&sample->after, "%s%s", line, end);
        if (removed || added)
            buffer_printf(&sample->diff, "@@\n%c%s\n", removed ? '-' : ' ', line);
        while (added-- > 0) {
            const char *new = TAILS[random_below(seed, ARRAY_SIZE(TAILS))];
            buffer_printf(&sample->after, "%s%s", new, line_end);
            buffer_printf(&sample->diff, "+%s\n", new);
        }
    }
}

static char *as_viewed(struct buffer *file)
{
    AUTO_BUFFER struct buffer text = {0};
    struct span rest = span_of_file(file), line;
    while (lines_next(&rest, &line))
        buffer_printf(&text, "%.*s%s", (int)line.size, line.data,
                      rest.data[-1] == '\n' ? "\n" : "");
    return xstrdup(buffer_text(&text));
}

static void test_a_patch_and_a_replacement_give_the_file_that_was_meant(void **state)
{
    uint64_t seed = 20;
    for (int round = 0; round < ROUNDS; round++) {
        CLEANUP(sample_free) struct sample sample = {0};
        sample_make(&sample, &seed);
        AUTO_BUFFER struct buffer file = {0};
        buffer_append(&file, sample.before.data, sample.before.length);
        struct error err;
        assert_true(update(&file, buffer_text(&sample.diff), HUNKS_EFFORT, &err));
        assert_string_equal(buffer_text(&file), buffer_text(&sample.after));

        AUTO_FREE char *old = as_viewed(&sample.after), *new = as_viewed(&sample.before);
        if (strchr(old, '\r') || strchr(new, '\r'))
            continue;
        assert_true(edit_replace(&file, old, new, &(struct edited){0}, &err));
        assert_string_equal(buffer_text(&file), buffer_text(&sample.before));
    }
}

static void test_views_in_turn_give_the_whole_file(void **state)
{
    uint64_t seed = 21;
    for (int round = 0; round < ROUNDS; round++) {
        CLEANUP(sample_free) struct sample sample = {0};
        sample_make(&sample, &seed);
        AUTO_BUFFER struct buffer seen = {0};
        struct error err;
        for (size_t next = 1; next > 0;) {
            json_auto_t *view = view_lines(span_of_file(&sample.after), next, SIZE_MAX,
                                           20 + random_below(&seed, 40), &err);
            buffer_append_text(&seen, json_get_string(view, "text", NULL));
            next = json_get_boolean(view, "truncated", false)
                       ? (size_t)json_get_integer(view, "last_line", 0) + 1
                       : 0;
        }
        AUTO_FREE char *plain = as_viewed(&sample.after);
        json_auto_t *whole = json_lossy_text(plain);
        assert_string_equal(buffer_text(&seen), json_string_value(whole));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_hunks_as_models_write_them),
        cmocka_unit_test(test_a_whole_patch),
        cmocka_unit_test(test_a_search_has_an_end),
        cmocka_unit_test(test_replacing),
        cmocka_unit_test(test_inserting),
        cmocka_unit_test(test_a_patch_and_a_replacement_give_the_file_that_was_meant),
        cmocka_unit_test(test_views_in_turn_give_the_whole_file),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
