#include "server/session/keeper.h"

#include "common/file.h"
#include "common/log.h"
#include "common/text.h"
#include "server/downloads/scanner.h"
#include "server/machine/machine.h"
#include "server/session/folder.h"
#include "server/worker/confine.h"
#include "server/worker/main.h"

#include <errno.h>
#include <signal.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#define LISTENER_FD 3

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

static int wait_for_worker(pid_t worker)
{
    sigset_t awaited;
    sigemptyset(&awaited);
    sigaddset(&awaited, SIGTERM);
    sigaddset(&awaited, SIGCHLD);
    sigprocmask(SIG_BLOCK, &awaited, NULL);
    int status = 0;
    while (waitpid(worker, &status, WNOHANG) == 0)
        if (sigwaitinfo(&awaited, NULL) == SIGTERM)
            kill(worker, SIGKILL);
    return status;
}

static bool run_worker(const char *folder, struct worker_files *files, struct machine *machine,
                       struct error *err)
{
    AUTO_FREE char *work = xasprintf("%s/" FOLDER_WORK, folder);
    if (!file_make_folder(work, 0700, err))
        return false;
    files->guest = machine_take_link(machine);
    int kept[] = {files->listener, files->guest, files->replay, files->outcome, files->scanner};
    pid_t worker = confine_start(work, kept, ARRAY_SIZE(kept), worker_main, files, err);
    fd_close(&files->guest);
    fd_close(&files->listener);
    fd_close(&files->replay);
    if (worker < 0)
        return false;

    int status = wait_for_worker(worker);
    if (status == 0)
        return true;
    AUTO_FREE char *words = machine_last_words(machine);
    log_info("the machine's last words: %s", words);
    return error_set(err, ERROR_GUEST_FAILED, "its worker died");
}

static bool keep(const json_t *order, const char *folder, int outcome, struct error *err)
{
    struct worker_files files = {.listener = LISTENER_FD, .outcome = outcome, .scanner = -1};
    files.replay = open(json_get_string(order, "replay", ""), O_WRONLY | O_CLOEXEC);
    if (files.replay < 0)
        return error_errno(err, "opening the replay");
    const char *command = json_get_string(order, "scanner", NULL);
    pid_t scanner = command ? start_scanner(command, &files.scanner) : 0;
    if (scanner < 0)
        return error_errno(err, "starting the scanner");

    AUTO_FREE char *machine_folder = xasprintf("%s/" FOLDER_MACHINE, folder);
    struct machine *machine = machine_start(json_object_get(order, "image"), machine_folder, err);
    bool kept = machine && run_worker(folder, &files, machine, err);
    if (machine)
        machine_stop(machine);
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
    log_init(argv[1]);
    fcntl(LISTENER_FD, F_SETFD, FD_CLOEXEC);

    struct error err;
    AUTO_FREE char *path = xasprintf("%s/" FOLDER_OUTCOME, folder);
    AUTO_CLOSE int outcome = open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    if (folder_lock(folder, &err) && keep(order, folder, outcome, &err))
        return EXIT_SUCCESS;
    folder_write_outcome(outcome, true, err.message);
    return EXIT_FAILURE;
}
