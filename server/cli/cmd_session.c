/* deskbox session: a session's routes and methods as commands. */
#include "server/cli/commands.h"

#include "common/crypto.h"
#include "common/limits.h"
#include "common/log.h"
#include "common/text.h"
#include "server/cli/client.h"
#include "server/cli/forwarder.h"
#include "server/cli/output.h"
#include "server/cli/terminal.h"
#include "server/cli/verbs.h"

#include <errno.h>
#include <sys/stat.h>
#include <unistd.h>

#define SESSION "/v1/sessions/*"
#define COLUMNS "id state isolation policy subject created_at end_reason"
#define DOWNLOAD_COLUMNS "id state name size type path url reason"
/* These are the exit statuses of timeout(1). */
#define EXIT_TIMED_OUT 124
#define EXIT_NOT_RUN 125

DEFINE_CLEANUP(FILE, fclose)

static bool may_be_over_quota(const json_t *record, const json_t *mount)
{
    if (json_get_boolean(mount, "read_only", true))
        return false;
    struct error ignored;
    AUTO_FREE char *name = client_escape(json_get_string(mount, "name", ""));
    AUTO_FREE char *path = xasprintf("/v1/volumes/%s", name);
    json_auto_t *volume = client_call("GET", path, NULL, &ignored);
    return json_get_integer(volume, "quota_bytes", 0) / (int64_t)MIB <
           json_get_integer(record, "disk_mib", 0);
}

/* A volume that is over its quota can be mended only while its session lives, and only a save
 * tells. Any other failure is left for the end of the session to report. */
static bool check_volumes_fit(const char *session, struct error *err)
{
    json_auto_t *record = client_call("GET", session, NULL, err);
    AUTO_FREE char *path = xasprintf("%s/save_volumes", session);
    size_t index;
    json_t *mount;
    json_array_foreach(json_object_get(record, "volumes"), index, mount) {
        if (!may_be_over_quota(record, mount))
            continue;
        json_auto_t *saved = client_call(
            "POST", path, json_pack("{sO}", "name", json_object_get(mount, "name")), err);
        if (!saved && err->code == ERROR_TOO_LARGE)
            return false;
    }
    return true;
}

static int delete_session(json_t *options, char **arguments, bool as_json)
{
    struct error err;
    AUTO_FREE char *path = verbs_path(SESSION, arguments, NULL);
    if (!json_get_boolean(options, "force", false) && !check_volumes_fit(path, &err))
        return output_error(ERROR(ERROR_CONFLICT,
                                  "%s. The session runs on: delete some files, use \"deskbox "
                                  "volume resize\", or add --force to lose the changes",
                                  err.message));
    json_auto_t *record = client_call("DELETE", path, NULL, &err);
    int status = output_answer(json_incref(record), &err, as_json, COLUMNS);
    size_t index;
    json_t *mount;
    json_array_foreach(json_object_get(record, "volumes"), index, mount) {
        const char *why = json_get_string(json_object_get(mount, "save"), "error", NULL);
        if (why)
            status = output_local_error(ERROR(ERROR_INTERNAL, "the volume \"%s\" was not saved: %s",
                                              json_get_string(mount, "name", ""), why));
    }
    return status;
}

static bool read_params(json_t *body, char **arguments, struct error *err)
{
    if (text_equal(*arguments, "-"))
        return verbs_read_body(body, *arguments, err);
    json_auto_t *params =
        *arguments ? json_parse(*arguments, strlen(*arguments), err) : json_object();
    return params && (json_object_update(body, params) == 0 ||
                      error_set(err, ERROR_BAD_REQUEST, "the parameters must be a JSON object"));
}

static int get_file(json_t *options, char **arguments, bool as_json)
{
    json_object_set_new(options, "path", json_lossy_text(arguments[1]));
    return verbs_download(SESSION "/files", arguments, options);
}

static int put_file(json_t *options, char **arguments, bool as_json)
{
    struct error err;
    struct stat status;
    CLEANUP(fclose_cleanup) FILE *in = fopen(arguments[1], "re");
    if (!in || fstat(fileno(in), &status) != 0 || !S_ISREG(status.st_mode))
        return output_error(ERROR(ERROR_BAD_REQUEST, "cannot send %s: %s", arguments[1],
                                  in ? "it is not a plain file" : strerror(errno)));
    json_object_set_new(options, "path", json_lossy_text(arguments[2]));
    AUTO_FREE char *path = verbs_path(SESSION "/files", arguments, options);
    return output_answer(client_upload(path, in, (uint64_t)status.st_size, &err), &err, as_json,
                         "path size sha256");
}

