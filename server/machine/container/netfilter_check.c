#include "server/machine/container/netfilter_check.h"

#include "common/netfilter.h"

#include <errno.h>
#include <linux/netfilter/nf_tables_compat.h>
#include <linux/netfilter/nfnetlink_queue.h>
#include <netinet/in.h>
#include <sched.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

/* What the rules in guest-desktop/rootfs/usr/libexec/deskbox/network use. */
static const struct {
    const char *module, *name; /* the queue has no name */
    uint32_t revision, is_target;
} NEEDS[] = {
    {"nfnetlink_queue"},
    {"nft_compat", "tcp"},
    {"xt_NFQUEUE", "NFQUEUE", 3, true},
    {"xt_REDIRECT", "REDIRECT", 0, true},
    {"xt_addrtype", "addrtype", 1},
    {"xt_mark", "mark", 1},
    {"xt_owner", "owner", 1},
};

enum {
    EXIT_NO_NAMESPACE = ARRAY_SIZE(NEEDS) + 1
};

static bool has_queue(int fd)
{
    const struct nfqnl_msg_config_cmd bind = {.command = NFQNL_CFG_CMD_BIND};
    const struct netfilter_attribute command = {NFQA_CFG_CMD, &bind, sizeof(bind)};
    return netfilter_call(
        fd, &(struct netfilter_message){NFNL_SUBSYS_QUEUE, NFQNL_MSG_CONFIG, 0, &command, 1});
}

static bool has_extension(int fd, const char *name, uint32_t revision, uint32_t is_target)
{
    const struct netfilter_attribute attributes[] = {
        {NFTA_COMPAT_NAME, name, strlen(name) + 1},
        {NFTA_COMPAT_REV, &(uint32_t){htonl(revision)}, sizeof(uint32_t)},
        {NFTA_COMPAT_TYPE, &(uint32_t){htonl(is_target)}, sizeof(uint32_t)},
    };
    return netfilter_call(fd, &(struct netfilter_message){NFNL_SUBSYS_NFT_COMPAT,
                                                          NFNL_MSG_COMPAT_GET, 0, attributes, 3});
}

/* Returns the child's exit code: 0, or the number of the first need that is not met. */
static int find_missing(void)
{
    if (unshare(CLONE_NEWUSER | CLONE_NEWNET) < 0)
        return EXIT_NO_NAMESPACE;
    AUTO_CLOSE int fd = netfilter_open();
    for (size_t i = 0; i < ARRAY_SIZE(NEEDS); i++)
        if (NEEDS[i].name ? !has_extension(fd, NEEDS[i].name, NEEDS[i].revision, NEEDS[i].is_target)
                          : !has_queue(fd))
            return (int)i + 1;
    return 0;
}

bool netfilter_check(struct error *err)
{
    pid_t pid = fork();
    if (pid == 0)
        _exit(find_missing());
    int status;
    if (pid < 0 || TEMP_FAILURE_RETRY(waitpid(pid, &status, 0)) < 0)
        return error_errno(err, "cannot examine the kernel");
    if (status == 0)
        return true;
    if (!WIFEXITED(status) || WEXITSTATUS(status) >= EXIT_NO_NAMESPACE)
        return error_set(err, ERROR_UNSUPPORTED, "cannot make a network namespace to examine");
    const char *module = NEEDS[WEXITSTATUS(status) - 1].module;
    return error_set(
        err, ERROR_UNSUPPORTED,
        "the kernel lacks %s, so in a container only programs that use the proxy reach "
        "the network; try \"modprobe %s\"",
        module, module);
}
