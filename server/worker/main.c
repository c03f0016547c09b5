/* The `deskbox-worker` program: confines itself, runs one session, and exits when that ends. */
#include "common/log.h"
#include "server/protocol/worker_files.h"
#include "server/worker/confine.h"
#include "server/worker/links.h"

#include <fcntl.h>
#include <signal.h>

static int run_session(void *scanner)
{
    confine_forget_environment();
    log_debug("confined, and waiting for its order");
    signal(SIGPIPE, SIG_IGN);
    struct worker worker = {.loop = uv_default_loop(), .scanner = *(int *)scanner, .replay = -1};
    links_connect_guest(&worker, WORKER_GUEST);
    worker_init(&worker);
    links_serve(&worker);
    return worker.end.code == ERROR_GUEST_FAILED ? EXIT_FAILURE : EXIT_SUCCESS;
}

int main(int argc, char **argv)
{
    log_init("worker");
    if (argc != 3) {
        log_error("only `deskbox serve` runs this program");
        return EXIT_FAILURE;
    }
    log_set_session(argv[1]);
    int scanner = fcntl(WORKER_SCANNER, F_GETFD) < 0 ? -1 : WORKER_SCANNER;
    confine_run(argv[2], run_session, &scanner);
}
