#include "server/machine/jail/jail.h"

#include "common/file.h"
#include "common/text.h"
#include "server/machine/jail/cgroup.h"
#include "server/machine/jail/id_map.h"

#include <errno.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/mount.h>
#include <sys/pidfd.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    RUN_TIMEOUT_MS = 120000,
    RUN_OUTPUT_MAX = 65536,
};

/* Why a jail did not reach its program. `step` is a literal, so the parent can read it too. */
struct failure {
    const char *step;
    int number;
};

char *jail_find_program(const char *name, struct error *err)
{
    if (name[0] == '/')
        return xstrdup(name);

    for (const char *folder = strchr(JAIL_PATH, '='); *folder;) {
        int length = (int)strcspn(++folder, ":");
        AUTO_FREE char *path = xasprintf("%.*s/%s", length, folder, name);
        if (access(path, X_OK) == 0)
            return STEAL(path);
        folder += length;
    }
    error_set(err, ERROR_UNSUPPORTED, "%s is not installed; scripts/setup installs it", name);
    return NULL;
}

static bool place_descriptors(const struct jail_spec *spec)
{
    int moved[JAIL_DESCRIPTORS];
    for (int i = 0; i < spec->fd_count; i++) {
        int fd = spec->fds[i] >= 0 ? spec->fds[i] : open("/dev/null", O_RDWR | O_CLOEXEC);
        moved[i] = fcntl(fd, F_DUPFD_CLOEXEC, JAIL_DESCRIPTORS);
    }
    for (int i = 0; i < spec->fd_count; i++)
        if (dup2(moved[i], i) < 0)
            return false;
    return close_range((unsigned)spec->fd_count, ~0U, CLOSE_RANGE_CLOEXEC) == 0;
}

static void reset_signals(void)
{
    sigset_t none;
    sigemptyset(&none);
    for (int number = 1; number < NSIG; number++)
        signal(number, SIG_DFL);
    sigprocmask(SIG_SETMASK, &none, NULL);
}

/* The child's side. It returns only to say what failed. */
static const char *enter(const struct jail_spec *spec, const char *program, int parent)
{
    static const char *const PLAIN_ENVIRONMENT[] = {JAIL_PATH, NULL};

    char mapped;
    if (TEMP_FAILURE_RETRY(read(parent, &mapped, 1)) != 1)
        return "hear from the parent";
    /* The C library's wrappers would signal threads that this copy of the process lacks. */
    if (spec->guest_ids &&
        (syscall(SYS_setgroups, 0, NULL) < 0 || syscall(SYS_setresgid, 0, 0, 0) < 0 ||
         syscall(SYS_setresuid, 0, 0, 0) < 0))
        return "become the guest's root";

    /* A change of user clears the death signal, so it is set afterwards. The poll detects a parent
     * that died before then. */
    if (prctl(PR_SET_PDEATHSIG, SIGKILL) < 0 ||
        poll(&(struct pollfd){.fd = parent, .events = POLLRDHUP}, 1, 0) != 0)
        return "follow the parent";
    setsid();
    reset_signals();

    if (mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) < 0 ||
        mount("proc", "/proc", "proc", MS_NOSUID | MS_NODEV | MS_NOEXEC, NULL) < 0)
        return "mount /proc";
    const char *failed = spec->set_up ? spec->set_up(spec->context) : NULL;
    if (failed)
        return failed;
    if (!place_descriptors(spec))
        return "pass on descriptors";

    execve(program, (char **)spec->argv, (char **)(spec->envp ? spec->envp : PLAIN_ENVIRONMENT));
    return "run it";
}

static bool release(pid_t pid, int child, const struct jail_spec *spec, struct error *err)
{
    if (!(spec->guest_ids ? id_map_guests(pid, err) : id_map_self(pid, err)) ||
        (spec->cgroup && !cgroup_join(spec->cgroup, pid, err)))
        return false;
    if (send(child, "", 1, MSG_NOSIGNAL) != 1)
        return error_errno(err, "cannot start %s", spec->argv[0]);

    struct failure failure;
    if (TEMP_FAILURE_RETRY(read(child, &failure, sizeof(failure))) != sizeof(failure))
        return true;
    errno = failure.number;
    return error_errno(err, "cannot start %s: cannot %s", spec->argv[0], failure.step);
}

pid_t jail_start(const struct jail_spec *spec, struct error *err)
{
    AUTO_FREE char *program = jail_find_program(spec->argv[0], err);
    if (!program)
        return -1;
    int pair[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair) < 0) {
        error_errno(err, "cannot start %s", spec->argv[0]);
        return -1;
    }
    AUTO_CLOSE int ours = pair[0];
    AUTO_CLOSE int theirs = pair[1];

    /* Like fork(), which cannot put the child itself into a new pid namespace. */
    pid_t pid = (pid_t)syscall(SYS_clone, CLONE_NEWUSER | CLONE_NEWNS | CLONE_NEWPID | SIGCHLD,
                               NULL, NULL, NULL, NULL);
    if (pid == 0) {
        close(ours);
        int parent = fcntl(theirs, F_DUPFD_CLOEXEC, JAIL_DESCRIPTORS);
        struct failure failure = {.step = enter(spec, program, parent)};
        failure.number = errno;
        send(parent, &failure, sizeof(failure), MSG_NOSIGNAL);
        _exit(EXIT_FAILURE);
    }
    if (pid < 0) {
        error_set(err, ERROR_UNSUPPORTED,
                  "cannot create a user namespace: %s; check the sysctls user.max_user_namespaces "
                  "and kernel.unprivileged_userns_clone",
                  strerror(errno));
        return -1;
    }

    fd_close(&theirs);
    if (!release(pid, ours, spec, err)) {
        jail_kill(pid);
        return -1;
    }
    return pid;
}

void jail_kill(pid_t pid)
{
    /* A failed start gives -1, which kill() would take for every process. */
    if (pid <= 0)
        return;
    kill(pid, SIGKILL);
    TEMP_FAILURE_RETRY(waitpid(pid, NULL, 0));
}

int jail_wait(pid_t pid, int timeout_ms)
{
    AUTO_CLOSE int process = pidfd_open(pid, 0);
    struct pollfd ended = {.fd = process, .events = POLLIN};
    if (process < 0 || TEMP_FAILURE_RETRY(poll(&ended, 1, timeout_ms)) != 1) {
        jail_kill(pid);
        return -1;
    }

    int status;
    if (TEMP_FAILURE_RETRY(waitpid(pid, &status, 0)) < 0)
        return -1;
    return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}

bool jail_run(const char *const *argv, bool guest_ids, struct buffer *output, struct error *err)
{
    AUTO_CLOSE int capture = memfd_create("output", MFD_CLOEXEC);
    if (capture < 0)
        return error_errno(err, "cannot run %s", argv[0]);
    struct jail_spec spec = {
        .argv = argv,
        .fds = {-1, capture, capture},
        .fd_count = 3,
        .guest_ids = guest_ids,
    };
    pid_t pid = jail_start(&spec, err);
    if (pid < 0)
        return false;
    int status = jail_wait(pid, RUN_TIMEOUT_MS);

    AUTO_BUFFER struct buffer unwanted = {0};
    output = output ? output : &unwanted;
    ssize_t got = pread(capture, buffer_reserve(output, RUN_OUTPUT_MAX), RUN_OUTPUT_MAX, 0);
    output->length += (size_t)MAX(got, 0);
    if (status != 0)
        return error_set(err, ERROR_INTERNAL, "%s failed: %s", argv[0], buffer_text(output));
    return true;
}
