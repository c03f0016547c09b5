#include "server/machine/oci_config.h"

#include "server/machine/jail.h"

#include <errno.h>
#include <sys/resource.h>
#include <sys/socket.h>

enum {
    PROCESSES_MAX = 4096, /* threads too, for each of the guest's users */
    FILES_MAX = 65536,
};

/* These count only within the guest's own namespaces. SYS_ADMIN is for setting the host name. */
static const char *const capabilities[] = {
    "CAP_AUDIT_WRITE", "CAP_CHOWN",      "CAP_DAC_OVERRIDE", "CAP_FOWNER",
    "CAP_FSETID",      "CAP_IPC_OWNER",  "CAP_KILL",         "CAP_NET_ADMIN",
    "CAP_SETFCAP",     "CAP_SETGID",     "CAP_SETPCAP",      "CAP_NET_BIND_SERVICE",
    "CAP_SETUID",      "CAP_SYS_ADMIN",  "CAP_SYS_CHROOT",   "CAP_SYS_PTRACE",
};

/* The parts of the kernel that a desktop does not need. Creating namespaces is not among them,
 * because Chromium's sandbox is made of namespaces. */
static const char *const refused_calls[] = {
    "acct", "add_key", "bpf", "delete_module", "fanotify_init", "finit_module", "fsconfig",
    "fsmount", "fsopen", "fspick", "init_module", "io_uring_enter", "io_uring_register",
    "io_uring_setup", "ioperm", "iopl", "kexec_file_load", "kexec_load", "keyctl", "modify_ldt",
    "mount", "mount_setattr", "move_mount", "open_by_handle_at", "open_tree", "perf_event_open",
    "pivot_root", "quotactl", "quotactl_fd", "request_key", "swapoff", "swapon", "syslog",
    "umount2", "uselib", "userfaultfd",
};

static const char *const masked_paths[] = {
    "/proc/acpi", "/proc/kcore", "/proc/keys", "/proc/timer_list", "/sys/firmware",
};

static json_t *list_of(const char *const *names, size_t count)
{
    json_t *list = json_array();
    for (size_t i = 0; i < count; i++)
        json_array_append_new(list, json_string(names[i]));
    return list;
}

#define LIST_OF(array) list_of(array, ARRAY_SIZE(array))

/* No jail can raise a limit beyond our own. */
static json_t *limit(const char *name, int resource, rlim_t wanted)
{
    struct rlimit ours = {0};
    getrlimit(resource, &ours);
    json_int_t value = (json_int_t)MIN(wanted, ours.rlim_max);
    return json_pack("{ss sI sI}", "type", name, "soft", value, "hard", value);
}

static json_t *process(void)
{
    json_auto_t *held = LIST_OF(capabilities);
    return json_pack("{s[sss] s[s] ss s{si si} s{sO sO sO} s[ooo]}",
                     "args", "/usr/sbin/deskbox-guest", "--link-fd", "3",
                     "env", JAIL_PATH,
                     "cwd", "/",
                     "user", "uid", 0, "gid", 0,
                     "capabilities", "bounding", held, "effective", held, "permitted", held,
                     "rlimits", limit("RLIMIT_NPROC", RLIMIT_NPROC, PROCESSES_MAX),
                     limit("RLIMIT_NOFILE", RLIMIT_NOFILE, FILES_MAX),
                     limit("RLIMIT_CORE", RLIMIT_CORE, 0));
}

static json_t *file_system(const char *type, const char *path, json_t *options)
{
    json_array_append_new(options, json_string("nosuid"));
    return json_pack("{ss ss ss so}", "type", type, "source", type, "destination", path, "options",
                     options);
}

static json_t *mounts(const struct machine_size *size)
{
    json_t *shared_memory = json_sprintf("size=%dm", size->memory_mib / 2);
    return json_pack(
        "[ooooo]",
        file_system("proc", "/proc", json_pack("[ss]", "nodev", "noexec")),
        file_system("sysfs", "/sys", json_pack("[sss]", "nodev", "noexec", "ro")),
        file_system("tmpfs", "/dev", json_pack("[ss]", "mode=755", "size=1m")),
        file_system("devpts", "/dev/pts",
                    json_pack("[ssss]", "newinstance", "ptmxmode=666", "mode=620", "gid=5")),
        file_system("tmpfs", "/dev/shm", json_pack("[sso]", "nodev", "mode=1777", shared_memory)));
}

static json_t *refuse_family(const char *comparison, int family)
{
    return json_pack("{s[ss] ss si s[{si ss si}]}", "names", "socket", "socketpair", "action",
                     "SCMP_ACT_ERRNO", "errnoRet", EAFNOSUPPORT, "args", "index", 0, "op",
                     comparison, "value", family);
}

static json_t *seccomp(void)
{
    json_t *rules = json_pack("[{so ss}]", "names", LIST_OF(refused_calls), "action",
                              "SCMP_ACT_ERRNO");
    /* Some families, vsock for one, are not confined by a network namespace. */
    for (int family = 0; family < AF_NETLINK; family++)
        if (family != AF_UNIX && family != AF_INET && family != AF_INET6)
            json_array_append_new(rules, refuse_family("SCMP_CMP_EQ", family));
    json_array_append_new(rules, refuse_family("SCMP_CMP_GT", AF_NETLINK));
    return json_pack("{ss so}", "defaultAction", "SCMP_ACT_ALLOW", "syscalls", rules);
}

static json_t *confinement(void)
{
    static const char *const kinds[] = {"user", "mount", "pid", "ipc", "uts", "network", "cgroup"};

    json_t *namespaces = json_array();
    for (size_t i = 0; i < ARRAY_SIZE(kinds); i++)
        json_array_append_new(namespaces, json_pack("{ss}", "type", kinds[i]));
    /* The jail's ids, less the last one, which is our own user. */
    json_auto_t *ids =
        json_pack("[{si si si}]", "containerID", 0, "hostID", 0, "size", JAIL_GUEST_IDS);
    return json_pack("{so sO sO so so}", "namespaces", namespaces, "uidMappings", ids,
                     "gidMappings", ids, "maskedPaths", LIST_OF(masked_paths), "seccomp",
                     seccomp());
}

json_t *oci_config_new(const struct machine_size *size)
{
    return json_pack("{ss ss s{ss} so so so}", "ociVersion", "1.0.2", "hostname", "deskbox", "root",
                     "path", "root", "process", process(), "mounts", mounts(size), "linux",
                     confinement());
}
