#include "server/worker/syscalls.h"

#include <errno.h>
#include <linux/netlink.h>
#include <sched.h>
#include <seccomp.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

/* Names that only other architectures have are skipped. libseccomp numbers those below -1. */
static const char ALLOWED[] =
    /* memory and threads */
    "brk mmap mprotect mremap munmap madvise memfd_create futex rseq set_robust_list sched_yield "
    "sched_getaffinity gettid getpid getuid geteuid getgid getegid exit exit_group prlimit64 "
    "getrusage sysinfo uname getrandom "
    /* signals and time */
    "rt_sigaction rt_sigprocmask rt_sigreturn sigaltstack tgkill restart_syscall clock_gettime "
    "clock_getres clock_nanosleep nanosleep gettimeofday "
    /* files */
    "open openat close read readv pread64 write writev pwrite64 pwritev lseek fstat newfstatat "
    "statx fstatfs access faccessat faccessat2 readlink getdents64 fcntl dup dup3 flock fallocate "
    "ftruncate fsync fdatasync sync_file_range fadvise64 unlinkat renameat renameat2 "
    /* waiting */
    "epoll_create1 epoll_ctl epoll_wait epoll_pwait eventfd2 pipe2 poll ppoll select pselect6 "
    /* sockets */
    "connect accept4 bind shutdown getsockname getpeername getsockopt setsockopt "
    "sendto sendmsg sendmmsg recvfrom recvmsg";

/* The kernel reads these arguments as an int, whatever their upper half holds. */
#define IS(value) SCMP_CMP_MASKED_EQ, UINT32_MAX, value
#define HAS_TYPE(type) SCMP_CMP_MASKED_EQ, UINT32_MAX & ~(SOCK_CLOEXEC | SOCK_NONBLOCK), type

/* Calls that are allowed with certain arguments. */
static const struct {
    int call;
    unsigned count;
    struct scmp_arg_cmp conditions[2];
} ALLOWED_IF[] = {
    {SCMP_SYS(clone), 1, {{0, SCMP_CMP_MASKED_EQ, CLONE_THREAD, CLONE_THREAD}}},
    /* Not AF_UNIX: the host's abstract sockets are in reach of its network namespace. Nor a pair of
     * datagram sockets, which can be connected anew. */
    {SCMP_SYS(socket), 1, {{0, IS(AF_INET)}}},
    {SCMP_SYS(socket), 1, {{0, IS(AF_INET6)}}},
    {SCMP_SYS(socketpair), 2, {{0, IS(AF_UNIX)}, {1, HAS_TYPE(SOCK_STREAM)}}},
    /* For the host's own addresses. Other protocols list its sockets. */
    {SCMP_SYS(socket), 2, {{0, IS(AF_NETLINK)}, {2, IS(NETLINK_ROUTE)}}},
    {SCMP_SYS(ioctl), 1, {{1, IS(FIONBIO)}}},
    {SCMP_SYS(ioctl), 1, {{1, IS(FIONREAD)}}},
    {SCMP_SYS(ioctl), 1, {{1, IS(FIOCLEX)}}},
};

DEFINE_CLEANUP(void, seccomp_release)

bool syscalls_restrict(struct error *err)
{
    CLEANUP(seccomp_release_cleanup) scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ERRNO(ENOSYS));
    AUTO_FREE char *names = xstrdup(ALLOWED);
    int status = filter ? 0 : -ENOMEM;
    for (char *rest = names, *name; status == 0 && (name = strsep(&rest, " "));) {
        int call = seccomp_syscall_resolve_name(name);
        if (call == __NR_SCMP_ERROR)
            return error_set(err, ERROR_INTERNAL, "libseccomp knows no system call \"%s\"", name);
        if (call >= 0)
            status = seccomp_rule_add(filter, SCMP_ACT_ALLOW, call, 0);
    }
    for (size_t i = 0; status == 0 && i < ARRAY_SIZE(ALLOWED_IF); i++)
        status = seccomp_rule_add_array(filter, SCMP_ACT_ALLOW, ALLOWED_IF[i].call,
                                        ALLOWED_IF[i].count, ALLOWED_IF[i].conditions);
    if (status == 0)
        status = seccomp_load(filter);
    return status == 0 || error_set(err, ERROR_INTERNAL, "seccomp: %s", strerror(-status));
}
