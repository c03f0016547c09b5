#include "guest-desktop/agent/command.h"

#include "common/json.h"
#include "common/text.h"
#include "guest-desktop/agent/image.h"

#define SUMMARY_MAX 200

static bool parse_argv(struct command *command, const json_t *head, bool terminal,
                       struct error *err)
{
    const char *line = json_get_string(head, "command", NULL);
    const json_t *words = json_object_get(head, "argv");
    size_t count = json_array_size(words);
    if ((line && words) || (!line && count == 0 && (words || !terminal)))
        return error_set(err, ERROR_BAD_REQUEST, "give either command or a non-empty argv");

    char **argv = command->argv = xcalloc(count + 4, sizeof(char *));
    if (count == 0) {
        argv[0] = "/bin/bash";
        argv[1] = line ? "-c" : "--login";
        argv[2] = (char *)line;
    }
    for (size_t i = 0; i < count; i++) {
        argv[i] = (char *)json_string_value(json_array_get(words, i));
        if (!argv[i])
            return error_set(err, ERROR_BAD_REQUEST, "argv[%zu] must be a string", i);
    }
    return true;
}

static bool is_login_shell(char *const *argv)
{
    if (!text_ends_with(argv[0], "sh"))
        return false;
    for (argv++; *argv && **argv == '-'; argv++)
        if (text_equal(*argv, "--login") || ((*argv)[1] != '-' && strchr(*argv, 'l')))
            return true;
    return false;
}

static bool parse_environment(struct command *command, const json_t *head, bool terminal,
                              struct error *err)
{
    /* Each name maps to its whole NAME=VALUE, so that a later one replaces an earlier. */
    json_t *variables = command->variables = json_object();
    for (char *const *entry = command->account->environment; *entry; entry++)
        json_object_setn_new(variables, *entry, strcspn(*entry, "="), json_string(*entry));
    image_add_variables(variables, command->account);
    if (terminal)
        json_object_set_new(variables, "TERM", json_string("TERM=xterm-256color"));

    const char *name;
    json_t *value;
    json_object_foreach(json_object_get(head, "env"), name, value) {
        if (!*name || strchr(name, '='))
            return error_set(err, ERROR_BAD_REQUEST, "env: \"%.100s\" is not a variable's name",
                             name);
        if (!json_is_string(value))
            return error_set(err, ERROR_BAD_REQUEST, "env.%.100s must be a string", name);
        json_object_set_new(variables, name, json_sprintf("%s=%s", name, json_string_value(value)));
    }

    /* Debian's /etc/profile sets PATH anew, and /etc/profile.d/01-deskbox-path.sh puts this back.
     */
    if (is_login_shell(command->argv))
        json_object_set_new(variables, "DESKBOX_PATH",
                            json_sprintf("DESKBOX_%s", json_get_string(variables, "PATH", "")));

    char **next = command->environment = xcalloc(json_object_size(variables) + 1, sizeof(char *));
    json_object_foreach(variables, name, value)
        *next++ = (char *)json_string_value(value);
    return true;
}

bool command_parse(struct command *command, const json_t *head, bool terminal, struct error *err)
{
    const char *user = json_get_string(head, "user", "user");
    const struct account *account = text_equal(user, "root") ? &account_root : &account_user;
    *command = (struct command){
        .account = account,
        .cwd = image_resolve(account, json_get_string(head, "cwd", ".")),
    };
    if (!text_equal(user, "root") && !text_equal(user, "user"))
        return error_set(err, ERROR_BAD_REQUEST, "user must be \"user\" or \"root\"");
    return parse_argv(command, head, terminal, err) &&
           parse_environment(command, head, terminal, err);
}

void command_free(struct command *command)
{
    free(command->argv);
    free(command->cwd);
    free(command->environment);
    json_decref(command->variables);
}

json_t *command_summary(const json_t *head)
{
    AUTO_BUFFER struct buffer text = {0};
    buffer_append_text(&text, json_get_string(head, "command", ""));
    size_t index;
    const json_t *word;
    json_array_foreach(json_object_get(head, "argv"), index, word)
        buffer_printf(&text, "%s%s", index ? " " : "", json_string_value(word));
    return json_lossy(text.data, MIN(text.length, SUMMARY_MAX));
}
