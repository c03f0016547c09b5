#include "server/cli/manual.h"

#include "server/cli/help.h"
#include "server/cli/limit_options.h"
#include "server/cli/verbs.h"

static const char INTRODUCTION[] =
    "Deskbox gives an AI agent a disposable computer, which people can watch, take over and audit. "
    "\"deskbox serve\" is the server, and most other commands are clients of its API.\n"
    "A command prints a table, or with --json the server's whole answer. An option takes its value "
    "as --name VALUE or --name=VALUE, and nothing after -- is an option. Control characters in "
    "text from a guest are shown as question marks.";

static const struct glossary FILES[] = {
    {"/etc/deskbox/deskbox.json", "The options of the packaged service"},
    {"/var/lib/deskbox", "The data folder of root and the service; for others it is "
                         "~/.local/share/deskbox"},
    {"/var/cache/deskbox", "Their cache; for others it is ~/.cache/deskbox"},
    {"/usr/share/doc/deskbox", "The rest of the manual"},
    {0},
};

/* `request` comes on a line of its own before the text. */
static void print_text(FILE *out, const char *request, const char *text)
{
    /* The "\&" stops roff from taking text that starts with a dot for a request. */
    fprintf(out, "%s\n\\&", request);
    for (; *text; text++)
        switch (*text) {
        case '\n':
            fputs("\n.PP\n\\&", out);
            break;
        case '\\':
            fputs("\\e", out);
            break;
        case '\'':
            fputs("\\(aq", out);
            break;
        case '`':
            fputs("\\(ga", out);
            break;
        case '~':
            fputs("\\(ti", out);
            break;
        case '-':
            fputs("\\-", out);
            break;
        default:
            fputc(*text, out);
        }
    fputc('\n', out);
}

static void print_entry(FILE *out, const char *term, const char *meaning)
{
    print_text(out, ".TP\n.B", term);
    print_text(out, ".", meaning);
}

static void print_glossary(FILE *out, const char *heading, const struct glossary *entry)
{
    fprintf(out, ".SH %s\n", heading);
    for (; entry->term; entry++)
        print_entry(out, entry->term, entry->meaning);
}

static void print_verb(FILE *out, const struct command *command, const struct verb *verb)
{
    AUTO_FREE char *synopsis = help_synopsis(command, verb);
    AUTO_FREE char *summary = xasprintf("%s.", verb->summary ? verb->summary : command->summary);
    print_text(out, ".PP\n.B", synopsis);
    print_text(out, ".RS", summary);
    if (verb->details)
        print_text(out, ".PP", verb->details);
    for (const struct field *field = verb_options(verb); field && field->name; field++) {
        AUTO_FREE char *option = help_option(field);
        AUTO_FREE char *meaning = help_option_meaning(field);
        print_entry(out, option, meaning);
    }
    AUTO_FREE char *example = xasprintf("$ %s", verb->example);
    print_text(out, ".PP", example);
    fputs(".RE\n", out);
}

void manual_print(FILE *out)
{
    fputs(".TH DESKBOX 1 \"\" \"Deskbox " PACKAGE_VERSION "\"\n.nh\n.ad l\n"
          ".SH NAME\ndeskbox \\- disposable computers for AI agents\n"
          ".SH SYNOPSIS\n.B deskbox\nCOMMAND [VERB] [OPTION...] [\\-\\-json]\n",
          out);
    print_text(out, ".SH DESCRIPTION", INTRODUCTION);
    fputs(".SH COMMANDS\n", out);
    for (const struct command *const *command = COMMANDS; *command; command++) {
        if ((*command)->verbs)
            fprintf(out, ".SS %s\n", (*command)->name);
        for (const struct verb *verb = (*command)->verbs; verb && verb->name; verb++)
            print_verb(out, *command, verb);
    }
    fputs(".SH LIMITS\n", out);
    for (const struct limit *limit = LIMITS; limit->name; limit++) {
        AUTO_FREE char *meaning = limit_options_explain(limit);
        print_entry(out, limit->name, meaning);
    }
    print_glossary(out, "EXIT STATUS", EXIT_STATUSES);
    print_glossary(out, "ENVIRONMENT", ENVIRONMENT);
    print_glossary(out, "FILES", FILES);
}
