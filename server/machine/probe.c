#include "server/machine/probe.h"

#include "common/file.h"
#include "common/json.h"
#include "common/text.h"
#include "server/machine/cache.h"
#include "server/machine/jail.h"
#include "server/machine/qemu.h"
#include "server/machine/scribe.h"

#include <errno.h>
#include <sys/mman.h>
#include <unistd.h>

enum {
    DEADLINE_S = 4,
    FIRMWARE_SIZE = 65536,
    FINISHED_STATUS = 42 * 2 + 1, /* what QEMU makes of the value 42 */
    ANSWER_VERSION = 1,
    ANSWER_MAX = 4096,
};

/* The last 16 bytes of the firmware, where a processor starts. Hardware needs some 30 ms for this
 * loop, and KVM's instruction emulator many seconds. */
static const uint8_t GUEST[16] = {
    0x66, 0xb9, 0x00, 0xe1, 0xf5, 0x05, /*        mov ecx, 100000000 */
    0x66, 0x49,                         /* again: dec ecx */
    0x75, 0xfc,                         /*        jnz again */
    0xb0, 0x2a,                         /*        mov al, 42 */
    0xe6, 0xf4,                         /*        out 0xf4, al */
    0xf4,                               /*        hlt */
};

bool probe_boot(enum isolation level, struct error *err)
{
    AUTO_CLOSE int firmware = memfd_create("firmware", MFD_CLOEXEC);
    AUTO_CLOSE int output = memfd_create("output", MFD_CLOEXEC);
    if (pwrite(firmware, GUEST, sizeof(GUEST), FIRMWARE_SIZE - sizeof(GUEST)) != sizeof(GUEST))
        return error_errno(err, "cannot make a test guest");
    pid_t pid = qemu_run_firmware(level, firmware, output, err);
    if (pid < 0)
        return false;

    int status = jail_wait(pid, DEADLINE_S * 1000);
    if (status == FINISHED_STATUS)
        return true;
    if (status < 0)
        return error_set(err, ERROR_UNSUPPORTED,
                         "a test guest did not finish within %d s, so this host does not really "
                         "accelerate guests; if it is a VM itself, turn on nested virtualisation",
                         DEADLINE_S);
    AUTO_FREE char *log = xasprintf("/proc/self/fd/%d", output);
    AUTO_FREE char *words = scribe_last_words(log);
    return error_set(err, ERROR_UNSUPPORTED, "QEMU cannot run a test guest: %s", words);
}

static bool check_device(struct error *err)
{
    if (access("/dev/kvm", R_OK | W_OK) == 0)
        return true;
    if (errno == ENOENT)
        return error_set(err, ERROR_UNSUPPORTED,
                         "/dev/kvm does not exist; turn on virtualisation in the firmware, or "
                         "nested virtualisation if this host is a VM");
    return error_set(err, ERROR_UNSUPPORTED,
                     "this user may not open /dev/kvm; it should belong to the group kvm with "
                     "mode 0660, and scripts/setup adds the user to that group");
}

static char *answer_path(void)
{
    AUTO_FREE char *cache = cache_folder();
    return xasprintf("%s/kvm-probe.json", cache);
}

static json_t *recall(const char *path, const char *boot)
{
    struct error ignored;
    AUTO_BUFFER struct buffer text = {0};
    if (!file_read(AT_FDCWD, path, ANSWER_MAX, &text, &ignored))
        return NULL;
    json_auto_t *answer = json_parse(text.data, text.length, &ignored);
    bool current = json_get_integer(answer, "version", 0) == ANSWER_VERSION &&
                   text_equal(json_get_string(answer, "boot", NULL), boot);
    return current ? json_incref(answer) : NULL;
}

/* An answer that cannot be kept only costs another probe. */
static void remember(const char *path, const char *boot, const struct error *failure)
{
    struct error ignored;
    json_auto_t *answer = json_pack("{si ss so*}", "version", ANSWER_VERSION, "boot", boot, "error",
                                    failure ? error_to_json(failure) : NULL);
    AUTO_BUFFER struct buffer text = {0};
    json_write(&text, answer);
    file_replace(AT_FDCWD, path, 0644, text.data, text.length, &ignored);
}

bool probe_kvm(struct error *err)
{
    AUTO_BUFFER struct buffer boot = {0};
    if (!check_device(err) ||
        !file_read(AT_FDCWD, "/proc/sys/kernel/random/boot_id", ANSWER_MAX, &boot, err))
        return false;

    AUTO_FREE char *path = answer_path();
    json_auto_t *answer = recall(path, buffer_text(&boot));
    if (answer) {
        const json_t *failure = json_object_get(answer, "error");
        if (failure)
            error_from_json(err, failure);
        return !failure;
    }

    bool works = probe_boot(ISOLATION_KVM, err);
    remember(path, buffer_text(&boot), works ? NULL : err);
    return works;
}

void probe_forget(void)
{
    AUTO_FREE char *path = answer_path();
    unlink(path);
}
