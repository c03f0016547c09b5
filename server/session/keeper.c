#include "server/session/keeper.h"

#include "common/file.h"
#include "common/log.h"
#include "common/text.h"
#include "server/downloads/scanner.h"
#include "server/machine/machine.h"
#include "server/session/errand.h"
#include "server/session/folder.h"
#include "server/worker/confine.h"
#include "server/worker/main.h"

#include <errno.h>
#include <libgen.h>
#include <signal.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#define LISTENER_FD 3
#define OUTCOME_ROOM 4096

pid_t keeper_spawn(const json_t *order, int listener, struct error *err)
{
    AUTO_CLOSE int input = memfd_create("keeper-order", MFD_CLOEXEC);
    if (json_dumpfd(order, input, JSON_COMPACT) != 0 || lseek(input, 0, SEEK_SET) != 0) {
        error_errno(err, "writing the keeper's order");
        return -1;
    }
    posix_spawn_file_actions_t files;
    posix_spawn_file_actions_init(&files);
    posix_spawn_file_actions_adddup2(&files, input, STDIN_FILENO);
    posix_spawn_file_actions_addopen(&files, STDOUT_FILENO, "/dev/null", O_WRONLY, 0);
    posix_spawn_file_actions_adddup2(&files, listener, LISTENER_FD);
    posix_spawn_file_actions_addclosefrom_np(&files, LISTENER_FD + 1);
    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID);

    pid_t pid;
    char *argv[] = {"deskbox", "keeper", (char *)json_get_string(order, "id", ""), NULL};
    errno = posix_spawn(&pid, "/proc/self/exe", &files, &attributes, argv, environ);
    if (errno) {
        error_errno(err, "starting a keeper");
        pid = -1;
    }
    posix_spawn_file_actions_destroy(&files);
    posix_spawnattr_destroy(&attributes);
    return pid;
}

/* Leaves the worker's end of the socket in `socket`. The scanner ends when that closes. */
static pid_t start_scanner(const char *command, int *socket)
{
    int pair[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair) != 0)
        return -1;
    pid_t pid = fork();
    if (pid == 0) {
        close(pair[0]);
        close(LISTENER_FD);
        scanner_serve(pair[1], command, SCANNER_TIMEOUT_MS);
        _exit(EXIT_SUCCESS);
    }
    close(pair[1]);
    *socket = pair[0];
    return pid;
}

struct keeper {
    const char *folder, *saved;
    struct machine *machine;
    bool gave_replay, broken;
};

static bool open_replay(struct keeper *keeper, int *fd, struct error *err)
{
    AUTO_FREE char *path = xasprintf("%s/" FOLDER_REPLAY, keeper->folder);
    if (keeper->gave_replay)
        return error_set(err, ERROR_FORBIDDEN, "the worker has its replay already");
    keeper->gave_replay = true;
    *fd = open(path, O_WRONLY | O_CLOEXEC);
    return *fd >= 0 || error_errno(err, "opening the replay");
}

/* There is one place to save to, so a worker cannot fill the disk without the server's leave. */
static bool save(struct keeper *keeper, struct error *err)
{
    AUTO_FREE char *partial = xasprintf("%s" KEEPER_PARTIAL_SUFFIX, keeper->saved);
    return file_remove_tree(keeper->saved, err) && machine_save(keeper->machine, partial, err) &&
           (rename(partial, keeper->saved) == 0 || error_errno(err, "%s", keeper->saved));
}

static bool unload(struct keeper *keeper, struct error *err)
{
    AUTO_FREE char *saved = xstrdup(keeper->saved);
    return file_sync_folder(keeper->folder, err) &&
           machine_unload(keeper->machine, dirname(saved), err);
}

/* `fd` is what the errand gives. */
static bool run_errand(struct keeper *keeper, enum errand errand, int *fd, struct error *err)
{
    if (keeper->broken)
        return error_set(err, ERROR_GUEST_FAILED, "the machine is gone");
    switch (errand) {
    case ERRAND_REPLAY:
        return open_replay(keeper, fd, err);
    case ERRAND_PAUSE:
        return machine_pause(keeper->machine, err);
    case ERRAND_UNLOAD:
        return unload(keeper, err);
    case ERRAND_RESUME:
        return machine_resume(keeper->machine, err);
    case ERRAND_SAVE:
        return save(keeper, err);
    case ERRAND_RESET:
        keeper->broken = !machine_reset(keeper->machine, err);
        *fd = machine_take_link(keeper->machine);
        return !keeper->broken;
    }
    return error_set(err, ERROR_UNSUPPORTED, "the keeper runs no such errand");
}

