/* The files of snapshots, and cgroups, as far as they can be tried without a guest. */
#include "common/file.h"
#include "common/json.h"
#include "common/limits.h"
#include "common/text.h"
#include "server/machine/cgroup.h"
#include "server/machine/disk.h"
#include "server/machine/jail.h"
#include "server/machine/manifest.h"
#include "server/machine/origin.h"
#include "server/machine/pages.h"
#include "server/machine/snapshot.h"
#include "tests/unit/unit.h"

#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#define FIXTURE SOURCE_DIR "/tests/fixtures/snapshot-1"
#define PAGE ((size_t)4096)

static int enter_folder(void **state)
{
    *state = xstrdup("/var/tmp/deskbox-test-XXXXXX");
    return mkdtemp(*state) && chdir(*state) == 0 ? 0 : -1;
}

static int remove_folder(void **state)
{
    struct error err;
    AUTO_FREE char *folder = *state;
    return chdir("/") == 0 && file_remove_tree(folder, &err) ? 0 : -1;
}

static void put(const char *path, const char *text)
{
    struct error err;
    assert_true(file_replace(AT_FDCWD, path, 0644, text, strlen(text), &err));
}

static void assert_file(const char *folder, const char *name, const char *expected)
{
    struct error err;
    AUTO_FREE char *path = xasprintf("%s/%s", folder, name);
    AUTO_BUFFER struct buffer text = {0};
    assert_true(file_read(AT_FDCWD, path, KIB, &text, &err));
    assert_string_equal(buffer_text(&text), expected);
}

static void test_a_snapshot_of_version_1_opens(void **state)
{
    struct error err;
    struct machine_image *image = machine_image_open(FIXTURE, &err);
    if (!image)
        fail_msg("%s", err.message);
    const json_t *description = machine_image_description(image);
    assert_string_equal(json_get_string(description, "machine_type", ""), "pc-q35-7.2");
    assert_int_equal(json_get_integer(description, "disk_mib", 0), 10240);

    AUTO_BUFFER struct buffer memory = {0};
    assert_true(
        file_read(AT_FDCWD, json_get_string(description, "memory", ""), MIB, &memory, &err));
    assert_int_equal(memory.length, 3 * PAGE);
    for (size_t i = 0; i < memory.length; i++)
        assert_int_equal(memory.data[i], "aB"[i / PAGE]);
    machine_image_free(image);
}

static void test_a_snapshot_for_another_host_names_the_cause(void **state)
{
    json_auto_t *newer = manifest_host_processor();
    json_array_append_new(json_object_get(newer, "flags"), json_string("avx9000"));
    const struct {
        json_t *change;
        const char *cause;
    } cases[] = {
        {json_pack("{si}", "version", 2), "a later version of Deskbox"},
        {json_pack("{si}", "link_version", 9), "version 9 of the link"},
        {json_pack("{ss}", "machine_type", "pc-q35-99.0"), "machine type pc-q35-99.0"},
        {json_pack("{ss}", "machine_type", "pc-q35-7.2,usb=on"), "which this QEMU lacks"},
        {json_pack("{si}", "memory_mib", 3000), "no VM of the snapshot's size"},
        {json_pack("{ss}", "isolation", "container"), "no VM of the snapshot's size"},
        {json_pack("{ss s{ss}}", "isolation", "kvm", "processor", "model", "Z80"), "processor Z80"},
        {json_pack("{ss sO}", "isolation", "kvm", "processor", newer), "with avx9000"},
    };
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        struct error err;
        json_auto_t *manifest = manifest_read(FIXTURE, &err);
        json_object_update_new(manifest, cases[i].change);
        assert_int_equal(json_dump_file(manifest, ORIGIN_MANIFEST, 0), 0);
        assert_false(machine_snapshot_check(".", &err));
        assert_int_equal(err.code, ERROR_UNSUPPORTED);
        assert_contains(err.message, cases[i].cause);
    }
}

static void test_a_cut_or_damaged_file_of_pages_is_refused(void **state)
{
    struct error err;
    AUTO_BUFFER struct buffer whole = {0};
    assert_true(file_read(AT_FDCWD, FIXTURE "/" ORIGIN_PAGES, MIB, &whole, &err));
    assert_int_equal(symlink(FIXTURE "/" ORIGIN_BASE_MEMORY, ORIGIN_BASE_MEMORY), 0);
    uint64_t seed = 1;
    for (int round = 0; round < 200; round++) {
        size_t place = random_below(&seed, 16);
        uint8_t flip = round % 2 ? 1 << random_below(&seed, 8) : 0;
        whole.data[place] ^= flip;
        AUTO_CLOSE int file = creat(ORIGIN_PAGES, 0600);
        assert_true(file_write_all(file, whole.data,
                                   flip ? whole.length : random_below(&seed, whole.length)));
        whole.data[place] ^= flip;
        assert_int_equal(pages_load(".", &err), -1);
        assert_contains(err.message, "the saved memory is");
    }
}

