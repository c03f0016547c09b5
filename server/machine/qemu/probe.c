#include "server/machine/qemu/probe.h"

#include "common/clock.h"
#include "common/file.h"
#include "common/text.h"
#include "server/machine/image/cache.h"
#include "server/machine/jail/console_logger.h"
#include "server/machine/qemu/qemu.h"

#include <errno.h>
#include <poll.h>
#include <sys/mman.h>
#include <sys/pidfd.h>
#include <time.h>
#include <unistd.h>

/* A file in the cache, which holds the id of the boot during which KVM last worked. */
#define ANSWER "kvm-works"

enum {
    PROCESSOR_TIME_S = 4,
    DEADLINE_MS = 5 * 60 * 1000,
    LOOK_EVERY_MS = 100,
    FIRMWARE_SIZE = 65536,
    FINISHED_STATUS = 42 * 2 + 1, /* what QEMU makes of the value 42 */
    BOOT_ID_MAX = 64,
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

/* The processor time that a process has used, or 0 if it has ended. */
static int64_t processor_ms(pid_t pid)
{
    clockid_t clock;
    struct timespec used = {0};
    if (clock_getcpuclockid(pid, &clock) == 0)
        clock_gettime(clock, &used);
    return used.tv_sec * 1000 + used.tv_nsec / 1000000;
}

/* Lets the guest run, and returns once its QEMU has exited. What QEMU took to start does not count.
 */
static bool run_guest(struct qemu *qemu, struct error *err)
{
    int64_t limit_ms = processor_ms(qemu->monitor.peer) + (int64_t)PROCESSOR_TIME_S * 1000;
    int64_t deadline_ms = clock_monotonic_ms() + DEADLINE_MS;
    AUTO_CLOSE int jail = pidfd_open(qemu->jail, 0);
    /* The guest may be done before QEMU has answered. */
    if (!qemu_set_running(qemu, true, err) && err->code == ERROR_TIMEOUT)
        return false;
    while (poll(&(struct pollfd){.fd = jail, .events = POLLIN}, 1, LOOK_EVERY_MS) != 1) {
        if (processor_ms(qemu->monitor.peer) > limit_ms)
            return error_set(err, ERROR_UNSUPPORTED,
                             "a test guest did not finish within %d s of processor time, so this "
                             "host does not really accelerate guests; if it is a VM itself, turn "
                             "on nested virtualisation",
                             PROCESSOR_TIME_S);
        if (clock_monotonic_ms() > deadline_ms)
            return error_set(err, ERROR_TIMEOUT, "the guest got too little processor time");
    }
    return true;
}

bool probe_boot(enum isolation level, struct error *err)
{
    AUTO_CLOSE int firmware = memfd_create("firmware", MFD_CLOEXEC);
    AUTO_CLOSE int output = memfd_create("output", MFD_CLOEXEC);
    if (pwrite(firmware, GUEST, sizeof(GUEST), FIRMWARE_SIZE - sizeof(GUEST)) != sizeof(GUEST))
        return error_errno(err, "cannot make a test guest");

    struct qemu qemu = QEMU_NONE;
    bool exited = qemu_start_firmware(&qemu, level, firmware, output, err)
                      ? run_guest(&qemu, err)
                      : err->code == ERROR_GUEST_FAILED;
    int status = jail_wait(qemu.jail, 0);
    qemu_close(&qemu);
    if (status == FINISHED_STATUS)
        return true;
    if (!exited && err->code == ERROR_TIMEOUT)
        return error_prefix(err, "the host is too busy to test %s; try again",
                            ISOLATION_NAMES[level]);
    if (!exited)
        return false;
    AUTO_FREE char *log = xasprintf("/proc/self/fd/%d", output);
    AUTO_FREE char *words = console_logger_last_words(log);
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
                     "Deskbox's user may not open /dev/kvm; it should belong to the group kvm with "
                     "mode 0660, and scripts/setup adds the user to that group");
}

bool probe_kvm(struct error *err)
{
    AUTO_BUFFER struct buffer boot = {0}, kept = {0};
    if (!check_device(err) ||
        !file_read(AT_FDCWD, "/proc/sys/kernel/random/boot_id", BOOT_ID_MAX, &boot, err))
        return false;

    struct error ignored;
    AUTO_FREE char *path = cache_path(ANSWER);
    if (file_read(AT_FDCWD, path, BOOT_ID_MAX, &kept, &ignored) &&
        text_equal(buffer_text(&kept), buffer_text(&boot)))
        return true;
    if (!probe_boot(ISOLATION_KVM, err))
        return false;
    /* A failure to store the answer is ignored, since it only costs another probe. */
    file_replace(AT_FDCWD, path, 0644, boot.data, boot.length, &ignored);
    return true;
}

void probe_forget(void)
{
    AUTO_FREE char *path = cache_path(ANSWER);
    unlink(path);
}
