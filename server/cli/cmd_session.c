#include "server/cli/commands.h"

#include "common/text.h"
#include "server/api/routes.h"
#include "server/cli/client.h"
#include "server/cli/verbs.h"

#include <unistd.h>

#define COLUMNS "id state isolation policy subject created_at end_reason"
#define DOWNLOAD_COLUMNS "id state name size type url path"

static bool read_params(json_t *body, char **arguments, struct error *err)
{
    json_auto_t *params =
        *arguments ? json_parse(*arguments, strlen(*arguments), err) : json_object();
    return params && (json_object_update(body, params) == 0 ||
                      error_set(err, ERROR_BAD_REQUEST, "the parameters must be a JSON object"));
}

static int print_screenshot(json_t *options, char **arguments, bool as_json)
{
    AUTO_FREE char *id = client_escape(*arguments);
    AUTO_FREE char *path = xasprintf("/v1/sessions/%s/screenshot", id);
    struct error err;
    if (isatty(STDOUT_FILENO))
        error_set(&err, ERROR_BAD_REQUEST, "this writes a PNG; add \"> screen.png\"");
    else if (client_download(path, stdout, &err))
        return EXIT_SUCCESS;
    return client_finish(NULL, &err, as_json, NULL);
}

static const struct field LIST_OPTIONS[] = {
    {"state", FIELD_TEXT, "Only those that are", .choices = "starting, running, ended, failed"},
    {0}};

static const struct verb VERBS[] = {
    {"create", "", "Starts a session", "POST", "/v1/sessions",
     "id isolation view_url control_url cdp_url", SESSION_FIELDS},
    {"list", "", "Lists sessions, newest first", "GET", "/v1/sessions", COLUMNS, LIST_OPTIONS},
    {"show", "ID", "Describes a session", "GET", "/v1/sessions/*"},
    {"delete", "ID", "Ends a session", "DELETE", "/v1/sessions/*", COLUMNS},
    {"call", "ID METHOD [JSON]", "Calls a method", "POST", "/v1/sessions/*/*",
     .prepare = read_params},
    {"screenshot", "ID", "Writes a PNG to stdout", .run = print_screenshot},
    {"downloads", "ID", "Lists its downloads", "GET", "/v1/sessions/*/downloads?limit=1000",
     DOWNLOAD_COLUMNS},
    {"release", "ID DOWNLOAD", "Puts a held download in the guest", "POST",
     "/v1/sessions/*/downloads/*/release", DOWNLOAD_COLUMNS},
    {"reject", "ID DOWNLOAD", "Deletes a held download", "POST",
     "/v1/sessions/*/downloads/*/reject", DOWNLOAD_COLUMNS},
    {0},
};

int cmd_session(int argc, char **argv)
{
    return verbs_run(VERBS, argc, argv);
}
