#include "server/cli/help.h"

#include "common/text.h"
#include "server/cli/flags.h"
#include "server/cli/limit_options.h"
#include "server/cli/manual.h"
#include "server/cli/terminal.h"
#include "server/cli/verbs.h"

#include <ctype.h>

#define PIPE_WIDTH 80
#define WIDTH_MAX 100
#define TERM_WIDTH_MAX 24

/* Prints wrapped text. The cursor is at column `at`, and later lines start at `indent`. */
static void print_wrapped(FILE *out, const char *text, int at, int indent)
{
    int width = terminal_columns(out) ? (int)MIN(terminal_columns(out), WIDTH_MAX) : PIPE_WIDTH;
    while (*text) {
        int length = (int)strcspn(text, " \n");
        if (at > indent && at + 1 + length > width) {
            fputc('\n', out);
            at = 0;
        }
        at += fprintf(out, "%*s%.*s", at > indent ? 1 : indent - at, "", length, text);
        text += length;
        if (*text && *text++ == '\n') {
            fputs("\n\n", out);
            at = 0;
        }
    }
    fputc('\n', out);
}

/* `rows` is an object of terms and their meanings, and is stolen. */
static void print_rows(FILE *out, const char *heading, json_t *rows)
{
    const char *term;
    json_t *meaning;
    size_t widest = 0;
    json_object_foreach(rows, term, meaning)
        if (strlen(term) <= TERM_WIDTH_MAX)
            widest = MAX(widest, strlen(term));
    if (json_object_size(rows))
        fprintf(out, "\n%s:\n", heading);
    json_object_foreach(rows, term, meaning) {
        int at = fprintf(out, "  %s%s", term, strlen(term) > widest ? "\n" : "");
        print_wrapped(out, json_string_value(meaning), strlen(term) > widest ? 0 : at,
                      (int)widest + 4);
    }
    json_decref(rows);
}

static void print_glossary(FILE *out, const char *heading, const struct glossary *entry)
{
    json_t *rows = json_object();
    for (; entry->term; entry++)
        json_object_set_new(rows, entry->term, json_string(entry->meaning));
    print_rows(out, heading, rows);
}

static void print_limits(FILE *out)
{
    json_t *rows = json_object();
    for (const struct limit *limit = LIMITS; limit->name; limit++) {
        AUTO_FREE char *meaning = limit_options_explain(limit);
        json_object_set_new(rows, limit->name, json_string(meaning));
    }
    print_rows(out, "Limits, which \"deskbox serve --limit NAME=VALUE\" sets", rows);
}

char *help_option(const struct field *field)
{
    AUTO_FREE char *flag = flags_spell(field->name);
    if (field->types == FIELD_BOOLEAN)
        return STEAL(flag);
    if (field->choices) {
        AUTO_BUFFER struct buffer choices = {0};
        for (const char *at = field->choices; *at; at++)
            if (*at != ' ')
                buffer_put_u8(&choices, *at == ',' ? '|' : (uint8_t)*at);
        return xasprintf("%s %s", flag, buffer_text(&choices));
    }
    const char *value = field->types == FIELD_INTEGER                   ? "N"
                        : field->types == FIELD_TEXT_OBJECT             ? "NAME=VALUE"
                        : field->types & (FIELD_TEXT | FIELD_TEXT_LIST) ? "VALUE"
                                                                        : "JSON";
    return xasprintf("%s %s", flag, value);
}

char *help_option_meaning(const struct field *field)
{
    bool repeats = field->types & (FIELD_TEXT_LIST | FIELD_TEXT_OBJECT);
    const char *about = field->about ? field->about : "";
    char *meaning =
        xasprintf("%s%s", about, repeats && !strstr(about, "repeat") ? "; may be repeated" : "");
    *meaning = (char)toupper((unsigned char)*meaning);
    return meaning;
}

char *help_synopsis(const struct command *command, const struct verb *verb)
{
    AUTO_BUFFER struct buffer text = {0};
    buffer_printf(&text, "deskbox %s%s%s", command->name, *verb->name ? " " : "", verb->name);
    bool optional = false;
    for (const struct field *field = verb_options(verb); field && field->name; field++) {
        AUTO_FREE char *option = help_option(field);
        if (field->required)
            buffer_printf(&text, " %s", option);
        optional |= !field->required;
    }
    return xasprintf("%s%s%s%s", buffer_text(&text), optional ? " [OPTION...]" : "",
                     *verb->arguments ? " " : "", verb->arguments);
}

