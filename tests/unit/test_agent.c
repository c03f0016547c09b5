/* The parts of the guest agent that only read and decide. tests/e2e covers the rest. */
#include "common/file.h"
#include "common/json.h"
#include "common/text.h"
#include "guest-desktop/agent/command.h"
#include "guest-desktop/agent/image.h"
#include "guest-desktop/agent/path.h"
#include "guest-desktop/agent/process_table.h"
#include "guest-desktop/agent/settings.h"
#include "tests/unit/unit.h"

#include <sys/mman.h>
#include <unistd.h>

static json_t *parse(const char *text)
{
    struct error err;
    json_t *value = json_parse(text, strlen(text), &err);
    assert_non_null(value);
    return value;
}

static void paths_start_at_home(void **state)
{
    static const char *const CASES[][2] = {
        {"/etc/hosts", "/etc/hosts"}, {"a/b", "/home/user/a/b"}, {"~/a", "/home/user/a"},
        {"~//a", "/home/user/a"},     {"~", "/home/user"},       {"~a", "/home/user/~a"},
    };
    struct error err;
    for (size_t i = 0; i < ARRAY_SIZE(CASES); i++) {
        json_auto_t *head = json_pack("{s:s}", "path", CASES[i][0]);
        AUTO_FREE char *path = path_from_head(head, &err);
        assert_string_equal(path, CASES[i][1]);
    }
    assert_null(path_from_head(NULL, &err));
    assert_int_equal(err.code, ERROR_BAD_REQUEST);
}

static void an_images_settings_reach_commands(void **state)
{
    static const char SETTINGS[] =
        "{\"workdir\": \"/usr\","
        " \"env\": {\"PATH\": \"/opt/bin\", \"HOME\": \"/app\", \"A\": \"b\", \"BAD\": 1}}";
    AUTO_CLOSE int file = memfd_create("settings", MFD_CLOEXEC);
    assert_true(file_write_all(file, SETTINGS, strlen(SETTINGS)));
    AUTO_FREE char *path = xasprintf("/proc/self/fd/%d", file);
    image_load(path);

    struct error err;
    json_auto_t *head = parse("{\"command\": \"true\", \"cwd\": \"lib\"}");
    AUTO_COMMAND struct command command;
    bool parsed = command_parse(&command, head, false, &err);
    AUTO_FREE char *at_home = image_resolve(&account_user, "~/a");
    image_load("/nonexistent");

    assert_true(parsed);
    assert_string_equal(command.cwd, "/usr/lib");
    assert_string_equal(at_home, "/home/user/a");
    assert_string_equal(json_get_string(command.variables, "PATH", ""),
                        "PATH=/home/user/.local/bin:/opt/bin");
    assert_string_equal(json_get_string(command.variables, "HOME", ""), "HOME=/home/user");
    assert_string_equal(json_get_string(command.variables, "A", ""), "A=b");
    assert_null(json_object_get(command.variables, "BAD"));
}

static void names_become_safe(void **state)
{
    static const char *const CASES[][2] = {
        {"Bericht März.csv", "Bericht März.csv"},
        {"../../.bashrc", "bashrc"},
        {"C:\\Users\\a.txt", "a.txt"},
        {"-rf", "rf"},
        {"a\nb\x1b.txt. ", "ab.txt"},
        {"a\xe2\x80\x8f.pdf", "a.pdf"},
        {"a\xff.txt", "a.txt"},
        {"..", "download"},
        {"", "download"},
    };
    for (size_t i = 0; i < ARRAY_SIZE(CASES); i++) {
        AUTO_FREE char *name = path_safe_name(CASES[i][0]);
        assert_string_equal(name, CASES[i][1]);
    }
}

static void any_name_becomes_one_short_valid_name(void **state)
{
    static const char *const PIECES[] = {".", "/",    "-",    " ",    "\\", "\n",
                                         "é", "日本", "\xf0", ".tar", "😀",  "abcdefgh"};
    uint64_t seed = 1;
    for (int round = 0; round < 3000; round++) {
        AUTO_BUFFER struct buffer given = {0};
        size_t first = round % 2 ? 0 : 5; /* without separators, names get long */
        for (size_t count = random_below(&seed, 120); count > 0; count--)
            buffer_append_text(&given,
                               PIECES[first + random_below(&seed, ARRAY_SIZE(PIECES) - first)]);
        buffer_append_text(&given, "x.csv");

        AUTO_FREE char *name = path_safe_name(buffer_text(&given));
        json_auto_t *utf8 = json_string(name);
        assert_non_null(utf8);
        assert_in_range(strlen(name), 1, 200);
        assert_null(strpbrk(name, "/\\\n"));
        assert_null(strchr(".- ", name[0]));
        assert_true(text_ends_with(name, ".csv"));
    }
}

static void numbers_go_before_the_extension(void **state)
{
    static const char *const CASES[][2] = {
        {"a.csv", "a (2).csv"}, {"a.tar.gz", "a (2).tar.gz"}, {"README", "README (2)"}};
    for (size_t i = 0; i < ARRAY_SIZE(CASES); i++) {
        AUTO_FREE char *name = path_numbered_name(CASES[i][0], 2);
        assert_string_equal(name, CASES[i][1]);
    }
}

