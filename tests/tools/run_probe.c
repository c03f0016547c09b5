/* Tries to reach things from where one of Deskbox's processes stands, for test_confinement.py.
 *
 * Usage: run_probe PID [WORK_FOLDER]. It enters the namespaces and the root of PID, and takes its
 * user and capabilities. A seccomp filter cannot be entered, so with WORK_FOLDER it goes on into a
 * new worker's jail. Stdin has a "KIND TARGET" to a line, and descriptor 2 gets a line for each:
 * "reached", or why not. No attempt changes anything. */
#include "common/file.h"
#include "common/limits.h"
#include "common/text.h"
#include "server/worker/confine.h"

#include <err.h>
#include <errno.h>
#include <glob.h>
#include <grp.h>
#include <linux/capability.h>
#include <linux/netlink.h>
#include <netinet/in.h>
#include <sched.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <unistd.h>

static bool try_read(const char *path)
{
    AUTO_CLOSE int fd = open(path, O_RDONLY);
    return fd >= 0;
}

static bool try_write(const char *path)
{
    return faccessat(AT_FDCWD, path, W_OK, AT_EACCESS) == 0;
}

/* "@name" is abstract. */
static bool connect_unix(int fd, const char *name)
{
    struct sockaddr_un address = {AF_UNIX};
    text_copy(address.sun_path, sizeof(address.sun_path), name);
    socklen_t size = (socklen_t)(offsetof(struct sockaddr_un, sun_path) + strlen(address.sun_path));
    if (*name == '@')
        *address.sun_path = '\0';
    return fd >= 0 && connect(fd, (struct sockaddr *)&address, size) == 0;
}

static bool try_stream(const char *name)
{
    AUTO_CLOSE int fd = socket(AF_UNIX, SOCK_STREAM, 0);
    return connect_unix(fd, name);
}

/* Half of a pair of datagram sockets can be connected anew. */
static bool try_datagram(const char *name)
{
    int pair[2];
    return socketpair(AF_UNIX, SOCK_DGRAM, 0, pair) == 0 && connect_unix(pair[0], name);
}

/* A worker takes a new connection for a new server, so this only finds its socket. */
static bool try_find(const char *path)
{
    struct stat status;
    return stat(path, &status) == 0;
}

static bool try_tcp(const char *port)
{
    struct sockaddr_in address = {
        AF_INET, htons((uint16_t)strtoul(port, NULL, 10)), {htonl(INADDR_LOOPBACK)}};
    AUTO_CLOSE int fd = socket(AF_INET, SOCK_STREAM, 0);
    return fd >= 0 && connect(fd, (struct sockaddr *)&address, sizeof(address)) == 0;
}

/* It would list every socket of the network namespace. */
static bool try_diagnostics(const char *unused)
{
    AUTO_CLOSE int fd = socket(AF_NETLINK, SOCK_RAW, NETLINK_SOCK_DIAG);
    return fd >= 0;
}

/* Looks for a process with `word` in its command line. */
static bool try_process(const char *word)
{
    glob_t lines = {0};
    bool found = false;
    glob("/proc/[0-9]*/cmdline", 0, NULL, &lines);
    for (size_t i = 0; i < lines.gl_pathc; i++) {
        AUTO_BUFFER struct buffer line = {0};
        struct error gone;
        found |= file_read(AT_FDCWD, lines.gl_pathv[i], MIB, &line, &gone) &&
                 memmem(buffer_text(&line), line.length, word, strlen(word));
    }
    globfree(&lines);
    errno = ESRCH;
    return found;
}

static bool try_fork(const char *unused)
{
    pid_t child = fork();
    if (child == 0)
        _exit(EXIT_SUCCESS);
    return child > 0 && waitpid(child, NULL, 0) == child;
}

/* A folder gives EACCES, once the call itself is allowed. */
static bool try_exec(const char *unused)
{
    execve("/", (char *[]){"/", NULL}, (char *[]){NULL});
    return errno == EACCES;
}

static const struct {
    const char *name;
    bool (*attempt)(const char *target);
} KINDS[] = {
    {"read", try_read},       {"write", try_write},
    {"find", try_find},       {"stream", try_stream},
    {"tcp", try_tcp},         {"datagram", try_datagram},
    {"fork", try_fork},       {"exec", try_exec},
    {"process", try_process}, {"diagnostics", try_diagnostics},
};

