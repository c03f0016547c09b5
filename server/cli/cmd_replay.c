/* deskbox replay: the replay routes as commands, and `verify`, which needs no server. */
#include "common/file.h"
#include "common/text.h"
#include "recorder/verify.h"
#include "server/cli/client.h"
#include "server/cli/commands.h"

#include <errno.h>
#include <getopt.h>
#include <sys/stat.h>
#include <unistd.h>

#define KEY_FILE_MAX (16 * MIB)
#define OPERANDS_MAX 2

static const char usage[] =
    "usage: deskbox replay list [--actor A] [--from TIME] [--to TIME] [--label NAME=VALUE]...\n"
    "       deskbox replay search WORDS [the options of list]\n"
    "       deskbox replay show ID\n"
    "       deskbox replay events ID [--type TYPES] [--actor A]\n"
    "       deskbox replay frame ID (--seq N | --at-ms N) [-o FILE]\n"
    "       deskbox replay download ID [-o FILE]\n"
    "       deskbox replay export ID --format html|mp4|jsonl [-o FILE]\n"
    "       deskbox replay verify FILE --key PEM [--key PEM]...\n"
    "       deskbox replay keys                  every public key, as verify takes them\n"
    "       deskbox replay rotate-key\n"
    "       deskbox replay hold|release|delete ID [--reason TEXT]\n"
    "       deskbox replay erase ID SEQ [--reason TEXT]\n"
    "       deskbox replay retention [--max-age-s N|none] [--max-bytes N|none]\n"
    "       deskbox replay log [--replay ID]     who held, erased or deleted what\n"
    "       deskbox replay reindex\n"
    "\n"
    "--json prints the answer as JSON. verify exits with 0 if the replay is intact, 3 if it\n"
    "is unsealed, 4 if it is altered, and 5 if the server recovered it after a crash.\n";

static const int verdict_statuses[] = {
    [VERDICT_INTACT] = 0,
    [VERDICT_UNSEALED] = 3,
    [VERDICT_ALTERED] = 4,
    [VERDICT_RECOVERED] = 5,
};

struct call {
    const struct verb *verb;
    const char *operands[OPERANDS_MAX];
    json_t *options; /* an array of strings for each, under its name in the API */
    const char *output;
    bool as_json;
    struct buffer path;
    struct error err;
};

struct verb {
    const char *name;
    int (*run)(struct call *call);
    int operand_count;
    const char *options; /* each with a space on either side */
    const char *method;
    const char *route; /* under /v1/replays/ID, unless it starts with /v1 */
    const char *columns;
};

static int finish(struct call *call, json_t *answer)
{
    return client_finish(answer, &call->err, call->as_json, call->verb->columns);
}

static void add_query(struct call *call, const char *name, const char *value)
{
    AUTO_FREE char *escaped = client_escape(value);
    char joint = strchr(buffer_text(&call->path), '?') ? '&' : '?';
    buffer_printf(&call->path, "%c%s=%s", joint, name, escaped);
}

static const char *path_with_query(struct call *call)
{
    const char *name;
    json_t *values;
    json_object_foreach(call->options, name, values)
        for (size_t i = 0; i < json_array_size(values); i++)
            add_query(call, name, json_string_value(json_array_get(values, i)));
    return buffer_text(&call->path);
}

static const char *option(const struct call *call, const char *name)
{
    json_t *values = json_object_get(call->options, name);
    return json_string_value(json_array_get(values, json_array_size(values) - 1));
}

static int run_plain(struct call *call)
{
    return finish(call, client_call(call->verb->method, path_with_query(call), NULL, &call->err));
}

/* A table has room for the actor's name, and no more. */
static void name_actors(json_t *items)
{
    for (size_t i = 0; i < json_array_size(items); i++) {
        json_t *item = json_array_get(items, i);
        json_t *actor = json_object_get(item, "actor");
        const char *name = json_get_string(actor, "subject", "");
        if (actor)
            json_object_set_new(item, "actor",
                                json_string(*name ? name : json_get_string(actor, "kind", "")));
    }
}

static int run_list(struct call *call)
{
    json_t *list = client_list(path_with_query(call), &call->err);
    if (!call->as_json)
        name_actors(json_object_get(list, "items"));
    return finish(call, list);
}

static int run_search(struct call *call)
{
    add_query(call, "q", call->operands[0]);
    json_auto_t *list = client_list(path_with_query(call), &call->err);
    if (!list || call->as_json)
        return finish(call, STEAL(list));

    json_t *rows = json_array();
    size_t i;
    json_t *replay;
    json_array_foreach(json_object_get(list, "items"), i, replay) {
        json_t *hits = json_object_get(replay, "hits");
        for (size_t j = 0; j < json_array_size(hits); j++)
            json_object_set(json_array_get(hits, j), "replay", json_object_get(replay, "id"));
        json_array_extend(rows, hits);
    }
    name_actors(rows);
    return finish(call, json_pack("{so}", "items", rows));
}

