#include "server/cli/verbs.h"

#include "common/file.h"
#include "common/limits.h"
#include "common/log.h"
#include "common/text.h"
#include "server/cli/client.h"
#include "server/cli/commands.h"
#include "server/cli/flags.h"

static void print_help(FILE *out, const char *command, const struct verb *verbs)
{
    fprintf(out, "Usage: deskbox %s VERB [--json]\n", command);
    for (const struct verb *verb = verbs; verb->name; verb++) {
        fprintf(out, "\n  %s %s\n      %s\n", verb->name, verb->arguments, verb->summary);
        flags_print(out, verb->options, "      ");
    }
}

bool verbs_read_body(json_t *body, const char *path, struct error *err)
{
    AUTO_BUFFER struct buffer text = {0};
    if (!file_read(AT_FDCWD, text_equal(path, "-") ? "/dev/stdin" : path, LIMIT_CALL_JSON, &text,
                   err))
        return false;
    json_auto_t *object = json_parse(buffer_text(&text), text.length, err);
    if (object && !json_is_object(object))
        error_set(err, ERROR_BAD_REQUEST, "it must hold a JSON object");
    return json_object_update(body, object) == 0 || error_prefix(err, "%s", path);
}

static bool check_count(const struct verb *verb, char **arguments, struct error *err)
{
    size_t most = *verb->arguments != 0, given = 0;
    for (const char *at = verb->arguments; *at; at++)
        most += *at == ' ';
    while (arguments[given])
        given++;
    return (given <= most && given + text_ends_with(verb->arguments, "]") >= most) ||
           error_set(err, ERROR_BAD_REQUEST, "%s takes %s", verb->name,
                     most ? verb->arguments : "no arguments");
}

static char **fill_path(struct buffer *path, const char *pattern, char **arguments)
{
    for (; *pattern; pattern++) {
        AUTO_FREE char *part = *pattern == '*' ? client_escape(*arguments++) : xstrndup(pattern, 1);
        buffer_append_text(path, part);
    }
    return arguments;
}

static void add_query(struct buffer *path, json_t *options)
{
    const char *name;
    json_t *value;
    json_object_foreach(options, name, value) {
        AUTO_FREE char *escaped = client_escape(json_string_value(value));
        buffer_printf(path, "%c%s=%s", strchr(buffer_text(path), '?') ? '&' : '?', name, escaped);
    }
}

static json_t *send_request(const struct verb *verb, json_t *options, char **arguments,
                            struct error *err)
{
    AUTO_BUFFER struct buffer path = {0};
    arguments = fill_path(&path, verb->path, arguments);
    if (verb->prepare && !verb->prepare(options, arguments, err))
        return NULL;
    bool has_body = verb->http_verb[0] == 'P';
    if (!has_body)
        add_query(&path, options);
    if (text_equal(verb->http_verb, "GET") && !strchr(verb->path, '*'))
        return client_list(buffer_text(&path), err);
    return client_call(verb->http_verb, buffer_text(&path), has_body ? json_incref(options) : NULL,
                       err);
}

int verbs_run(const struct verb *verbs, int argc, char **argv)
{
    bool as_json = client_wants_json(&argc, argv);
    if (flags_want_help(argv)) {
        print_help(stdout, argv[0], verbs);
        return EXIT_SUCCESS;
    }
    const struct verb *verb = verbs;
    while (verb->name && !text_equal(verb->name, argv[1]))
        verb++;
    if (!verb->name) {
        print_help(stderr, argv[0], verbs);
        return EXIT_USAGE;
    }

    struct error err;
    char **arguments = argv + 2;
    json_auto_t *options = flags_read(verb->options, arguments, &err);
    if (!options || !check_count(verb, arguments, &err)) {
        log_error("%s", err.message);
        return EXIT_USAGE;
    }
    if (verb->run)
        return verb->run(options, arguments, as_json);
    return client_finish(send_request(verb, options, arguments, &err), &err, as_json,
                         verb->columns);
}