/* This process stands in for QEMU. */
static void test_exactly_the_changed_pages_are_saved(void **state)
{
    enum {
        PAGES = 3000
    };
    struct error err;
    AUTO_CLOSE int base = creat(ORIGIN_BASE_MEMORY, 0600);
    assert_int_equal(ftruncate(base, PAGES * PAGE), 0);
    assert_int_equal(pwrite(base, "base", 4, 7 * PAGE), 4);
    AUTO_CLOSE int memory = pages_load(".", &err);
    uint8_t *ram = mmap(NULL, PAGES * PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE, memory, 0);
    assert_memory_equal(ram + 7 * PAGE, "base", 4);

    uint64_t seed = 2;
    size_t changed = 0;
    for (size_t page = 8; page < PAGES; page++)
        if (random_below(&seed, 3) > 0 && ++changed)
            random_fill(&seed, ram + page * PAGE, PAGE);
    AUTO_CLOSE int file = open("saved", O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    assert_true(pages_save(getpid(), memory, NULL, file, &err));
    assert_int_equal(lseek(file, 0, SEEK_CUR), 16 + PAGES / 8 + changed * PAGE);

    assert_int_equal(rename("saved", ORIGIN_PAGES), 0);
    AUTO_CLOSE int loaded = pages_load(".", &err);
    uint8_t *child = mmap(NULL, PAGES * PAGE, PROT_READ, MAP_PRIVATE, loaded, 0);
    assert_int_equal(memcmp(child, ram, PAGES * PAGE), 0);

    assert_int_equal(madvise(ram, PAGES * PAGE, MADV_DONTNEED), 0);
    assert_int_not_equal(memcmp(child, ram, PAGES * PAGE), 0);
    assert_int_equal(lseek(file, 0, SEEK_SET), 0);
    assert_true(pages_restore(getpid(), memory, file, &err));
    assert_int_equal(memcmp(child, ram, PAGES * PAGE), 0);
    munmap(child, PAGES * PAGE);
    munmap(ram, PAGES * PAGE);
}

static void test_qemu_finds_an_overlay_sound(void **state)
{
    const uint64_t sizes[] = {MACHINE_DISK_MIN_MIB, 513, MACHINE_DISK_MAX_MIB};
    for (size_t i = 0; i < ARRAY_SIZE(sizes); i++) {
        struct error err;
        AUTO_BUFFER struct buffer said = {0};
        assert_true(disk_create_overlay(".", sizes[i], &err));
        assert_true(jail_run((const char *[]){"qemu-img", "check", DISK_OVERLAY, NULL}, false,
                             &said, &err));
        assert_true(
            jail_run((const char *[]){"qemu-img", "info", DISK_OVERLAY, NULL}, false, &said, &err));
        AUTO_FREE char *size = xasprintf("(%ju bytes)", (uintmax_t)(sizes[i] * MIB));
        assert_contains(buffer_text(&said), size);
    }
}

static void test_limits_in_a_made_up_subtree(void **state)
{
    struct error err;
    const char *subtree = *state;
    put("cgroup.controllers", "cpuset memory pids\n");
    assert_false(cgroup_check(subtree, &err));
    assert_contains(err.message, "Delegate=yes");
    if (setxattr(subtree, "user.delegate", "1", 1, 0) < 0) {
        print_message("# %s takes no extended attributes\n", subtree);
        skip();
    }
    assert_false(cgroup_check(subtree, &err));
    assert_contains(err.message, "without the cpu controller");
    put("cgroup.controllers", "cpuset cpu io memory pids\n");
    assert_true(cgroup_check(subtree, &err));
    assert_false(cgroup_is_enabled(subtree));

    AUTO_FREE char *us = xasprintf("%d", getpid());
    assert_true(cgroup_enable(subtree, &err));
    assert_file(subtree, "server/cgroup.procs", us);
    assert_file(subtree, "cgroup.subtree_control", "+cpu +memory +pids");
    put("cgroup.subtree_control", "cpu memory pids\n");
    assert_true(cgroup_is_enabled(subtree));

    assert_int_equal(mkdir("folder", 0700), 0);
    AUTO_FREE char *leaf =
        cgroup_create(subtree, "folder", &(struct cgroup_limits){2048, 250, 256}, &err);
    pid_t pid = jail_start(
        &(struct jail_spec){.argv = (const char *[]){"true", NULL}, .cgroup = leaf}, &err);
    assert_true(pid > 0);
    assert_int_equal(jail_wait(pid, 30000), 0);
    AUTO_FREE char *jail = xasprintf("%d", pid);
    assert_file(leaf, "cgroup.procs", jail);

    /* The kernel takes the files away with the controllers, as when the service restarts. */
    for (int start = 0; start < 2; start++) {
        assert_true(start == 0 || cgroup_enable(subtree, &err));
        assert_file(leaf, "memory.max", "2147483648");
        assert_file(leaf, "cpu.max", "250000 100000");
        assert_file(leaf, "pids.max", "256");
        assert_true(file_remove_tree(leaf, &err) && file_make_folder(leaf, 0700, &err));
    }
    assert_true(machine_clean_up("folder", &err));
    assert_int_equal(access(leaf, F_OK), -1);
}

#define IN_FOLDER(test) cmocka_unit_test_setup_teardown(test, enter_folder, remove_folder)

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_a_snapshot_of_version_1_opens),
        IN_FOLDER(test_a_snapshot_for_another_host_names_the_cause),
        IN_FOLDER(test_a_cut_or_damaged_file_of_pages_is_refused),
        IN_FOLDER(test_exactly_the_changed_pages_are_saved),
        IN_FOLDER(test_qemu_finds_an_overlay_sound),
        IN_FOLDER(test_limits_in_a_made_up_subtree),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