static bool download_to(const char *path, const char *name, struct error *err)
{
    AUTO_FREE char *draft = xasprintf("%s.part", name);
    struct stat existing;
    bool is_device = stat(name, &existing) == 0 && !S_ISREG(existing.st_mode);
    FILE *out = fopen(is_device ? name : draft, "we");
    if (!out)
        return error_errno(err, "cannot write %s", name);
    bool whole = client_download(path, out, err);
    if (fclose(out) != 0 || (whole && !is_device && rename(draft, name) < 0))
        whole = error_errno(err, "cannot write %s", name);
    if (!whole && !is_device)
        unlink(draft);
    return whole;
}

static int run_download(struct call *call)
{
    const char *path = path_with_query(call);
    bool done;
    if (call->output && !text_equal(call->output, "-"))
        done = download_to(path, call->output, &call->err);
    else if (isatty(STDOUT_FILENO))
        done = error_set(&call->err, ERROR_BAD_REQUEST, "name a file with -o, or redirect stdout");
    else
        done = client_download(path, stdout, &call->err);
    return done ? EXIT_SUCCESS : finish(call, NULL);
}

static int run_keys(struct call *call)
{
    json_auto_t *list = client_list(buffer_text(&call->path), &call->err);
    if (!list || call->as_json)
        return finish(call, STEAL(list));
    json_t *keys = json_object_get(list, "items");
    for (size_t i = 0; i < json_array_size(keys); i++)
        fputs(json_get_string(json_array_get(keys, i), "pem", ""), stdout);
    return EXIT_SUCCESS;
}

static bool set_number(json_t *body, const char *name, const char *text, struct error *err)
{
    uint64_t number;
    if (!text_to_unsigned(text, INT64_MAX, &number))
        return error_set(err, ERROR_BAD_REQUEST, "%s must be a whole number, not \"%s\"", name,
                         text);
    json_object_set_new(body, name, json_integer((json_int_t)number));
    return true;
}

static int run_with_body(struct call *call)
{
    json_auto_t *body = json_pack("{ss*}", "reason", option(call, "reason"));
    if (call->operands[1] && !set_number(body, "seq", call->operands[1], &call->err))
        return finish(call, NULL);
    return finish(
        call, client_call(call->verb->method, buffer_text(&call->path), STEAL(body), &call->err));
}

static int run_retention(struct call *call)
{
    const char *path = buffer_text(&call->path);
    json_auto_t *retention = client_call("GET", path, NULL, &call->err);
    if (!retention || !json_object_size(call->options))
        return finish(call, STEAL(retention));

    const char *name;
    json_t *values;
    json_object_foreach(call->options, name, values) {
        if (text_equal(option(call, name), "none"))
            json_object_del(retention, name);
        else if (!set_number(retention, name, option(call, name), &call->err))
            return finish(call, NULL);
    }
    return finish(call, client_call("PUT", path, STEAL(retention), &call->err));
}

static bool load_keys(struct key_set *keys, const json_t *paths, struct error *err)
{
    if (!paths)
        return error_set(err, ERROR_BAD_REQUEST,
                         "verify needs --key PEM; \"deskbox replay keys\" prints a server's keys");
    for (size_t i = 0; i < json_array_size(paths); i++) {
        const char *path = json_string_value(json_array_get(paths, i));
        AUTO_BUFFER struct buffer pem = {0};
        if (!file_read(AT_FDCWD, path, KEY_FILE_MAX, &pem, err))
            return false;
        if (!key_set_add_pem(keys, &pem, err))
            return error_prefix(err, "%s", path);
    }
    return true;
}

static int run_verify(struct call *call)
{
    AUTO_KEY_SET struct key_set keys = {0};
    if (!load_keys(&keys, json_object_get(call->options, "key"), &call->err))
        return finish(call, NULL);
    AUTO_CLOSE int fd = open(call->operands[0], O_RDONLY | O_CLOEXEC);
    if (fd < 0) {
        error_errno(&call->err, "cannot open %s", call->operands[0]);
        return finish(call, NULL);
    }
    enum verdict verdict;
    json_auto_t *report = replay_verify(fd, &keys, NULL, &verdict, &call->err);
    if (!report)
        return finish(call, NULL);

    if (call->as_json) {
        finish(call, STEAL(report));
        return verdict_statuses[verdict];
    }
    AUTO_FREE char *id = xstrdup(json_get_string(report, "id", "unknown"));
    text_make_printable(id);
    printf("%s: %s\nsession %s, %lld events, %lld erased\n", verdict_name(verdict),
           json_get_string(report, "message", ""), id,
           (long long)json_get_integer(report, "events", 0),
           (long long)json_get_integer(report, "erased", 0));
    return verdict_statuses[verdict];
}

#define FILTERS " actor from to label "
#define REPLAY_COLUMNS "id state started_at duration_ms subject events size"

