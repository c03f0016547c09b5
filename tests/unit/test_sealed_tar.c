/* Sealed profiles and volumes open with their own key and bytes, and with nothing else. */
#include "server/protocol/sealed_tar.h"

#include "common/file.h"
#include "common/limits.h"
#include "common/text.h"
#include "server/daemon/store/vault.h"
#include "tests/unit/unit.h"

#include <sys/mman.h>
#include <unistd.h>

#define FIXTURE SOURCE_DIR "/tests/fixtures/profile-1"

static int open_vault(void **state)
{
    struct error err;
    return (*state = vault_open(NULL, FIXTURE, &err)) ? 0 : -1;
}

static int close_vault(void **state)
{
    vault_close(*state);
    return 0;
}

/* As docs/profiles.md gives it. */
static void derive_key(struct vault *vault, const char *project, const char *name,
                       const char *session, uint8_t key[SEALED_TAR_KEY_SIZE])
{
    AUTO_FREE char *part = xasprintf("profile/%s/%s", project, name);
    AUTO_FREE char *hex = vault_session_key(vault, part, session);
    assert_true(text_to_bytes(hex, key, SEALED_TAR_KEY_SIZE));
}

/* In pieces of any size, as a guest may send them. */
static struct buffer sealed(struct vault *vault, const uint8_t *data, size_t size, uint64_t *seed)
{
    struct error err;
    uint8_t key[VAULT_KEY_SIZE];
    derive_key(vault, "default", "mail", "writer", key);
    AUTO_CLOSE int fd = memfd_create("sealed", 0);
    AUTO_SEALED_TAR struct sealed_tar *seal =
        sealed_tar_create(dup(fd), "writer", key, LIMIT_PROFILE, "", &err);
    for (size_t at = 0, piece; at < size; at += piece) {
        piece = random_below(seed, size - at + 1);
        assert_true(sealed_tar_write(seal, data + at, piece, &err));
    }
    assert_true(sealed_tar_finish(seal, &err));
    struct buffer file = {0};
    AUTO_FREE char *path = xasprintf("/proc/self/fd/%d", fd);
    assert_true(file_read(AT_FDCWD, path, MIB, &file, &err));
    return file;
}

static bool opens(struct vault *vault, const char *project, const char *name,
                  const struct buffer *file, struct buffer *archive, struct error *err)
{
    int fd = memfd_create("sealed", 0);
    assert_int_equal(pwrite(fd, file->data, file->length, 0), file->length);
    AUTO_SEALED_TAR struct sealed_tar *seal = sealed_tar_open(fd, err);
    if (!seal)
        return false;
    uint8_t key[SEALED_TAR_KEY_SIZE];
    derive_key(vault, project, name, sealed_tar_session(seal), key);
    if (!sealed_tar_unlock(seal, key, err))
        return false;
    AUTO_BUFFER struct buffer piece = {0};
    buffer_clear(archive);
    while (sealed_tar_read(seal, &piece, err)) {
        if (piece.length == 0)
            return true;
        buffer_append(archive, piece.data, piece.length);
    }
    return false;
}

static void test_what_is_sealed_opens_and_nothing_else_does(void **state)
{
    static uint8_t data[600000];
    uint64_t seed = 1;
    struct error err;
    AUTO_BUFFER struct buffer archive = {0};
    random_fill(&seed, data, sizeof(data));
    for (int round = 0; round < 300; round++) {
        size_t size =
            round < 20 ? (size_t)round : random_below(&seed, round % 10 ? 64 : sizeof(data));
        AUTO_BUFFER struct buffer file = sealed(*state, data, size, &seed);
        assert_true(opens(*state, "default", "mail", &file, &archive, &err));
        assert_int_equal(archive.length, size);
        assert_memory_equal(buffer_text(&archive), data, size);
        assert_false(opens(*state, "other", "mail", &file, &archive, &err));
        assert_false(opens(*state, "default", "bank", &file, &archive, &err));

        size_t at = random_below(&seed, file.length);
        if (round % 3 == 0)
            file.data[at] ^= 1 + random_below(&seed, 255);
        else if (round % 3 == 1)
            file.length = at;
        else
            buffer_put_u8(&file, 0);
        assert_false(opens(*state, "default", "mail", &file, &archive, &err));
    }
}

static void test_version_1_opens_and_a_newer_one_says_so(void **state)
{
    struct error err;
    AUTO_BUFFER struct buffer file = {0}, archive = {0};
    assert_true(file_read(AT_FDCWD, FIXTURE "/profiles/default/mail", MIB, &file, &err));
    assert_true(opens(*state, "default", "mail", &file, &archive, &err));
    assert_string_equal(buffer_text(&archive), "Cookies");
    file.data[0] = 2;
    assert_false(opens(*state, "default", "mail", &file, &archive, &err));
    assert_contains(err.message, "newer Deskbox");
}

static void test_a_guest_cannot_send_more_than_the_limit(void **state)
{
    static const uint8_t KEY[VAULT_KEY_SIZE], PIECE[64 * KIB];
    struct error err;
    static const uint64_t LIMITS[] = {MIB, LIMIT_PROFILE};
    for (size_t i = 0; i < ARRAY_SIZE(LIMITS); i++) {
        AUTO_SEALED_TAR struct sealed_tar *seal = sealed_tar_create(
            open("/dev/null", O_WRONLY), "writer", KEY, LIMITS[i], "limit profile_bytes", &err);
        for (uint64_t size = 0; size < LIMITS[i]; size += sizeof(PIECE))
            assert_true(sealed_tar_write(seal, PIECE, sizeof(PIECE), &err));
        assert_false(sealed_tar_write(seal, PIECE, 1, &err));
        assert_int_equal(err.code, ERROR_TOO_LARGE);
        assert_contains(err.message, "limit profile_bytes");
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_what_is_sealed_opens_and_nothing_else_does),
        cmocka_unit_test(test_version_1_opens_and_a_newer_one_says_so),
        cmocka_unit_test(test_a_guest_cannot_send_more_than_the_limit),
    };
    return cmocka_run_group_tests(tests, open_vault, close_vault);
}
