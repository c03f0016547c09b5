#include "server/machine/jail/console_logger.h"

#include "common/file.h"
#include "common/text.h"
#include "server/machine/jail/jail.h"

#include <errno.h>
#include <signal.h>
#include <sys/prctl.h>
#include <unistd.h>

enum {
    LOG_MAX = 1 << 20,
    FINISH_MS = 2000,
    TAIL_MAX = 8192,
    LAST_WORDS_MAX = 360, /* leaves room for context in an error's message */
};

static _Noreturn void copy(int input, int file)
{
    prctl(PR_SET_NAME, "deskbox-scribe");
    /* The parent's handlers would report signals to the parent's event loop. */
    sigset_t all;
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, NULL);
    file = fcntl(file, F_DUPFD, STDERR_FILENO);
    dup2(input, STDIN_FILENO);
    dup2(file, STDOUT_FILENO);
    close_range(STDERR_FILENO, ~0U, 0);

    char chunk[4096];
    size_t written = 0;
    for (ssize_t got; (got = read(STDIN_FILENO, chunk, sizeof(chunk))) > 0;
         written += (size_t)got) {
        if (written >= LOG_MAX && ftruncate(STDOUT_FILENO, 0) == 0)
            written = 0;
        /* A full disk loses the log, and must not stop the guest. */
        file_write_all(STDOUT_FILENO, chunk, (size_t)got);
    }
    _exit(EXIT_SUCCESS);
}

pid_t console_logger_start(const char *path, int *output, struct error *err)
{
    int ends[2];
    AUTO_CLOSE int file = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_APPEND | O_CLOEXEC, 0600);
    if (file < 0 || pipe2(ends, O_CLOEXEC) < 0) {
        error_errno(err, "cannot create %s", path);
        return -1;
    }
    AUTO_CLOSE int input = ends[0];
    AUTO_CLOSE int writing = ends[1];

    pid_t pid = fork();
    if (pid == 0)
        copy(input, file);
    if (pid < 0)
        error_errno(err, "cannot start a process");
    else
        *output = fd_steal(&writing);
    return pid;
}

void console_logger_finish(pid_t logger)
{
    jail_wait(logger, FINISH_MS);
}

char *console_logger_last_words(const char *path)
{
    char tail[TAIL_MAX + 1] = "";
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (pread(fd, tail, TAIL_MAX, MAX(lseek(fd, 0, SEEK_END) - TAIL_MAX, 0)) < 0)
        return xstrdup("");

    /* The cause is in the lines up to a panic, not in the registers that follow. */
    char *panic = strstr(tail, "Kernel panic");
    if (panic)
        *strchrnul(panic, '\n') = '\0';
    char *rest = tail + MAX((int)strlen(tail) - LAST_WORDS_MAX, 0);
    if (rest > tail && strchr(rest, '\n') != strrchr(rest, '\n'))
        strsep(&rest, "\n");

    AUTO_BUFFER struct buffer words = {0};
    for (char *line; (line = strsep(&rest, "\r\n"));) {
        text_make_printable(line);
        if (*line)
            buffer_printf(&words, "%s%s", words.length ? " | " : "", line);
    }
    return xstrdup(buffer_text(&words));
}
