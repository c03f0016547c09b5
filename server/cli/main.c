/* The `deskbox` program: picks a command. */
#include "common/log.h"
#include "common/text.h"
#include "server/cli/commands.h"
#include "server/cli/help.h"

#include <errno.h>

static int run(int argc, char **argv)
{
    const struct command *command = command_find(argv[0]);
    if (command && command->main)
        return command->main(argc, argv);

    log_set_format(LOG_FORMAT_BRIEF);
    if (command)
        return command_run(command, argv);
    if (text_equal(argv[0], "--version") || text_equal(argv[0], "version")) {
        puts("deskbox " PACKAGE_VERSION);
        return EXIT_SUCCESS;
    }
    bool asked = text_equal(argv[0], "--help") || text_equal(argv[0], "-h");
    if (argv[0] && !asked)
        return command_refuse(NULL, argv[0]);
    help_program(asked ? stdout : stderr);
    return asked ? EXIT_SUCCESS : EXIT_USAGE;
}

int main(int argc, char **argv)
{
    log_init("deskbox");
    int status = run(argc - 1, argv + 1);
    /* A token that is shown once must not be lost to a full disk in silence. */
    if (status == EXIT_SUCCESS && fflush(stdout) != 0) {
        log_error("cannot write the output: %s", strerror(errno));
        return EXIT_FAILURE;
    }
    return status;
}
