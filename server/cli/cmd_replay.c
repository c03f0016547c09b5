/* deskbox replay: the replay routes as commands, and `verify`, which needs no server. */
#include "server/cli/commands.h"

#include "common/file.h"
#include "common/text.h"
#include "recorder/format/manifest.h"
#include "server/cli/client.h"
#include "server/cli/output.h"
#include "server/cli/terminal.h"
#include "server/cli/verbs.h"

#include <sys/stat.h>

#define KEY_FILE_MAX (16 * MIB)
#define TEXT_FILE_MAX (64 * KIB)
#define COLUMNS "id state started_at duration_ms subject events size"

static const int VERDICT_STATUSES[] = {
    [VERDICT_INTACT] = 0,
    [VERDICT_UNSEALED] = 3,
    [VERDICT_ALTERED] = 4,
    [VERDICT_RECOVERED] = 5,
};

/* Prints a list of events. In a table each actor is shortened to its name, to fit. */
static int finish_events(json_t *list, const struct error *err, bool as_json, const char *columns)
{
    json_t *items = as_json ? NULL : json_object_get(list, "items");
    for (size_t i = 0; i < json_array_size(items); i++) {
        json_t *actor = json_object_get(json_array_get(items, i), "actor");
        const char *name = json_get_string(actor, "subject", "");
        json_object_set_new(json_array_get(items, i), "actor",
                            json_string(*name ? name : json_get_string(actor, "kind", "")));
    }
    return output_answer(list, err, as_json, columns);
}

static int search(json_t *options, char **arguments, bool as_json)
{
    struct error err;
    json_object_set_new(options, "q", json_lossy_text(arguments[0]));
    AUTO_FREE char *path = verbs_path("/v1/replays", NULL, options);
    json_auto_t *list = client_list(path, &err);
    if (!list || as_json)
        return output_answer(STEAL(list), &err, as_json, NULL);

    json_t *rows = json_array();
    size_t i;
    json_t *replay;
    json_array_foreach(json_object_get(list, "items"), i, replay) {
        json_t *hits = json_object_get(replay, "hits");
        for (size_t j = 0; j < json_array_size(hits); j++)
            json_object_set(json_array_get(hits, j), "replay", json_object_get(replay, "id"));
        json_array_extend(rows, hits);
    }
    return finish_events(json_pack("{so}", "items", rows), &err, false,
                         "replay seq time type actor snippet");
}

static int list_events(json_t *options, char **arguments, bool as_json)
{
    struct error err;
    AUTO_FREE char *path = verbs_path("/v1/replays/*/events", arguments, options);
    return finish_events(client_list(path, &err), &err, as_json, "seq time type actor data");
}

static int list_hits(json_t *options, char **arguments, bool as_json)
{
    struct error err;
    json_object_set_new(options, "q", json_lossy_text(arguments[1]));
    AUTO_FREE char *path = verbs_path("/v1/replays/*/hits", arguments, options);
    return finish_events(client_list(path, &err), &err, as_json, "seq time type actor snippet");
}

static int list_annotations(json_t *options, char **arguments, bool as_json)
{
    struct error err;
    AUTO_FREE char *path = verbs_path("/v1/replays/*/annotations", arguments, NULL);
    return finish_events(client_list(path, &err), &err, as_json,
                         "seq time actor score labels comment");
}

static int export_search(json_t *options, char **arguments, bool as_json)
{
    if (arguments[0])
        json_object_set_new(options, "q", json_lossy_text(arguments[0]));
    return verbs_download("/v1/replay-export", NULL, options);
}

static int list_log(json_t *options, char **arguments, bool as_json)
{
    struct error err;
    AUTO_FREE char *path = verbs_path("/v1/replay-log", NULL, options);
    return finish_events(client_list(path, &err), &err, as_json, "time type actor data");
}

static int print_keys(json_t *options, char **arguments, bool as_json)
{
    struct error err;
    json_auto_t *list = client_list("/v1/replay-keys", &err);
    if (!list || as_json)
        return output_answer(STEAL(list), &err, as_json, NULL);
    json_t *keys = json_object_get(list, "items");
    for (size_t i = 0; i < json_array_size(keys); i++)
        fputs(json_get_string(json_array_get(keys, i), "pem", ""), stdout);
    return EXIT_SUCCESS;
}

