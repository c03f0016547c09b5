/* The command line's options and examples, and what it lets through to a terminal. */
#include "tests/unit/unit.h"

#include "common/text.h"
#include "server/cli/flags.h"
#include "server/cli/suggest.h"
#include "server/cli/terminal.h"
#include "server/cli/verbs.h"

#include <wordexp.h>

static void check_example(const struct command *command, const struct verb *verb)
{
    const char *whole = verb->example ? verb->example : "";
    if (!*whole)
        fail_msg("%s %s has no example", command->name, verb->name);
    AUTO_FREE char *line = xstrndup(whole, strcspn(whole, "<>|"));
    wordexp_t example;
    assert_int_equal(wordexp(line, &example, WRDE_NOCMD | WRDE_UNDEF), 0);
    AUTO_FREE char **words = xcalloc(example.we_wordc + 1, sizeof(*words));
    memcpy(words, example.we_wordv, example.we_wordc * sizeof(*words));
    flags_take(words, "--json");

    struct error err;
    assert_string_equal(words[0], "deskbox");
    assert_ptr_equal(command_find(words[1]), command);
    assert_ptr_equal(command_verb(command, words[2]), verb);
    json_auto_t *options = verb_parse(verb, words + 2 + command_has_verbs(command), &err);
    if (!options)
        fail_msg("%s: %s", whole, err.message);
    wordfree(&example);
}

static void every_verb_has_an_example_that_it_accepts(void **state)
{
    static const char *const VARIABLES[] = {"ID",       "APPROVAL", "DOWNLOAD",
                                            "SNAPSHOT", "TOKEN_ID", "PORT_ID"};
    for (size_t i = 0; i < ARRAY_SIZE(VARIABLES); i++)
        setenv(VARIABLES[i], "local-abc", 1);
    size_t count = 0;
    for (const struct command *const *command = COMMANDS; *command; command++)
        for (const struct verb *verb = (*command)->verbs; verb && verb->name; verb++, count++)
            check_example(*command, verb);
    assert_true(count > 50);
}

static void an_approval_is_remembered_only_on_request(void **state)
{
    static const char *const CASES[][2] = {
        {NULL, NULL}, {"--remember=false", NULL}, {"--remember", "session"}};
    const struct verb *allow = command_verb(&APPROVAL_COMMAND, "allow");
    for (size_t i = 0; i < ARRAY_SIZE(CASES); i++) {
        struct error err;
        char *words[] = {"id", (char *)CASES[i][0], NULL};
        json_auto_t *body = verb_parse(allow, words, &err);
        json_auto_t *wanted = json_pack("{ss ss*}", "decision", "allow", "remember", CASES[i][1]);
        assert_true(allow->prepare(body, words + 1, &err));
        assert_true(json_equal(body, wanted));
    }
}

static const struct field FIELDS[] = {
    {"ttl_s", FIELD_INTEGER, .min = 1, 9},
    {"private", FIELD_BOOLEAN},
    {"label", FIELD_TEXT_LIST},
    {"env", FIELD_TEXT_OBJECT},
    {"policy", FIELD_TEXT | FIELD_OBJECT},
    {0},
};

static void options_become_fields(void **state)
{
    char *words[] = {"a",     "--ttl-s=3", "--private=False",    "--label", "--label", "--env",
                     "k=v=w", "--policy",  "{\"shell\": false}", "--",      "--b",     NULL};
    struct error err;
    json_auto_t *options = flags_read(FIELDS, words, &err);
    json_auto_t *wanted =
        json_pack("{si sb s[s] s{ss} s{sb}}", "ttl_s", 3, "private", false, "label", "--label",
                  "env", "k", "v=w", "policy", "shell", false);
    assert_true(json_equal(options, wanted));
    assert_string_equal(words[1], "--b");
    assert_null(words[2]);

    assert_null(flags_read(FIELDS, (char *[]){"--ttl-s", "10", NULL}, &err));
    assert_string_equal(err.message, "--ttl-s must be from 1 to 9, not 10");
    assert_null(flags_read(FIELDS, (char *[]){"--ttl=1", NULL}, &err));
    assert_string_equal(err.message, "there is no option --ttl; did you mean --ttl-s?");
}

static void any_words_give_options_or_a_reason(void **state)
{
    static char *const PIECES[] = {"--",    "--=",   "---",       "",        "--ttl-s", "7",
                                   "--env", "\xff=", "--private", "--label", "[]",      "--policy=",
                                   "=",     "-",     "--env==",   "--\xff"};
    uint64_t seed = 1;
    for (int round = 0; round < 5000; round++) {
        char *words[7] = {0};
        for (size_t i = random_below(&seed, ARRAY_SIZE(words)); i > 0; i--)
            words[i - 1] = PIECES[random_below(&seed, ARRAY_SIZE(PIECES))];
        struct error err = {0};
        json_auto_t *options = flags_read(FIELDS, words, &err);
        assert_true(options ? fields_check(FIELDS, options, &err)
                            : err.code == ERROR_BAD_REQUEST && *err.message);
    }
}

static const char *suggested(const char *typed)
{
    struct suggestion best = {typed};
    for (const struct verb *verb = SESSION_COMMAND.verbs; verb->name; verb++)
        suggestion_offer(&best, verb->name);
    return best.word ? best.word : "";
}

static void only_what_is_close_is_suggested(void **state)
{
    assert_string_equal(suggested("lsit"), "list");
    assert_string_equal(suggested("CREATE"), "create");
    assert_string_equal(suggested("screen"), "screenshot");
    assert_string_equal(suggested("rm"), "delete");
    assert_string_equal(suggested("banana"), "");
    assert_string_equal(suggested(""), "");
}

static void hostile_text_cannot_drive_a_terminal(void **state)
{
    static const char TEXT[] = "a\033[2J\xc2\x9b\xe2\x80\xae\xff\0\rb\r\n\tü";
    AUTO_FREE char *cell = terminal_safe(TEXT, sizeof(TEXT) - 1, false);
    AUTO_FREE char *lines = terminal_safe(TEXT, sizeof(TEXT) - 1, true);
    assert_string_equal(cell, "a?[2J?????b???ü");
    assert_string_equal(lines, "a?[2J?????b\r\n\tü");

    uint64_t seed = 2;
    for (int round = 0; round < 2000; round++) {
        char bytes[40];
        random_fill(&seed, bytes, sizeof(bytes));
        size_t width = 1 + random_below(&seed, 30);
        AUTO_FREE char *safe = terminal_safe(bytes, sizeof(bytes), false);
        AUTO_FREE char *fitted = terminal_fit(safe, width);
        AUTO_FREE char *printable = xstrdup(fitted);
        text_make_printable(printable);
        assert_string_equal(fitted, printable);
        assert_true(terminal_width(fitted) <= width);
    }
}

static void widths_are_in_columns(void **state)
{
    assert_int_equal(terminal_width("日本e\xcc\x81"), 5);
    AUTO_FREE char *fitted = terminal_fit("日本語です", 6);
    assert_string_equal(fitted, "日本…");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_verb_has_an_example_that_it_accepts),
        cmocka_unit_test(an_approval_is_remembered_only_on_request),
        cmocka_unit_test(options_become_fields),
        cmocka_unit_test(any_words_give_options_or_a_reason),
        cmocka_unit_test(only_what_is_close_is_suggested),
        cmocka_unit_test(hostile_text_cannot_drive_a_terminal),
        cmocka_unit_test(widths_are_in_columns),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