static const struct verb verbs[] = {
    {"list", run_list, 0, FILTERS, "GET", "/v1/replays", REPLAY_COLUMNS},
    {"search", run_search, 1, FILTERS, "GET", "/v1/replays", "replay seq time type actor snippet"},
    {"show", run_plain, 1, "", "GET", "", REPLAY_COLUMNS " hold"},
    {"events", run_list, 1, " type actor ", "GET", "/events", "seq time type actor data"},
    {"frame", run_download, 1, " seq at-ms output ", "GET", "/frame", ""},
    {"download", run_download, 1, " output ", "GET", "/file", ""},
    {"export", run_download, 1, " format output ", "GET", "/export", ""},
    {"verify", run_verify, 1, " key ", NULL, "", ""},
    {"keys", run_keys, 0, "", "GET", "/v1/replay-keys", ""},
    {"rotate-key", run_plain, 0, "", "POST", "/v1/replay-keys", "id current"},
    {"hold", run_with_body, 1, " reason ", "PUT", "/hold", "id hold"},
    {"release", run_plain, 1, " reason ", "DELETE", "/hold", "id hold"},
    {"erase", run_with_body, 2, " reason ", "POST", "/erase", "seq time type"},
    {"delete", run_plain, 1, " reason ", "DELETE", "", "id deleted"},
    {"retention", run_retention, 0, " max-age-s max-bytes ", "PUT", "/v1/replay-retention",
     "max_age_s max_bytes"},
    {"log", run_list, 0, " replay ", "GET", "/v1/replay-log", "time type actor data"},
    {"reindex", run_plain, 0, "", "POST", "/v1/replay-index", "replays events damaged"},
};

static bool take_option(struct call *call, const char *name, const char *value)
{
    AUTO_FREE char *spaced = xasprintf(" %s ", name);
    if (!strstr(call->verb->options, spaced))
        return error_set(&call->err, ERROR_BAD_REQUEST, "%s takes no --%s", call->verb->name, name);
    if (text_equal(name, "output")) {
        call->output = value;
        return true;
    }
    AUTO_FREE char *field = xstrdup(name);
    for (char *dash; (dash = strchr(field, '-'));)
        *dash = '_';
    if (!json_object_get(call->options, field))
        json_object_set_new(call->options, field, json_array());
    return json_array_append_new(json_object_get(call->options, field), json_string(value)) == 0 ||
           error_set(&call->err, ERROR_BAD_REQUEST, "--%s is not UTF-8", name);
}

static bool take_arguments(struct call *call, int argc, char **argv)
{
#define VALUED(name)                     \
    {                                    \
        name, required_argument, NULL, 0 \
    }
    static const struct option options[] = {
        VALUED("output"),    VALUED("actor"),     VALUED("from"),
        VALUED("to"),        VALUED("label"),     VALUED("type"),
        VALUED("seq"),       VALUED("at-ms"),     VALUED("format"),
        VALUED("key"),       VALUED("reason"),    VALUED("replay"),
        VALUED("max-age-s"), VALUED("max-bytes"), {0},
    };
#undef VALUED
    optind = 0;
    for (int which = 0, found; (found = getopt_long(argc, argv, ":o:", options, &which)) != -1;) {
        if (found == '?' || found == ':')
            return error_set(&call->err, ERROR_BAD_REQUEST, "%s %s", argv[optind - 1],
                             found == '?' ? "is not an option" : "needs a value");
        if (!take_option(call, found == 'o' ? "output" : options[which].name, optarg))
            return false;
    }
    if (argc - optind != call->verb->operand_count)
        return error_set(&call->err, ERROR_BAD_REQUEST, "%s takes %d argument(s), not %d",
                         call->verb->name, call->verb->operand_count, argc - optind);
    for (int i = 0; optind < argc; i++)
        call->operands[i] = argv[optind++];
    return true;
}

static bool parse(struct call *call, int argc, char **argv)
{
    for (size_t i = 0; argc > 1 && i < ARRAY_SIZE(verbs); i++)
        if (text_equal(argv[1], verbs[i].name))
            call->verb = &verbs[i];
    if (!call->verb)
        return error_set(&call->err, ERROR_BAD_REQUEST, "%s",
                         argc > 1 ? "there is no such command" : "name a command");
    if (!take_arguments(call, argc - 1, argv + 1))
        return false;

    if (call->verb->method && !text_after(call->verb->route, "/v1")) {
        AUTO_FREE char *id = client_escape(call->operands[0]);
        buffer_printf(&call->path, "/v1/replays/%s", id);
    }
    buffer_append_text(&call->path, call->verb->route);
    return true;
}

int cmd_replay(int argc, char **argv)
{
    for (int i = 1; i < argc && !text_equal(argv[i], "--"); i++)
        if (text_equal(argv[i], "--help") || text_equal(argv[i], "-h")) {
            fputs(usage, stdout);
            return EXIT_SUCCESS;
        }

    struct call call = {.options = json_object(), .as_json = client_wants_json(&argc, argv)};
    int status = EXIT_USAGE;
    if (parse(&call, argc, argv))
        status = call.verb->run(&call);
    else
        fprintf(stderr, "deskbox replay: %s\n\n%s", call.err.message, usage);
    json_decref(call.options);
    buffer_free(&call.path);
    return status;
}