static bool take_seq(json_t *body, char **arguments, struct error *err)
{
    uint64_t seq;
    if (!text_to_unsigned(arguments[0], INT64_MAX, &seq))
        return error_set(err, ERROR_BAD_REQUEST, "SEQ must be a whole number");
    return json_object_set_new(body, "seq", json_integer((json_int_t)seq)) == 0;
}

/* The text comes from a file or stdin, since other users can read a command's arguments. */
static int send_text(const char *pattern, json_t *options, char **arguments, bool as_json)
{
    struct error err;
    AUTO_BUFFER struct buffer text = {0};
    if (!file_read_text(AT_FDCWD, text_equal(arguments[1], "-") ? "/dev/stdin" : arguments[1],
                        TEXT_FILE_MAX, &text, &err))
        return output_local_error(&err);
    json_object_set_new(options, "text", json_lossy(text.data, text.length));
    AUTO_FREE char *path = verbs_path(pattern, arguments, NULL);
    json_auto_t *found = client_call("POST", path, json_incref(options), &err);
    if (!found || as_json)
        return output_answer(STEAL(found), &err, as_json, NULL);

    finish_events(json_pack("{sO}", "items", json_object_get(found, "events")), &err, false,
                  "seq at_ms type actor part");
    json_object_del(found, "events");
    return output_answer(STEAL(found), &err, false, "screen remains");
}

static int find_text(json_t *options, char **arguments, bool as_json)
{
    return send_text("/v1/replays/*/find", options, arguments, as_json);
}

static int erase_text(json_t *options, char **arguments, bool as_json)
{
    return send_text("/v1/replays/*/erase", options, arguments, as_json);
}

static int retention(json_t *options, char **arguments, bool as_json)
{
    struct error err;
    json_t *limits = client_call("GET", "/v1/replay-retention", NULL, &err);
    if (limits && json_object_size(options)) {
        const char *name;
        json_t *value;
        json_object_foreach(options, name, value)
            json_object_set(limits, name, json_integer_value(value) ? value : json_null());
        limits = client_call("PUT", "/v1/replay-retention", limits, &err);
    }
    return output_answer(limits, &err, as_json, "max_age_s archive_max_age_s max_bytes");
}

static bool load_keys(struct key_set *keys, const json_t *paths, struct error *err)
{
    for (size_t i = 0; i < json_array_size(paths); i++) {
        const char *path = json_string_value(json_array_get(paths, i));
        AUTO_BUFFER struct buffer pem = {0};
        if (!file_read_text(AT_FDCWD, path, KEY_FILE_MAX, &pem, err))
            return false;
        if (!key_set_add_pem(keys, &pem, err))
            return error_prefix(err, "%s", path);
    }
    return true;
}

static json_t *verify_file(const char *path, const json_t *key_paths, enum verdict *verdict,
                           struct error *err)
{
    AUTO_KEY_SET struct key_set keys = {0};
    if (!load_keys(&keys, key_paths, err))
        return NULL;
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
    struct stat file;
    if (fd >= 0 && fstat(fd, &file) == 0)
        return S_ISDIR(file.st_mode) ? manifest_verify(fd, &keys, verdict, err)
                                     : replay_verify(fd, &keys, NULL, verdict, err);
    error_errno(err, "cannot open %s", path);
    return NULL;
}

static int verify(json_t *options, char **arguments, bool as_json)
{
    struct error err;
    enum verdict verdict;
    json_t *report = verify_file(arguments[0], json_object_get(options, "key"), &verdict, &err);
    if (!report) {
        err.code = ERROR_INTERNAL;
        return output_local_error(&err);
    }
    const char *message = json_get_string(report, "message", "");
    AUTO_FREE char *safe = terminal_safe(message, strlen(message), false);
    if (!as_json)
        printf("%s: %s\n", json_get_string(report, "verdict", ""), safe);
    output_answer(report, &err, as_json,
                  json_object_get(report, "lacks") ? "replays lacks"
                                                   : "id events erased erased_frames keys");
    return VERDICT_STATUSES[verdict];
}

#define ACTOR_OPTION                                                               \
    {                                                                              \
        "actor", FIELD_TEXT, "Only events of this subject, kind, role or token id" \
    }

/* clang-format off */
#define EVENT_FILTERS \
    ACTOR_OPTION, \
    {"actor_contains", FIELD_TEXT, "The same by any part of the name"}, \
    {"type", FIELD_TEXT, "Only events of this type, or a family such as egress.*"}, \
    {"from", FIELD_TEXT, "From this date or RFC 3339 time"}, \
    {"to", FIELD_TEXT, "Up to this one"}
