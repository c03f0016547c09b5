/* The command table of the `deskbox` program. Dispatch, help, the manual page and the shell's
 * completion all come from it. */
#pragma once

#include "server/protocol/fields.h"

enum exit_status {
    EXIT_USAGE = 2,
    /* 3 to 5 are the verdicts of `replay verify`. */
    EXIT_NOT_FOUND = 6,
    EXIT_NOT_ALLOWED,
    EXIT_WRONG_STATE,
    EXIT_BUSY,
    EXIT_UNREACHABLE,
};

/* Most verbs are one request to the API, whose body or query their options become: `--ttl-s 60` is
 * "ttl_s": 60. A table of verbs ends with a zeroed entry. */
struct verb {
    const char *name; /* "" for the only verb of a command that has none */
    /* Their names, with spaces between. The last may be [OPTIONAL], or REPEATED... */
    const char *arguments;
    const char *summary;
    const char *http_verb;
    const char *path;            /* each "*" stands for the next argument */
    const char *columns;         /* what to show of the answer; see output_answer() */
    const struct field *options; /* by default, the fields of the route or method */
    /* Makes the body from the options and the arguments that the path left. May be NULL. */
    bool (*prepare)(json_t *body, char **arguments, struct error *err);
    /* Or the verb only saves a GET of this path, with verbs_download(). */
    const char *download;
    /* Or this function does everything itself, and returns the exit status. */
    int (*run)(json_t *options, char **arguments, bool as_json);
    const char *example;                       /* a whole command line */
    const char *details;                       /* paragraphs, with a newline between; may be NULL */
    const struct field *(*make_options)(void); /* for options that are not known until then */
};

struct command {
    const char *name;
    const char *summary; /* NULL hides an internal command from the help */
    const struct verb *verbs;
    const char *collection;             /* the list in which completion finds an ID or a NAME */
    int (*main)(int argc, char **argv); /* in place of verbs */
};

struct glossary {
    const char *term, *meaning;
};

/* Each ends with NULL or a zeroed entry. */
extern const struct command *const COMMANDS[];
extern const struct glossary EXIT_STATUSES[], ENVIRONMENT[];

extern const struct command SERVE_COMMAND, DOCTOR_COMMAND, IMAGE_COMMAND, INFO_COMMAND,
    SESSION_COMMAND, SNAPSHOT_COMMAND, PROFILE_COMMAND, VOLUME_COMMAND, QUOTA_COMMAND,
    DRAIN_COMMAND, NODE_COMMAND, APPROVAL_COMMAND, REPLAY_COMMAND, TOKEN_COMMAND, POLICY_COMMAND,
    SECRET_COMMAND, EXTENSION_COMMAND, BACKUP_COMMAND, MCP_COMMAND, CONNECT_COMMAND, PORT_COMMAND,
    HELP_COMMAND;

const struct command *command_find(const char *name);
bool command_has_verbs(const struct command *command);
/* For a command that has no verbs, its only one, whatever `name` is. */
const struct verb *command_verb(const struct command *command, const char *name);
/* Takes the command's name as argv[0], and returns the exit status. */
int command_run(const struct command *command, char **argv);
/* Says that there is no such command, or with `command` no such verb, and what may be meant. */
int command_refuse(const struct command *command, const char *name);