/* A pipe gets the exact bytes. A terminal gets them with control characters replaced. */
static void print_output(const json_t *result, const char *channel, FILE *out)
{
    const char *encoded = json_get_string(result, channel, "");
    AUTO_BUFFER struct buffer bytes = {0};
    crypto_base64_decode(&bytes, encoded, strlen(encoded));
    if (isatty(fileno(out))) {
        AUTO_FREE char *safe = terminal_safe(buffer_text(&bytes), bytes.length, true);
        fputs(safe, out);
    } else {
        fwrite(buffer_text(&bytes), 1, bytes.length, out);
    }
    fflush(out);
}

/* A notice is given only once, and may be all that says why a connection was refused. */
static void print_notices(const json_t *result)
{
    size_t index;
    const json_t *notice;
    json_array_foreach(json_object_get(result, "notices"), index, notice) {
        const char *message = json_get_string(notice, "message", "");
        AUTO_FREE char *safe = terminal_safe(message, strlen(message), false);
        log_warning("%s", safe);
    }
}

static int run_command(json_t *options, char **arguments, bool as_json)
{
    json_auto_t *words = json_array();
    for (char **word = arguments + 1; *word; word++)
        json_array_append_new(words, json_lossy_text(*word));
    if (arguments[2])
        json_object_set(options, "argv", words);
    else
        json_object_set(options, "command", json_array_get(words, 0));
    if (!as_json)
        json_object_set_new(options, "encoding", json_string("base64"));

    struct error err;
    AUTO_FREE char *path = verbs_path(SESSION "/exec", arguments, NULL);
    json_auto_t *result = client_call("POST", path, json_incref(options), &err);
    if (!result) {
        output_error(&err);
        return EXIT_NOT_RUN;
    }
    if (as_json) {
        output_answer(json_incref(result), NULL, true, NULL);
    } else {
        print_output(result, "stdout", stdout);
        print_output(result, "stderr", stderr);
        print_notices(result);
    }
    if (json_get_boolean(result, "truncated", false))
        log_warning("the output was cut short; write it to a file, and use \"session get\"");
    if (!json_get_boolean(result, "timed_out", false))
        return (int)MIN((uint64_t)json_get_integer(result, "exit_code", EXIT_NOT_RUN), UINT8_MAX);
    log_error("the command ran out of time; --timeout-ms gives it more");
    return EXIT_TIMED_OUT;
}

static const struct field LIST_OPTIONS[] = {
    {"state", FIELD_TEXT, "Only those in this state",
     .choices = "starting, running, paused, sleeping, ended, failed"},
    {0},
};

static const struct field DELETE_OPTIONS[] = {
    {"force", FIELD_BOOLEAN, "End it at once, even if a volume is over its quota"},
    {0},
};

static const struct field EXEC_OPTIONS[] = {
    {"cwd", FIELD_TEXT, "Its folder; /home/user by default"},
    {"env", FIELD_TEXT_OBJECT, "Added to its environment"},
    {"timeout_ms", FIELD_INTEGER, "Then it is killed; 30000 by default"},
    {"user", FIELD_TEXT, "Who runs it, with root for admins only", .choices = "user, root"},
    {0},
};

static const struct field OUTPUT_OPTIONS[] = {VERBS_OUTPUT_OPTION, {0}};
static const struct field PUT_OPTIONS[] = {{"mode", FIELD_TEXT, "Such as 0755"}, {0}};