#define LABEL_FILTER {"label", FIELD_TEXT_LIST, "With this NAME=VALUE or NAME; may be repeated"}
/* clang-format on */

static const struct field FILTER_OPTIONS[] = {EVENT_FILTERS, LABEL_FILTER, {0}};
static const struct field HIT_OPTIONS[] = {EVENT_FILTERS, {0}};

static const struct field SET_OPTIONS[] = {
    {"format", FIELD_TEXT, "What to add to the signed file of each",
     .choices = "replay, html, mp4, jsonl"},
    EVENT_FILTERS,
    LABEL_FILTER,
    VERBS_OUTPUT_OPTION,
    {0},
};

static const struct field EVENT_OPTIONS[] = {
    ACTOR_OPTION,
    {"type", FIELD_TEXT, "Only these types, as in call,egress.*"},
    {0},
};

static const struct field FRAME_OPTIONS[] = {
    {"seq", FIELD_INTEGER, "At this event"},
    {"at_ms", FIELD_INTEGER, "Or this long after the start"},
    VERBS_OUTPUT_OPTION,
    {0},
};

static const struct field FILE_OPTIONS[] = {VERBS_OUTPUT_OPTION, {0}};

static const struct field EXPORT_OPTIONS[] = {
    {"format", FIELD_TEXT,
     "A page with a player, a video, a trajectory, or the signed file with the keys",
     .required = true, .choices = "html, mp4, jsonl, tar"},
    VERBS_OUTPUT_OPTION,
    {0},
};

static const struct field VERIFY_OPTIONS[] = {
    {"key", FIELD_TEXT_LIST, "A PEM file of the server's public keys; may be repeated",
     .required = true},
    {0},
};

static const struct field REASON_OPTIONS[] = {{"reason", FIELD_TEXT, "Why, for the log"}, {0}};

static const struct field RELEASE_OPTIONS[] = {
    {"holder", FIELD_TEXT, "Lift this subject's hold, in place of your own"},
    {"reason", FIELD_TEXT, "Why, for the log"},
    {0},
};

static const struct field SPAN_OPTIONS[] = {
    {"from_ms", FIELD_INTEGER, "From this long after the start", true},
    {"to_ms", FIELD_INTEGER, "Up to and including this moment", true},
    {"reason", FIELD_TEXT, "Why, for the log"},
    {0},
};

static const struct field TEXT_OPTIONS[] = {
    {"from_ms", FIELD_INTEGER, "Erase the screen from here, in place of what is found"},
    {"to_ms", FIELD_INTEGER, "Up to and including this moment"},
    {"reason", FIELD_TEXT, "Why, for the log"},
    {0},
};

static const struct field ARCHIVE_OPTIONS[] = {
    {"from", FIELD_TEXT, "From this date or RFC 3339 time"},
    {"to", FIELD_TEXT, "Up to this one"},
    {0},
};

static const struct field RETENTION_OPTIONS[] = {
    {"max_age_s", FIELD_INTEGER, "Delete replays this long after they end; 0 for never"},
    {"archive_max_age_s", FIELD_INTEGER, "The same for their copies in the archive"},
    {"max_bytes", FIELD_INTEGER, "Delete the oldest while they take more; 0 for no limit"},
    {0},
};

static const struct field LOG_OPTIONS[] = {{"replay", FIELD_TEXT, "Only this replay's"}, {0}};

