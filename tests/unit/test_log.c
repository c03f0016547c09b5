/* The log's formats, and what is masked in them. */
#include "tests/unit/unit.h"

#include "common/file.h"
#include "common/json.h"
#include "common/log.h"
#include "common/text.h"

#include <limits.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

static int real_stderr;

static int capture(void **state)
{
    AUTO_CLOSE int file = memfd_create("log", 0);
    real_stderr = dup(STDERR_FILENO);
    dup2(file, STDERR_FILENO);
    unsetenv("JOURNAL_STREAM");
    log_set_format(LOG_FORMAT_TEXT);
    log_set_session("");
    log_init("server");
    return 0;
}

static int release(void **state)
{
    dup2(real_stderr, STDERR_FILENO);
    return close(real_stderr);
}

static const char *logged(void)
{
    static char text[2 * PIPE_BUF];
    ssize_t size = pread(STDERR_FILENO, text, sizeof(text) - 1, 0);
    assert_true(size >= 0 && ftruncate(STDERR_FILENO, 0) == 0);
    lseek(STDERR_FILENO, 0, SEEK_SET);
    text[size] = '\0';
    return text;
}

static void a_child_takes_the_format_and_names_its_session(void **state)
{
    log_set_format(LOG_FORMAT_JSON);
    log_init("worker");
    log_set_session("local-a");
    log_warning("a \"b\"");
    assert_contains(logged(), "Z\",\"level\":\"warning\",\"process\":\"worker\","
                              "\"session\":\"local-a\",\"message\":\"a \\\"b\\\"\"}\n");
}

static void tokens_are_masked(void **state)
{
    log_session(LOG_LEVEL_ERROR, "local-b", "GET /a?token=dbx_abc234&b=dbx_z");
    assert_contains(logged(), " error server: session local-b: GET /a?token=dbx_******&b=dbx_*\n");
}

static void any_bytes_make_one_line_of_json(void **state)
{
    uint64_t seed = 1;
    log_set_format(LOG_FORMAT_JSON);
    for (int round = 0; round < 500; round++) {
        char message[1500] = "", session[200] = "";
        random_fill(&seed, session, random_below(&seed, sizeof(session)));
        random_fill(&seed, message, random_below(&seed, sizeof(message)));
        if (round == 0)
            memset(message, '"', sizeof(message) - 1);
        log_session(LOG_LEVEL_INFO, session, "%s", message);

        const char *line = logged();
        struct error err;
        json_auto_t *entry = json_parse(line, strlen(line), &err);
        assert_non_null(json_get_string(entry, "message", NULL));
        assert_ptr_equal(strchr(line, '\n'), line + strlen(line) - 1);
        assert_true(strlen(line) <= PIPE_BUF);
    }
}

static void only_the_journal_gets_priorities(void **state)
{
    struct stat status;
    fstat(STDERR_FILENO, &status);
    for (uintmax_t other = 0; other < 2; other++) {
        AUTO_FREE char *stream =
            xasprintf("%ju:%ju", (uintmax_t)status.st_dev, status.st_ino + other);
        setenv("JOURNAL_STREAM", stream, 1);
        log_init("server");
        log_error("x");
        assert_int_equal(text_after(logged(), "<3>") == NULL, other);
    }
}

static void another_programs_lines_become_entries(void **state)
{
    int ends[2];
    assert_true(pipe(ends) == 0 && file_write_all(ends[1], "one\r\ntwo", 8));
    close(ends[1]);
    log_set_format(LOG_FORMAT_BRIEF);
    log_lines(LOG_LEVEL_INFO, ends[0]);
    assert_string_equal(logged(), "server: one\nserver: two\n");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(a_child_takes_the_format_and_names_its_session, capture,
                                        release),
        cmocka_unit_test_setup_teardown(tokens_are_masked, capture, release),
        cmocka_unit_test_setup_teardown(any_bytes_make_one_line_of_json, capture, release),
        cmocka_unit_test_setup_teardown(only_the_journal_gets_priorities, capture, release),
        cmocka_unit_test_setup_teardown(another_programs_lines_become_entries, capture, release),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