static const struct verb VERBS[] = {
    {"create", "", "Starts a session", "POST", "/v1/sessions",
     "id isolation view_url control_url cdp_url",
     .example = "deskbox session create --url https://example.org --labels job=42"},
    {"list", "", "Lists sessions, newest first", "GET", "/v1/sessions", COLUMNS, LIST_OPTIONS,
     .example = "deskbox session list --state running"},
    {"show", "ID", "Describes a session", "GET", SESSION, OUTPUT_ALL,
     .example = "deskbox session show $ID"},
    {"delete", "ID", "Ends a session", .options = DELETE_OPTIONS, .run = delete_session,
     .example = "deskbox session delete $ID",
     .details = "If a volume is over its quota, it exits with 8 and the session runs on. It exits "
                "with 1 if the session has ended and a volume could not be saved."},
    {"save", "ID", "Saves its volumes now", "POST", SESSION "/save_volumes", "name bytes",
     .example = "deskbox session save $ID"},
    {"extend", "ID", "Changes when it ends", "POST", SESSION "/extend", "expires_at idle_timeout_s",
     .example = "deskbox session extend $ID --ttl-s 7200"},
    {"firewall", "ID", "Replaces the lists that narrow its policy", "POST", SESSION "/firewall",
     "allow deny", .example = "deskbox session firewall $ID --allow example.org"},
    {"usage", "ID", "Lists what it has used of processors, memory and disk", "GET",
     SESSION "/usage", "time processors memory_bytes disk_bytes",
     .example = "deskbox session usage $ID"},
    {"pause", "ID", "Stops its machine where it is", "POST", SESSION "/pause", "state on_disk",
     .example = "deskbox session pause $ID --disk"},
    {"resume", "ID", "Lets a paused or sleeping machine go on", "POST", SESSION "/resume", "state",
     .example = "deskbox session resume $ID"},
    {"reset", "ID", "Puts its machine back as the session began", "POST", SESSION "/reset", "state",
     .example = "deskbox session reset $ID"},
    {"snapshot", "ID", "Keeps its memory and disk, to start sessions from", "POST",
     SESSION "/snapshot", "id name bytes created_at",
     .example = "deskbox session snapshot $ID --name signed-in"},
    {"fork", "ID", "Starts copies of it as it is now", "POST", SESSION "/fork", "id state view_url",
     .example = "deskbox session fork $ID --count 3 --json"},
    {"share", "ID", "Makes a view-only link", "POST", SESSION "/share", "view_url expires_at",
     .example = "deskbox session share $ID --ttl-s 600"},
    {"call", "ID METHOD [JSON]", "Calls any method; - reads the JSON from stdin", "POST",
     SESSION "/*", .prepare = read_params,
     .example = "deskbox session call $ID click '{\"x\": 640, \"y\": 400}'"},
    {"exec", "ID COMMAND...", "Runs a program, or one line for bash, in the guest",
     .options = EXEC_OPTIONS, .run = run_command,
     .example = "deskbox session exec $ID -- ls -l Downloads",
     .details = "It exits with the command's status; with 124 if that ran out of time, and with "
                "125 if it could not be run."},
    {"screenshot", "ID", "Saves the screen as a PNG", .options = OUTPUT_OPTIONS,
     .download = SESSION "/screenshot",
     .example = "deskbox session screenshot $ID --output screen.png"},
    {"get", "ID PATH", "Copies a file from the guest", .options = OUTPUT_OPTIONS, .run = get_file,
     .example = "deskbox session get $ID Downloads/report.csv --output report.csv"},
    {"put", "ID FILE PATH", "Copies a file into the guest", .options = PUT_OPTIONS, .run = put_file,
     .example = "deskbox session put $ID form.pdf Uploads/form.pdf"},
    {"forward", "ID PORT", "Carries TCP from this machine to a port in the guest",
     .options = FORWARDER_OPTIONS, .run = forwarder_run,
     .example = "deskbox session forward $ID 15432:5432",
     .details = "It listens on the same port of 127.0.0.1, or with LOCAL:PORT on another, which 0 "
                "leaves to the system. It prints that address, and runs until it is interrupted."},
    {"downloads", "ID", "Lists its downloads", "GET", SESSION "/downloads", DOWNLOAD_COLUMNS,
     .example = "deskbox session downloads $ID"},
    {"quarantine", "", "Lists the held downloads of ended sessions", "GET", "/v1/quarantine",
     "session id name size type kept_until", .example = "deskbox session quarantine"},
    {"fetch", "ID DOWNLOAD", "Saves a download, also a held one", .options = OUTPUT_OPTIONS,
     .download = SESSION "/downloads/*/content",
     .example = "deskbox session fetch $ID $DOWNLOAD --output report.pdf"},
    {"release", "ID DOWNLOAD", "Puts a held download in the guest", "POST",
     SESSION "/downloads/*/release", DOWNLOAD_COLUMNS,
     .example = "deskbox session release $ID $DOWNLOAD"},
    {"reject", "ID DOWNLOAD", "Deletes a held download", "POST", SESSION "/downloads/*/reject",
     DOWNLOAD_COLUMNS, .example = "deskbox session reject $ID $DOWNLOAD"},
    {0},
};

const struct command SESSION_COMMAND = {"session", "Creates, drives and ends sessions", VERBS,
                                        "/v1/sessions"};
