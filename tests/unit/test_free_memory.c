/* How much memory the host has left for another session. */
#include "server/daemon/quotas/free_memory.h"

#include "common/file.h"
#include "common/limits.h"
#include "server/daemon/store/database.h"
#include "server/daemon/store/sql.h"
#include "server/machine/machine.h"
#include "tests/unit/unit.h"

#include <libgen.h>

static int make_root(void **state)
{
    *state = xstrdup("/tmp/deskbox-headroom-XXXXXX");
    return mkdtemp(*state) ? 0 : -1;
}

static int remove_root(void **state)
{
    AUTO_FREE char *root = *state;
    struct error err;
    return file_remove_tree(root, &err) ? 0 : -1;
}

static void put(const char *root, const char *name, const char *text)
{
    AUTO_FREE char *path = xasprintf("%s/%s", root, name);
    AUTO_FREE char *copy = xstrdup(path);
    struct error err;
    assert_true(file_make_folder(dirname(copy), 0700, &err));
    assert_true(file_replace(AT_FDCWD, path, 0600, text, strlen(text), &err));
}

static void test_the_tightest_of_host_and_cgroups_counts(void **state)
{
    const char *root = *state;
    assert_int_equal(free_memory_available(root), UINT64_MAX);
    put(root, "proc/meminfo", "MemTotal: 9000 kB\nMemFree:  10 kB\nMemAvailable:    4000 kB\n");
    assert_int_equal(free_memory_available(root), 4000 * KIB);

    put(root, "proc/self/cgroup", "5:cpu:/other\n4:memory:/box\n0::/unit/server\n");
    put(root, "sys/fs/cgroup/unit/server/memory.max", "max\n");
    put(root, "sys/fs/cgroup/memory/box/memory.limit_in_bytes", "9223372036854771712\n");
    assert_int_equal(free_memory_available(root), 4000 * KIB);

    put(root, "sys/fs/cgroup/unit/memory.max", "900000\n");
    put(root, "sys/fs/cgroup/unit/memory.current", "800000\n");
    put(root, "sys/fs/cgroup/unit/memory.stat", "anon 1\nactive_file 2\ninactive_file 50000\n");
    assert_int_equal(free_memory_available(root), 150000);

    put(root, "sys/fs/cgroup/memory/memory.limit_in_bytes", "70000\n");
    put(root, "sys/fs/cgroup/memory/memory.usage_in_bytes", "60000\n");
    put(root, "sys/fs/cgroup/memory/memory.stat", "inactive_file 1\ntotal_inactive_file 5000\n");
    assert_int_equal(free_memory_available(root), 15000);
    put(root, "sys/fs/cgroup/memory/memory.usage_in_bytes", "99000\n");
    assert_int_equal(free_memory_available(root), 0);
}

/* Against this host's real memory, so by a wide margin. */
static void test_sessions_that_are_starting_count(void **state)
{
    struct error err;
    struct database *database = database_open(uv_default_loop(), *state, &err);
    uint64_t each = machine_expected_memory(ISOLATION_CONTAINER, "large");
    size_t too_many = 4 * free_memory_available("") / each + 100;
    assert_true(free_memory_admit(database, ISOLATION_CONTAINER, "small", 1, &err));
    assert_false(free_memory_admit(database, ISOLATION_CONTAINER, "large", too_many, &err));
    assert_int_equal(err.code, ERROR_AT_CAPACITY);

    assert_true(database_run(
        database,
        "WITH ids(id) AS (SELECT 1 UNION SELECT id + 1 FROM ids WHERE id < ?)"
        " INSERT INTO sessions SELECT id, '', '', 'running', ? FROM ids",
        json_pack("[I {ss ss}]", (json_int_t)too_many, "isolation", "container", "size", "large"),
        &err));
    assert_true(free_memory_admit(database, ISOLATION_CONTAINER, "small", 1, &err));
    assert_true(database_run(database, "UPDATE sessions SET state = 'starting'", NULL, &err));
    assert_false(free_memory_admit(database, ISOLATION_CONTAINER, "small", 1, &err));
    assert_contains(err.message, "can spare 0");
    database_close(database);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_the_tightest_of_host_and_cgroups_counts),
        cmocka_unit_test(test_sessions_that_are_starting_count),
    };
    return cmocka_run_group_tests(tests, make_root, remove_root);
}
