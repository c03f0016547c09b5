#include "server/cli/verbs.h"

#include "common/file.h"
#include "common/limits.h"
#include "common/text.h"
#include "server/cli/client.h"
#include "server/cli/flags.h"
#include "server/cli/output.h"
#include "server/daemon/daemon.h"
#include "server/daemon/http/route.h"
#include "server/protocol/methods.h"

#include <sys/stat.h>
#include <unistd.h>

static bool same_path(const char *pattern, const char *path)
{
    for (; *pattern && *path; pattern++, path++)
        if (*pattern == '{' && *path == '*')
            pattern = strchr(pattern, '}');
        else if (*pattern != *path)
            return false;
    return !*pattern && !*path;
}

const struct field *verb_options(const struct verb *verb)
{
    if (verb->make_options)
        return verb->make_options();
    if (verb->options || !verb->path || verb->prepare)
        return verb->options;
    struct http http = daemon_routes();
    for (size_t i = 0; i < http.table_count; i++)
        for (const struct route *route = http.tables[i].routes; route->pattern; route++)
            if (route->fields && text_equal(route->verb, verb->http_verb) &&
                same_path(route->pattern, verb->path))
                return route->fields;
    const struct method *method = method_find(text_after(verb->path, "/v1/sessions/*/"));
    return method ? method->fields : NULL;
}

static bool check_count(const struct verb *verb, char **arguments, struct error *err)
{
    const char *name = verb->arguments;
    for (; *name && *arguments; arguments++) {
        name += strcspn(name, " ");
        name += *name == ' ';
    }
    if (*name && *name != '[')
        return error_set(err, ERROR_BAD_REQUEST, "%.*s is missing", (int)strcspn(name, " ."), name);
    return !*arguments || strstr(verb->arguments, "...") ||
           error_set(err, ERROR_BAD_REQUEST, "\"%s\" is one argument too many", *arguments);
}

json_t *verb_parse(const struct verb *verb, char **words, struct error *err)
{
    json_auto_t *options = flags_read(verb_options(verb), words, err);
    if (!options || !check_count(verb, words, err))
        return NULL;
    /* A script's unset variable must not turn "show ID" into a list, or worse. */
    if (*words && !**words) {
        error_set(err, ERROR_BAD_REQUEST, "the first argument is empty");
        return NULL;
    }
    return STEAL(options);
}

static void add_query(struct buffer *path, const char *name, const json_t *value)
{
    for (size_t i = 0; i < json_array_size(value); i++)
        add_query(path, name, json_array_get(value, i));
    if (json_is_array(value))
        return;
    AUTO_FREE char *json = json_dumps(value, JSON_COMPACT | JSON_ENCODE_ANY);
    AUTO_FREE char *text = client_escape(json_is_string(value) ? json_string_value(value) : json);
    buffer_printf(path, "%c%s=%s", strchr(buffer_text(path), '?') ? '&' : '?', name, text);
}

char *verbs_path(const char *pattern, char **arguments, json_t *query)
{
    AUTO_BUFFER struct buffer path = {0};
    for (; *pattern; pattern++) {
        AUTO_FREE char *part = *pattern == '*' ? client_escape(*arguments++) : xstrndup(pattern, 1);
        buffer_append_text(&path, part);
    }
    const char *name;
    json_t *value;
    json_object_foreach(query, name, value)
        if (!text_equal(name, "output"))
            add_query(&path, name, value);
    return xstrdup(buffer_text(&path));
}

int verb_run(const struct verb *verb, json_t *options, char **arguments, bool as_json)
{
    if (verb->run)
        return verb->run(options, arguments, as_json);
    if (verb->download)
        return verbs_download(verb->download, arguments, options);

    struct error err;
    char **rest = arguments;
    for (const char *at = verb->path; *at; at++)
        rest += *at == '*';
    if (verb->prepare && !verb->prepare(options, rest, &err))
        return output_error(&err);
    bool has_body = verb->http_verb[0] == 'P';
    AUTO_FREE char *path = verbs_path(verb->path, arguments, has_body ? NULL : options);
    json_t *answer =
        text_equal(verb->http_verb, "GET")
            ? client_list(path, &err)
            : client_call(verb->http_verb, path, has_body ? json_incref(options) : NULL, &err);
    return output_answer(answer, &err, as_json, verb->columns);
}

/* A file that is there already survives a download that fails. */
static bool download_to(const char *path, const char *name, struct error *err)
{
    AUTO_FREE char *draft = xasprintf("%s.part", name);
    struct stat existing;
    bool is_special = lstat(name, &existing) == 0 && !S_ISREG(existing.st_mode);
    FILE *out = fopen(is_special ? name : draft, "we");
    if (!out)
        return error_errno(err, "cannot write %s", name);
    bool whole = client_download(path, out, err);
    if (fclose(out) != 0 || (whole && !is_special && rename(draft, name) < 0))
        whole = error_errno(err, "cannot write %s", name);
    if (!whole && !is_special)
        unlink(draft);
    return whole;
}

int verbs_download(const char *pattern, char **arguments, json_t *options)
{
    struct error err;
    AUTO_FREE char *path = verbs_path(pattern, arguments, options);
    const char *output = json_get_string(options, "output", "-");
    bool done;
    if (strcmp(output, "-") != 0)
        done = download_to(path, output, &err);
    else if (isatty(STDOUT_FILENO))
        done = error_set(&err, ERROR_BAD_REQUEST, "name a file with --output, or redirect stdout");
    else
        done = client_download(path, stdout, &err);
    return done ? EXIT_SUCCESS : output_error(&err);
}

bool verbs_read_body(json_t *body, const char *path, struct error *err)
{
    AUTO_BUFFER struct buffer text = {0};
    if (!file_read(AT_FDCWD, text_equal(path, "-") ? "/dev/stdin" : path, LIMIT_CALL_JSON, &text,
                   err)) {
        err->code = ERROR_BAD_REQUEST;
        return false;
    }
    json_auto_t *object = json_parse(buffer_text(&text), text.length, err);
    if (object && !json_is_object(object))
        error_set(err, ERROR_BAD_REQUEST, "it must hold a JSON object");
    return json_object_update(body, object) == 0 || error_prefix(err, "%s", path);
}
