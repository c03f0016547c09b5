#include "server/cli/complete.h"

#include "common/text.h"
#include "server/cli/client.h"
#include "server/cli/flags.h"
#include "server/cli/verbs.h"
#include "server/protocol/methods.h"

#include <unistd.h>

#define TIMEOUT_S 2
/* The shell inserts a completion unquoted, so only words of these characters are offered. */
#define PLAIN "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_."

static void offer(const char *start, const char *word)
{
    if (word && text_after(word, start) && !word[strspn(word, PLAIN)])
        puts(word);
}

static void offer_commands(const char *start)
{
    for (const struct command *const *command = COMMANDS; *command; command++)
        if ((*command)->summary)
            offer(start, (*command)->name);
}

static void offer_verbs(const char *start, const struct command *command)
{
    if (command && command_has_verbs(command))
        for (const struct verb *verb = command->verbs; verb->name; verb++)
            offer(start, verb->name);
}

static void offer_items(const char *start, const char *collection, const char *key)
{
    struct error ignored;
    alarm(TIMEOUT_S);
    json_auto_t *page = collection ? client_call("GET", collection, NULL, &ignored) : NULL;
    const json_t *items = json_object_get(page, "items");
    for (size_t i = 0; i < json_array_size(items); i++)
        offer(start, json_get_string(json_array_get(items, i), key, NULL));
}

static void offer_options(const char *start, const struct field *fields)
{
    for (const struct field *field = fields; field && field->name; field++) {
        AUTO_FREE char *flag = flags_spell(field->name);
        offer(start, flag);
    }
    offer(start, "--help");
    offer(start, "--json");
}

static void offer_values(const char *start, const struct field *field)
{
    AUTO_FREE char *choices = field->choices ? xstrdup(field->choices) : NULL;
    for (char *rest = choices, *choice; (choice = strsep(&rest, ", "));)
        if (*choice)
            offer(start, choice);
    const struct command *owner = command_find(field->name);
    if (owner)
        offer_items(start, owner->collection,
                    text_equal(owner->name, "policy") || text_equal(owner->name, "profile") ? "name"
                                                                                            : "id");
}

static void offer_argument(const char *start, const struct command *command, const char *name)
{
    name += *name == '[';
    if (text_after(name, "ID"))
        offer_items(start, command->collection, "id");
    else if (text_after(name, "NAME"))
        offer_items(start, command->collection, "name");
    else if (text_after(name, "SESSION"))
        offer_items(start, SESSION_COMMAND.collection, "id");
    else if (text_after(name, "METHOD"))
        for (const struct method *method = METHODS; method->name; method++)
            offer(start, method->flags & METHOD_HIDDEN ? NULL : method->name);
}

static void complete_verb(const char *start, const struct command *command, const struct verb *verb,
                          char **words)
{
    const struct field *fields = verb_options(verb), *awaited = NULL;
    const char *argument = verb->arguments;
    struct error ignored;
    for (; *words; words++) {
        /* Bash makes three words of --name=value. */
        if (text_equal(*words, "="))
            continue;
        if (text_equal(*words, "--"))
            return;
        if (awaited) {
            awaited = NULL;
        } else if (**words == '-') {
            awaited = flags_find(fields, *words, &ignored);
            awaited = awaited && awaited->types != FIELD_BOOLEAN ? awaited : NULL;
        } else {
            argument += strcspn(argument, " ");
            argument += *argument == ' ';
        }
    }
    if (awaited)
        offer_values(text_equal(start, "=") ? "" : start, awaited);
    else if (*start == '-' || !*argument)
        offer_options(start, fields);
    else
        offer_argument(start, command, argument);
}

int complete_main(int argc, char **argv)
{
    const char *start = argc > 1 ? STEAL(argv[argc - 1]) : "";
    char **words = argv + 1;
    flags_take(words, "--json");
    bool helping = text_equal(*words, HELP_COMMAND.name);
    words += helping;

    const struct command *command = command_find(*words);
    const struct verb *verb = command ? command_verb(command, words[1]) : NULL;
    if (!*words)
        offer_commands(start);
    else if (verb && !helping)
        complete_verb(start, command, verb, words + 1 + command_has_verbs(command));
    else if (!words[1])
        offer_verbs(start, command);
    return EXIT_SUCCESS;
}