/* The server's last resort, which must work in the middle of an errand too. */
static volatile sig_atomic_t worker_pid;

static void on_terminate(int signal)
{
    kill(worker_pid, SIGKILL);
}

static int serve_worker(struct keeper *keeper, pid_t worker, int socket)
{
    worker_pid = worker;
    sigaction(SIGTERM, &(struct sigaction){.sa_handler = on_terminate, .sa_flags = SA_RESTART},
              NULL);
    for (enum errand errand; errand_take(socket, &errand);) {
        struct error err;
        AUTO_CLOSE int fd = -1;
        bool done = run_errand(keeper, errand, &fd, &err);
        errand_answer(socket, fd, done ? NULL : &err);
    }
    /* Until the worker is reaped, its id is nobody else's. */
    siginfo_t exit;
    waitid(P_PID, (id_t)worker, &exit, WEXITED | WNOWAIT);
    signal(SIGTERM, SIG_IGN);
    int status = 0;
    waitpid(worker, &status, 0);
    return status;
}

static bool run_worker(struct keeper *keeper, struct worker_files *files, struct error *err)
{
    AUTO_FREE char *work = xasprintf("%s/" FOLDER_WORK, keeper->folder);
    int pair[2];
    if (!file_make_folder(work, 0700, err))
        return false;
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair) != 0)
        return error_errno(err, "starting the worker");
    AUTO_CLOSE int errands = pair[0];
    files->keeper = pair[1];
    files->guest = machine_take_link(keeper->machine);
    int kept[] = {files->listener, files->guest, files->keeper, files->outcome, files->scanner};
    pid_t worker = confine_start(work, kept, ARRAY_SIZE(kept), worker_main, files, err);
    fd_close(&files->guest);
    fd_close(&files->listener);
    fd_close(&files->keeper);
    if (worker < 0)
        return false;

    if (serve_worker(keeper, worker, errands) == 0)
        return true;
    AUTO_FREE char *words = machine_last_words(keeper->machine);
    if (*words)
        log_info("the machine's last words: %s", words);
    return error_set(err, ERROR_GUEST_FAILED, "its worker died");
}

static bool keep(const json_t *order, const char *folder, int outcome, struct error *err)
{
    struct worker_files files = {
        .listener = LISTENER_FD, .outcome = outcome, .replay = -1, .scanner = -1};
    const char *command = json_get_string(order, "scanner", NULL);
    pid_t scanner = command ? start_scanner(command, &files.scanner) : 0;
    if (scanner < 0)
        return error_errno(err, "starting the scanner");

    AUTO_FREE char *machine_folder = xasprintf("%s/" FOLDER_MACHINE, folder);
    const json_t *image = json_object_get(order, "image");
    const char *key = json_get_string(order, "key", "");
    struct keeper keeper = {folder, json_get_string(order, "saved", ""),
                            image ? machine_start(image, machine_folder, key, err)
                                  : machine_restore(machine_folder, key, err)};
    bool kept = keeper.machine && run_worker(&keeper, &files, err);
    machine_stop(keeper.machine);
    fd_close(&files.scanner);
    if (scanner)
        waitpid(scanner, NULL, 0);
    return kept;
}

int keeper_main(int argc, char **argv)
{
    json_auto_t *order = argc == 2 ? json_loadfd(STDIN_FILENO, 0, NULL) : NULL;
    const char *folder = json_get_string(order, "folder", NULL);
    if (!folder) {
        log_error("only the server runs this command");
        return EXIT_FAILURE;
    }
    log_init("keeper");
    log_set_session(argv[1]);
    fcntl(LISTENER_FD, F_SETFD, FD_CLOEXEC);

    struct error err;
    AUTO_FREE char *path = xasprintf("%s/" FOLDER_OUTCOME, folder);
    AUTO_CLOSE int outcome = open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    /* So that the reason for the end can be told on a full disk too. */
    fallocate(outcome, FALLOC_FL_KEEP_SIZE, 0, OUTCOME_ROOM);
    if (folder_lock(folder, &err) && keep(order, folder, outcome, &err))
        return EXIT_SUCCESS;
    folder_write_outcome(outcome, true, err.message);
    return EXIT_FAILURE;
}