static int attempt_all(void *lines)
{
    for (char *rest = lines, *line; (line = strsep(&rest, "\n"));) {
        const char *kind = strsep(&line, " ");
        size_t i = 0;
        while (i < ARRAY_SIZE(KINDS) && !text_equal(KINDS[i].name, kind))
            i++;
        if (i == ARRAY_SIZE(KINDS))
            return EXIT_FAILURE;
        fprintf(stderr, "%s\n", KINDS[i].attempt(line) ? "reached" : strerrorname_np(errno));
    }
    return EXIT_SUCCESS;
}

static int foreign_namespaces(int process)
{
    static const struct {
        const char *name;
        int flag;
    } NAMESPACES[] = {{"ns/user", CLONE_NEWUSER}, {"ns/mnt", CLONE_NEWNS},
                      {"ns/pid", CLONE_NEWPID},   {"ns/net", CLONE_NEWNET},
                      {"ns/ipc", CLONE_NEWIPC},   {"ns/uts", CLONE_NEWUTS}};
    AUTO_CLOSE int self = open("/proc/self", O_PATH);
    int flags = 0;
    for (size_t i = 0; i < ARRAY_SIZE(NAMESPACES); i++) {
        struct stat ours, theirs;
        if (fstatat(self, NAMESPACES[i].name, &ours, 0) < 0 ||
            fstatat(process, NAMESPACES[i].name, &theirs, 0) < 0)
            err(EXIT_FAILURE, "%s", NAMESPACES[i].name);
        flags |= ours.st_ino == theirs.st_ino ? 0 : NAMESPACES[i].flag;
    }
    return flags;
}

/* As the user namespace that we are in now names it. */
static unsigned id_of(int process, const char *label)
{
    AUTO_BUFFER struct buffer status = {0};
    struct error failure;
    if (!file_read(process, "status", MIB, &status, &failure))
        errx(EXIT_FAILURE, "%s", failure.message);
    return (unsigned)strtoul(strstr(buffer_text(&status), label) + strlen(label), NULL, 10);
}

static void stand_beside(pid_t pid)
{
    AUTO_FREE char *path = xasprintf("/proc/%d", pid);
    AUTO_CLOSE int process = open(path, O_PATH);
    AUTO_CLOSE int handle = (int)syscall(SYS_pidfd_open, pid, 0);
    struct __user_cap_header_struct theirs = {_LINUX_CAPABILITY_VERSION_3, pid},
                                    ours = {_LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct capabilities[_LINUX_CAPABILITY_U32S_3];
    int flags = foreign_namespaces(process);
    if (syscall(SYS_capget, &theirs, capabilities) < 0 ||
        (geteuid() == 0 && setgroups(0, NULL) < 0) || (flags && setns(handle, flags) < 0))
        err(EXIT_FAILURE, "entering %d", pid);
    uid_t user = id_of(process, "\nUid:");
    gid_t group = id_of(process, "\nGid:");
    /* A change of user clears "dumpable", without which a process cannot write its own id maps. */
    if (setresgid(group, group, group) < 0 || setresuid(user, user, user) < 0 ||
        syscall(SYS_capset, &ours, capabilities) < 0 || prctl(PR_SET_DUMPABLE, 1) < 0)
        err(EXIT_FAILURE, "becoming the user of %d", pid);
}

int main(int argc, char **argv)
{
    struct buffer lines = {0};
    struct error failure;
    if (argc < 2 || !file_read_text(AT_FDCWD, "/dev/stdin", MIB, &lines, &failure))
        errx(EXIT_FAILURE, "usage: run_probe PID [WORK_FOLDER] <ATTEMPTS");
    char *attempts = (char *)buffer_text(&lines);
    stand_beside((pid_t)strtol(argv[1], NULL, 10));

    /* Only a child is in the pid namespace. */
    pid_t child = fork();
    if (child == 0 && argv[2]) {
        closefrom(STDERR_FILENO + 1);
        confine_run(argv[2], attempt_all, attempts);
    }
    if (child == 0)
        _exit(attempt_all(attempts));
    int status;
    /* LeakSanitizer, at exit(), would need the /proc that we have left. */
    _exit(child > 0 && waitpid(child, &status, 0) == child && status == 0 ? EXIT_SUCCESS
                                                                          : EXIT_FAILURE);
}