static const struct verb VERBS[] = {
    {"list", "", "Lists replays, newest first", "GET", "/v1/replays", COLUMNS, FILTER_OPTIONS,
     .example = "deskbox replay list --from 2026-01-31 --label job=42"},
    {"search", "WORDS", "Finds events in all replays", .options = FILTER_OPTIONS, .run = search,
     .example = "deskbox replay search 'invoice 4711'"},
    {"hits", "ID WORDS", "Finds all such events in one replay", .options = HIT_OPTIONS,
     .run = list_hits, .example = "deskbox replay hits $ID 'invoice 4711'"},
    {"archived", "", "Lists the archive's replays, of every server", "GET", "/v1/replay-archive",
     COLUMNS, ARCHIVE_OPTIONS, .example = "deskbox replay archived --from 2026-01-31"},
    {"show", "ID", "Describes a replay", "GET", "/v1/replays/*",
     COLUMNS " score added_labels archived holds problem", .example = "deskbox replay show $ID"},
    {"events", "ID", "Lists its events", .options = EVENT_OPTIONS, .run = list_events,
     .example = "deskbox replay events $ID --type 'egress.*'"},
    {"frame", "ID", "Saves its screen as a PNG", .options = FRAME_OPTIONS,
     .download = "/v1/replays/*/frame",
     .example = "deskbox replay frame $ID --seq 12 --output screen.png"},
    {"download", "ID", "Saves the signed replay file", .options = FILE_OPTIONS,
     .download = "/v1/replays/*/file",
     .example = "deskbox replay download $ID --output session.replay"},
    {"export", "ID", "Saves it as a page, a video or a trajectory", .options = EXPORT_OPTIONS,
     .download = "/v1/replays/*/export",
     .example = "deskbox replay export $ID --format html --output replay.html"},
    {"export-all", "[WORDS]", "Saves the replays that a search finds as one tar file",
     .options = SET_OPTIONS, .run = export_search,
     .example = "deskbox replay export-all --label suite=checkout --format jsonl --output runs.tar",
     .details =
         "Unpack it, and give its folder to verify, which also says whether it lacks anything."},
    {"annotate", "ID", "Adds labels, a score or a comment", "POST", "/v1/replays/*/annotations",
     "id seq score labels",
     .example = "deskbox replay annotate $ID --labels outcome=passed --score 0.9"},
    {"annotations", "ID", "Lists what was added, and by whom", .run = list_annotations,
     .example = "deskbox replay annotations $ID"},
    {"verify", "FILE", "Checks a replay file or an unpacked export, with no server",
     .options = VERIFY_OPTIONS, .run = verify,
     .example = "deskbox replay verify session.replay --key keys.pem",
     .details = "It exits with 0 if the file is intact, 3 if it is unsealed or incomplete, 4 if it "
                "is altered, "
                "and 5 if the server recovered it after its worker died."},
    {"keys", "", "Prints every public key, as verify takes them", .run = print_keys,
     .example = "deskbox replay keys > keys.pem"},
    {"rotate-key", "", "Replaces the signing key", "POST", "/v1/replay-keys", "id current",
     .example = "deskbox replay rotate-key"},
    {"hold", "ID", "Places a legal hold", "PUT", "/v1/replays/*/hold", "id holds", REASON_OPTIONS,
     .example = "deskbox replay hold $ID --reason 'Case 17'"},
    {"release", "ID", "Lifts your hold", "DELETE", "/v1/replays/*/hold", "id holds",
     RELEASE_OPTIONS, .example = "deskbox replay release $ID"},
    {"find-text", "ID FILE", "Shows what erase-text would erase", .run = find_text,
     .example = "deskbox replay find-text $ID password.txt",
     .details = "FILE holds the text; - is stdin."},
    {"erase-text", "ID FILE", "Erases a text from its events and its screen",
     .options = TEXT_OPTIONS, .run = erase_text,
     .example = "deskbox replay erase-text $ID password.txt --reason 'It was typed by mistake'",
     .details = "FILE holds the text; - is stdin. The screen is erased from when it may first "
                "have shown the text to the end."},
    {"erase", "ID SEQ", "Erases one event's content", "POST", "/v1/replays/*/erase",
     "seq time type", REASON_OPTIONS, take_seq,
     .example = "deskbox replay erase $ID 12 --reason 'A password was typed'"},
    {"erase-frames", "ID", "Erases the screen between two moments", "POST", "/v1/replays/*/erase",
     OUTPUT_ALL, SPAN_OPTIONS,
     .example = "deskbox replay erase-frames $ID --from-ms 41000 --to-ms 47500"},
    {"delete", "ID", "Deletes a replay", "DELETE", "/v1/replays/*", "id deleted", REASON_OPTIONS,
     .example = "deskbox replay delete $ID"},
    {"retention", "", "Shows or changes how long replays are kept", .options = RETENTION_OPTIONS,
     .run = retention, .example = "deskbox replay retention --max-age-s 2592000"},
    {"log", "", "Lists who held, annotated, erased or deleted what", .options = LOG_OPTIONS,
     .run = list_log, .example = "deskbox replay log --replay $ID"},
    {"reindex", "", "Rebuilds the index from the files", "POST", "/v1/replay-index",
     "replays events damaged", .example = "deskbox replay reindex"},
    {0},
};

const struct command REPLAY_COMMAND = {"replay", "Searches, verifies and exports replays", VERBS,
                                       "/v1/replays"};