static void a_process_name_cannot_forge_its_parent(void **state)
{
    struct process_entry entry;
    assert_true(process_entry_parse("42 (a) R 1 () T 17 42 42 0", &entry));
    assert_int_equal(entry.pid, 42);
    assert_int_equal(entry.parent, 17);
    assert_int_equal(entry.state, 'T');
    assert_string_equal(entry.name, "a) R 1 (");
    assert_false(process_entry_parse("42 (cut", &entry));
    assert_false(process_entry_parse("42 (cut)", &entry));
}

static void the_table_holds_this_process(void **state)
{
    AUTO_PROCESS_TABLE struct process_table table = process_table_read();
    const struct process_entry *self = process_table_find(&table, getpid());
    assert_non_null(self);
    assert_int_equal(self->parent, getppid());
}

static void descendants_follow_their_parents(void **state)
{
    /* The ancestor's own parent closes a circle, as a reused number could. */
    static const pid_t PAIRS[][2] = {{5, 30}, {30, 20}, {20, 10}, {10, 5}, {7, 1}};
    AUTO_PROCESS_TABLE struct process_table table = {0};
    for (size_t i = 0; i < ARRAY_SIZE(PAIRS); i++)
        process_table_add(&table,
                          &(struct process_entry){.pid = PAIRS[i][0], .parent = PAIRS[i][1]});
    AUTO_PROCESS_TABLE struct process_table below = process_table_below(&table, 10);
    assert_int_equal(below.count, 3);
    assert_int_equal(below.entries[0].pid, 20);
    assert_int_equal(below.entries[1].pid, 30);
    assert_int_equal(below.entries[2].pid, 5);
}

static void a_variable_replaces_the_desktops(void **state)
{
    json_auto_t *head = parse("{\"command\": \"ls\", \"env\": {\"HOME\": \"/a=b\"}}");
    AUTO_COMMAND struct command command;
    struct error err;
    assert_true(command_parse(&command, head, false, &err));
    assert_string_equal(command.argv[2], "ls");
    int homes = 0;
    for (char **entry = command.environment; *entry; entry++) {
        if (text_after(*entry, "HOME=")) {
            assert_string_equal(*entry, "HOME=/a=b");
            homes++;
        }
    }
    assert_int_equal(homes, 1);
}

static void bad_commands_are_named(void **state)
{
    static const char *const CASES[][2] = {
        {"{}", "either command or"},
        {"{\"argv\": []}", "non-empty argv"},
        {"{\"command\": \"a\", \"argv\": [\"b\"]}", "either command or"},
        {"{\"argv\": [\"a\", 1]}", "argv[1]"},
        {"{\"command\": \"a\", \"env\": {\"A=B\": \"\"}}", "A=B"},
        {"{\"command\": \"a\", \"env\": {\"A\": 1}}", "env.A"},
        {"{\"command\": \"a\", \"user\": \"browser\"}", "user must be"},
    };
    for (size_t i = 0; i < ARRAY_SIZE(CASES); i++) {
        json_auto_t *head = parse(CASES[i][0]);
        AUTO_COMMAND struct command command;
        struct error err;
        assert_false(command_parse(&command, head, false, &err));
        assert_int_equal(err.code, ERROR_BAD_REQUEST);
        assert_contains(err.message, CASES[i][1]);
    }
}

static void certificates_lose_their_armour(void **state)
{
    json_auto_t *found = settings_certificates(
        "note\n-----BEGIN CERTIFICATE-----\r\nQUJD\r\nREVG\r\n-----END CERTIFICATE-----\r\n"
        "-----BEGIN CERTIFICATE-----\nR0hJ\n-----END CERTIFICATE-----\n"
        "-----BEGIN CERTIFICATE-----\ncut");
    json_auto_t *expected = parse("[\"QUJDREVG\", \"R0hJ\"]");
    assert_true(json_equal(found, expected));
}

static void a_refused_hello_changes_nothing(void **state)
{
    static const char *const HEADS[] = {
        "{\"width\": 639, \"sudo\": true}",
        "{\"height\": 4294968096, \"sudo\": true}",
        "{\"ca_pem\": \"nonsense\", \"sudo\": true}",
    };
    CLEANUP(settings_free) struct settings settings = settings_default();
    CLEANUP(settings_free) struct settings before = settings_copy(&settings);
    for (size_t i = 0; i < ARRAY_SIZE(HEADS); i++) {
        json_auto_t *head = parse(HEADS[i]);
        struct error err;
        assert_false(settings_read_hello(&settings, head, &err));
        assert_true(settings_equal(&settings, &before));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(paths_start_at_home),
        cmocka_unit_test(an_images_settings_reach_commands),
        cmocka_unit_test(names_become_safe),
        cmocka_unit_test(any_name_becomes_one_short_valid_name),
        cmocka_unit_test(numbers_go_before_the_extension),
        cmocka_unit_test(a_process_name_cannot_forge_its_parent),
        cmocka_unit_test(the_table_holds_this_process),
        cmocka_unit_test(descendants_follow_their_parents),
        cmocka_unit_test(a_variable_replaces_the_desktops),
        cmocka_unit_test(bad_commands_are_named),
        cmocka_unit_test(certificates_lose_their_armour),
        cmocka_unit_test(a_refused_hello_changes_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
