#include "guest-desktop/agent/child.h"

#include "common/memory.h"

#include <fcntl.h>
#include <sys/wait.h>
#include <unistd.h>

int exit_code_of(int status)
{
    return WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
}

static void on_signal(uv_signal_t *signal, int number)
{
    struct reaper *reaper = signal->data;
    int status;
    for (pid_t pid; (pid = waitpid(-1, &status, WNOHANG)) > 0;) {
        struct child *child;
        TAILQ_FOREACH(child, &reaper->children, in_reaper)
            if (child->pid == pid)
                break;
        if (!child)
            continue;
        TAILQ_REMOVE(&reaper->children, child, in_reaper);
        child->pid = 0;
        child->on_exit(child->owner, exit_code_of(status));
    }
}

void reaper_start(struct reaper *reaper, uv_loop_t *loop)
{
    TAILQ_INIT(&reaper->children);
    uv_signal_init(loop, &reaper->signal);
    reaper->signal.data = reaper;
    uv_signal_start(&reaper->signal, on_signal, SIGCHLD);
}

bool child_start(struct child *child, struct reaper *reaper, const struct account *account,
                 char *const *argv, int channel)
{
    AUTO_CLOSE int null = open("/dev/null", O_RDONLY | O_CLOEXEC);
    const struct launch launch = {
        .account = account,
        .argv = argv,
        .environment = account->environment,
        .fds = {null, STDERR_FILENO, STDERR_FILENO, channel, channel},
        .fd_count = channel < 0 ? 3 : 5,
    };
    return child_launch(child, reaper, &launch);
}

bool child_launch(struct child *child, struct reaper *reaper, const struct launch *launch)
{
    pid_t pid = launch_fork();
    if (pid == 0) {
        launch_exec(launch, NULL);
        _exit(127);
    }
    if (pid < 0)
        return false;
    child->pid = pid;
    TAILQ_INSERT_TAIL(&reaper->children, child, in_reaper);
    return true;
}

void child_kill(const struct child *child)
{
    if (child->pid == 0)
        return;
    kill(-child->pid, SIGKILL);
    kill(child->pid, SIGKILL); /* It may not have made its group yet. */
}
