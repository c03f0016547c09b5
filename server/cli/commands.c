#include "server/cli/commands.h"

#include "common/log.h"
#include "common/text.h"
#include "server/cli/complete.h"
#include "server/cli/flags.h"
#include "server/cli/help.h"
#include "server/cli/suggest.h"
#include "server/cli/verbs.h"
#include "server/supervisor/supervisor.h"

static const struct command SUPERVISOR_COMMAND = {"supervisor", .main = supervisor_main};
static const struct command COMPLETE_COMMAND = {"complete", .main = complete_main};

/* clang-format off */
const struct command *const COMMANDS[] = {
    &SERVE_COMMAND, &DOCTOR_COMMAND, &IMAGE_COMMAND, &BACKUP_COMMAND,
    &SESSION_COMMAND, &PORT_COMMAND,
    &SNAPSHOT_COMMAND, &PROFILE_COMMAND, &VOLUME_COMMAND,
    &APPROVAL_COMMAND, &REPLAY_COMMAND,
    &TOKEN_COMMAND, &POLICY_COMMAND, &SECRET_COMMAND, &EXTENSION_COMMAND, &QUOTA_COMMAND,
    &INFO_COMMAND, &DRAIN_COMMAND, &NODE_COMMAND, &MCP_COMMAND, &CONNECT_COMMAND, &HELP_COMMAND,
    &SUPERVISOR_COMMAND, &COMPLETE_COMMAND, NULL,
};
/* clang-format on */

const struct glossary EXIT_STATUSES[] = {
    {"0", "Done"},
    {"1", "Failed, or a check found a fault"},
    {"2", "A mistake in the command, or in what it sent"},
    {"3, 4, 5", "From \"replay verify\": unsealed, altered, recovered"},
    {"6", "The server has no such thing"},
    {"7", "Not allowed: the token is missing or invalid, or its role or the policy forbids it"},
    {"8", "Not in this state: the session has ended, say, or a person has control"},
    {"9", "Try again later: the server is full, a quota is used up, or time ran out"},
    {"10", "The server cannot be reached"},
    {0},
};

const struct glossary ENVIRONMENT[] = {
    {"DESKBOX_URL", "The server; http://127.0.0.1:7700 by default"},
    {"DESKBOX_TOKEN", "The token. With neither variable set, it is admin.token in the default data "
                      "folder"},
    {"DESKBOX_PROJECT", "The project in which the first admin token acts"},
    {"DESKBOX_CA_FILE", "A PEM file that vouches for the server's certificate"},
    {"DESKBOX_CACHE_DIR", "Where images, templates and the root CA are kept"},
    {"DESKBOX_DEBUG", "If set, the log says more"},
    {0},
};

const struct command *command_find(const char *name)
{
    const struct command *const *command = COMMANDS;
    while (*command && !text_equal((*command)->name, name))
        command++;
    return *command;
}

bool command_has_verbs(const struct command *command)
{
    return command->verbs && *command->verbs->name;
}

const struct verb *command_verb(const struct command *command, const char *name)
{
    for (const struct verb *verb = command->verbs; verb && verb->name; verb++)
        if (!*verb->name || text_equal(verb->name, name))
            return verb;
    return NULL;
}

static int refuse_command(const char *name)
{
    struct suggestion best = {name};
    for (const struct command *const *command = COMMANDS; *command; command++)
        if ((*command)->summary)
            suggestion_offer(&best, (*command)->name);
    /* People leave out the noun: "deskbox pause". */
    const struct command *owner = NULL;
    for (const struct command *const *command = COMMANDS; *command && !owner; command++)
        if (command_has_verbs(*command) && command_verb(*command, name))
            owner = *command;

    if (owner)
        log_error("there is no command \"%s\"; did you mean \"%s %s\"?", name, owner->name, name);
    else if (best.word)
        log_error("there is no command \"%s\"; did you mean \"%s\"?", name, best.word);
    else
        log_error("there is no command \"%s\"; \"deskbox help\" lists them", name);
    return EXIT_USAGE;
}

int command_refuse(const struct command *command, const char *name)
{
    if (!command)
        return refuse_command(name);
    struct suggestion best = {name};
    for (const struct verb *verb = command->verbs; verb->name; verb++)
        suggestion_offer(&best, verb->name);
    if (best.word)
        log_error("%s has no verb \"%s\"; did you mean \"%s\"?", command->name, name, best.word);
    else
        log_error("%s has no verb \"%s\"; \"deskbox help %s\" lists them", command->name, name,
                  command->name);
    return EXIT_USAGE;
}

int command_run(const struct command *command, char **argv)
{
    char **words = argv + 1;
    bool as_json = flags_take(words, "--json");
    bool wants_help = flags_take(words, "--help") + flags_take(words, "-h");
    const struct verb *verb = command_verb(command, *words);
    if (!verb && *words && !text_equal(*words, "help"))
        return command_refuse(command, *words);
    if (!verb) {
        bool asked = wants_help || *words;
        help_command(asked ? stdout : stderr, command);
        return asked ? EXIT_SUCCESS : EXIT_USAGE;
    }
    if (wants_help) {
        help_verb(stdout, command, verb);
        return EXIT_SUCCESS;
    }

    struct error err;
    char **arguments = words + command_has_verbs(command);
    json_auto_t *options = verb_parse(verb, arguments, &err);
    if (options)
        return verb_run(verb, options, arguments, as_json);
    log_error("%s", err.message);
    help_usage(stderr, command, verb);
    return EXIT_USAGE;
}
