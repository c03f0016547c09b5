/* The `deskbox` program: picks a command. */
#include "common/log.h"
#include "common/text.h"
#include "server/cli/commands.h"
#include "server/session/keeper.h"

#include <stdio.h>

static const struct {
    const char *name;
    int (*run)(int argc, char **argv);
    const char *summary; /* none for a command that is not for people */
} COMMANDS[] = {
    {"serve", cmd_serve, "run the server"},
    {"doctor", cmd_doctor, "say what this host can run, and how to mend what it cannot"},
    {"image", cmd_image, "build a guest image"},
    {"session", cmd_session, "create, list, drive and end sessions"},
    {"approval", cmd_approval, "list and decide approvals"},
    {"replay", cmd_replay, "search, verify and export replays"},
    {"token", cmd_token, "make, list and revoke tokens"},
    {"policy", cmd_policy, "check, store and list policies"},
    {"secret", cmd_secret, "store, list and delete secrets"},
    {"keeper", keeper_main},
};

static void print_usage(FILE *out)
{
    fputs("Usage: deskbox COMMAND [ARGUMENT...]\n\n", out);
    for (size_t i = 0; i < ARRAY_SIZE(COMMANDS); i++)
        if (COMMANDS[i].summary)
            fprintf(out, "  %-9s %s\n", COMMANDS[i].name, COMMANDS[i].summary);
    fputs(
        "\n\"deskbox COMMAND --help\" says more. Commands that use a server read DESKBOX_URL and\n"
        "DESKBOX_TOKEN.\n",
        out);
}

int main(int argc, char **argv)
{
    log_init("deskbox");
    const char *name = argc > 1 ? argv[1] : NULL;
    for (size_t i = 0; i < ARRAY_SIZE(COMMANDS); i++)
        if (text_equal(name, COMMANDS[i].name))
            return COMMANDS[i].run(argc - 1, argv + 1);

    if (text_equal(name, "--version")) {
        puts("deskbox " PACKAGE_VERSION);
        return EXIT_SUCCESS;
    }
    bool asked = text_equal(name, "--help") || text_equal(name, "-h") || text_equal(name, "help");
    if (name && !asked)
        log_error("there is no command \"%s\"", name);
    print_usage(asked ? stdout : stderr);
    return asked ? EXIT_SUCCESS : EXIT_USAGE;
}
