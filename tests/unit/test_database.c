/* When the database reads its whole file, and which of its tokens count. */
#include "server/daemon/store/database.h"

#include "common/file.h"
#include "common/limits.h"
#include "server/daemon/store/sql.h"
#include "server/daemon/store/tokens.h"
#include "tests/unit/unit.h"

#include <sqlite3.h>
#include <sys/stat.h>

struct store {
    char folder[32], *path;
    struct database *database;
    struct error err;
};

static int checks_made;

static int on_statement(unsigned type, void *owner, void *statement, void *sql)
{
    checks_made += strstr(sql, "quick_check") != NULL;
    return 0;
}

static int on_connect(sqlite3 *sqlite, char **message, const sqlite3_api_routines *api)
{
    return sqlite3_trace_v2(sqlite, SQLITE_TRACE_STMT, on_statement, NULL);
}

static int open_store(void **state)
{
    struct store *store = *state = NEW(struct store);
    *store = (struct store){"/tmp/deskbox-database-XXXXXX"};
    if (!mkdtemp(store->folder) || sqlite3_auto_extension((void (*)(void))on_connect) != SQLITE_OK)
        return -1;
    store->path = xasprintf("%s/deskbox.db", store->folder);
    store->database = database_open(uv_default_loop(), store->folder, &store->err);
    return store->database ? 0 : -1;
}

static int remove_store(void **state)
{
    AUTO_FREE struct store *store = *state;
    uv_run(uv_default_loop(), UV_RUN_DEFAULT);
    database_close(store->database);
    uv_run(uv_default_loop(), UV_RUN_DEFAULT);
    sqlite3_reset_auto_extension();
    free(store->path);
    return file_remove_tree(store->folder, &store->err) ? 0 : -1;
}

static void run(struct store *store, const char *sql)
{
    if (!database_run(store->database, sql, NULL, &store->err))
        fail_msg("%s: %s", sql, store->err.message);
}

static void test_only_anothers_write_has_the_file_checked(void **state)
{
    struct store *store = *state;
    struct stat file;
    run(store, "BEGIN");
    run(store, "INSERT INTO quotas VALUES ('large', zeroblob(5 << 20))");
    checks_made = 0;
    run(store, "COMMIT");
    uv_run(uv_default_loop(), UV_RUN_DEFAULT);
    assert_int_equal(stat(store->path, &file), 0);
    assert_true(file.st_size > (off_t)(5 * MIB)); /* so there was a checkpoint */
    assert_true(database_check(store->database, &store->err));
    assert_int_equal(checks_made, 0);

    assert_int_equal(utimensat(AT_FDCWD, store->path, (struct timespec[2]){0}, 0), 0);
    assert_true(database_check(store->database, &store->err));
    assert_true(checks_made > 0);
}

static void test_a_token_that_outlasts_its_session_is_refused(void **state)
{
    static const struct {
        const char *sql;
        bool good;
    } STEPS[] = {
        {"INSERT INTO sessions VALUES ('own', '', '', 'starting', '{}')", true},
        {"INSERT INTO sessions VALUES ('other', '', '', 'running', '{}')", true},
        {"UPDATE sessions SET state = 'ended' WHERE id = 'own'", false},
        {"UPDATE sessions SET state = 'paused' WHERE id = 'own'", true},
        {"UPDATE sessions SET state = 'failed' WHERE id = 'own'", false},
        {"DELETE FROM sessions WHERE id = 'own'", false},
    };
    struct store *store = *state;
    json_auto_t *minted = tokens_mint(
        store->database, json_pack("{ss ss ss}", "role", "agent", "project", "p", "session", "own"),
        NULL, 0, &store->err);
    for (size_t i = 0; i < ARRAY_SIZE(STEPS); i++) {
        struct token token;
        struct error err = {0};
        run(store, STEPS[i].sql);
        json_auto_t *document =
            tokens_document(store->database, json_get_string(minted, "id", ""), &err);
        bool accepted = tokens_authenticate(store->database, json_get_string(minted, "token", ""),
                                            &token, &err);
        assert_int_equal(document != NULL, STEPS[i].good);
        assert_int_equal(accepted, STEPS[i].good);
        assert_true(accepted || err.code == ERROR_UNAUTHORIZED);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_only_anothers_write_has_the_file_checked),
        cmocka_unit_test(test_a_token_that_outlasts_its_session_is_refused),
    };
    return cmocka_run_group_tests(tests, open_store, remove_store);
}
