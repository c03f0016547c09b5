#include "server/supervisor/scanner.h"

#include "common/clock.h"
#include "common/descriptor.h"
#include "common/error.h"
#include "server/protocol/scan.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <string.h>
#include <sys/pidfd.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

struct run {
    pid_t pid;
    int output;
    char said[SCAN_DETAIL_MAX + 1];
    size_t length;
};

/* The file that the worker sent, or -1 if it has left or sent anything else. */
static int receive_file(int socket)
{
    AUTO_CLOSE int fd = -1;
    if (TEMP_FAILURE_RETRY(descriptor_receive(socket, &(char){0}, 1, &fd)) <= 0)
        return -1;
    struct stat status;
    return fstat(fd, &status) == 0 && S_ISREG(status.st_mode) ? fd_steal(&fd) : -1;
}

static bool run_start(struct run *run, const char *command, int file, struct error *err)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return error_errno(err, "cannot start it");
    run->output = ends[0];
    AUTO_CLOSE int output = ends[1];
    fcntl(run->output, F_SETFL, O_NONBLOCK);

    CLEANUP(posix_spawn_file_actions_destroy) posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, file, STDIN_FILENO);
    posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);
    posix_spawn_file_actions_adddup2(&actions, output, STDERR_FILENO);
    posix_spawn_file_actions_addclosefrom_np(&actions, STDERR_FILENO + 1);

    CLEANUP(posix_spawnattr_destroy) posix_spawnattr_t attributes;
    sigset_t all, none;
    sigfillset(&all);
    sigemptyset(&none);
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigdefault(&attributes, &all);
    posix_spawnattr_setsigmask(&attributes, &none);
    posix_spawnattr_setflags(&attributes,
                             POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGDEF | POSIX_SPAWN_SETSIGMASK);

    char *const argv[] = {"sh", "-c", (char *)command, NULL};
    errno = posix_spawn(&run->pid, "/bin/sh", &actions, &attributes, argv, environ);
    return errno == 0 || error_errno(err, "cannot start it");
}

static void run_listen(struct run *run)
{
    char piece[4096];
    ssize_t got = read(run->output, piece, sizeof(piece));
    if (got == 0)
        fd_close(&run->output);
    size_t kept = got > 0 ? MIN((size_t)got, SCAN_DETAIL_MAX - run->length) : 0;
    memcpy(run->said + run->length, piece, kept);
    run->length += kept;
}

static bool run_await(struct run *run, int socket, int timeout_ms, struct error *err)
{
    AUTO_CLOSE int exited = pidfd_open(run->pid, 0);
    if (exited < 0)
        return error_errno(err, "cannot watch it");

    int64_t deadline_ms = clock_monotonic_ms() + timeout_ms;
    for (int64_t left_ms = timeout_ms; left_ms > 0; left_ms = deadline_ms - clock_monotonic_ms()) {
        struct pollfd watched[] = {
            {run->output, POLLIN, 0}, {exited, POLLIN, 0}, {socket, POLLRDHUP, 0}};
        poll(watched, ARRAY_SIZE(watched), (int)left_ms);
        run_listen(run);
        if (watched[1].revents)
            return true;
        if (watched[2].revents)
            return error_set(err, ERROR_CANCELLED, "the session has ended");
    }
    return error_set(err, ERROR_TIMEOUT, "it took more than %d ms", timeout_ms);
}

/* Leaves in `detail` what the answer should say. */
static enum scan_answer scan_file(int socket, const char *command, int timeout_ms, int file,
                                  struct error *detail)
{
    struct run run = {.output = -1};
    int status = 0;
    bool finished = run_start(&run, command, file, detail);
    if (finished) {
        finished = run_await(&run, socket, timeout_ms, detail);
        /* Until it is reaped, its number cannot pass to another group. */
        kill(-run.pid, SIGKILL);
        if (TEMP_FAILURE_RETRY(waitpid(run.pid, &status, 0)) < 0)
            finished = error_errno(detail, "cannot wait for it");
    }
    fd_close(&run.output);
    if (!finished)
        return SCAN_ANSWER_FAILED;

    char *line = run.said + strspn(run.said, " \t\r\n");
    line[strcspn(line, "\r\n")] = '\0';
    int code = WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
    if (code > 1) {
        error_set(detail, ERROR_INTERNAL, "status %d%s%s", code, line[0] ? ": " : "", line);
        return SCAN_ANSWER_FAILED;
    }
    error_set(detail, ERROR_POLICY_DENIED, "%s", line[0] ? line : "no reason given");
    return code == 0 ? SCAN_ANSWER_CLEAN : SCAN_ANSWER_INFECTED;
}

void scanner_serve(int socket, const char *command, int timeout_ms)
{
    signal(SIGCHLD, SIG_DFL);
    for (int file; (file = receive_file(socket)) >= 0; close(file)) {
        struct error detail;
        char answer[1 + SCAN_DETAIL_MAX];
        answer[0] = (char)scan_file(socket, command, timeout_ms, file, &detail);
        size_t length = strnlen(detail.message, SCAN_DETAIL_MAX);
        memcpy(answer + 1, detail.message, length);
        send(socket, answer, 1 + length, MSG_NOSIGNAL);
    }
}