void help_usage(FILE *out, const struct command *command, const struct verb *verb)
{
    AUTO_FREE char *synopsis = help_synopsis(command, verb);
    fprintf(out, "Usage: %s\n", synopsis);
}

void help_verb(FILE *out, const struct command *command, const struct verb *verb)
{
    help_usage(out, command, verb);
    AUTO_FREE char *prose =
        xasprintf("%s.%s%s", verb->summary ? verb->summary : command->summary,
                  verb->details ? "\n" : "", verb->details ? verb->details : "");
    fputc('\n', out);
    print_wrapped(out, prose, 0, 0);

    json_t *rows = json_object();
    for (const struct field *field = verb_options(verb); field && field->name; field++) {
        AUTO_FREE char *option = help_option(field);
        AUTO_FREE char *meaning = help_option_meaning(field);
        json_object_set_new(rows, option, json_string(meaning));
    }
    print_rows(out, "Options", rows);
    fprintf(out, "\nExample:\n  %s\n", verb->example);
}

void help_command(FILE *out, const struct command *command)
{
    if (!command_has_verbs(command)) {
        help_verb(out, command, command->verbs);
        return;
    }
    fprintf(out, "Usage: deskbox %s VERB [OPTION...] [--json]\n\n%s.\n", command->name,
            command->summary);
    json_t *rows = json_object();
    for (const struct verb *verb = command->verbs; verb->name; verb++) {
        AUTO_FREE char *term =
            xasprintf("%s%s%s", verb->name, *verb->arguments ? " " : "", verb->arguments);
        json_object_set_new(rows, term, json_string(verb->summary));
    }
    print_rows(out, "Verbs", rows);
    fprintf(out, "\nExample:\n  %s\n\n\"deskbox help %s VERB\" gives a verb's options.\n",
            command->verbs->example, command->name);
}

void help_program(FILE *out)
{
    fputs("Usage: deskbox COMMAND [VERB] [OPTION...] [--json]\n\n"
          "Disposable computers for AI agents, which people can watch, take over and audit.\n",
          out);
    json_t *rows = json_object();
    for (const struct command *const *command = COMMANDS; *command; command++)
        if ((*command)->summary)
            json_object_set_new(rows, (*command)->name, json_string((*command)->summary));
    print_rows(out, "Commands", rows);
    fputs("\n\"deskbox help COMMAND\" says more, and so do \"deskbox help environment\",\n"
          "\"deskbox help exit-status\" and \"deskbox help limits\". Clients read DESKBOX_URL\n"
          "and DESKBOX_TOKEN.\n",
          out);
}

static int help(json_t *options, char **arguments, bool as_json)
{
    const struct command *command = command_find(arguments[0]);
    if (json_get_boolean(options, "man", false))
        manual_print(stdout);
    else if (!arguments[0])
        help_program(stdout);
    else if (text_equal(arguments[0], "environment"))
        print_glossary(stdout, "Environment", ENVIRONMENT);
    else if (text_equal(arguments[0], "exit-status"))
        print_glossary(stdout, "Exit status", EXIT_STATUSES);
    else if (text_equal(arguments[0], "limits"))
        print_limits(stdout);
    else if (!command || !command->verbs)
        return command_refuse(NULL, arguments[0]);
    else if (!arguments[1])
        help_command(stdout, command);
    else if (command_verb(command, arguments[1]))
        help_verb(stdout, command, command_verb(command, arguments[1]));
    else
        return command_refuse(command, arguments[1]);
    return EXIT_SUCCESS;
}

static const struct field OPTIONS[] = {
    {"man", FIELD_BOOLEAN, "Print all of it as a manual page, for \"man -l -\""}, {0}};

static const struct verb VERBS[] = {
    {"", "[TOPIC...]", .options = OPTIONS, .run = help, .example = "deskbox help session create"},
    {0},
};

const struct command HELP_COMMAND = {"help", "Explains a command or a verb", VERBS};
