/* deskbox volume: the folders that outlast sessions. */
#include "server/cli/commands.h"

#include "server/cli/output.h"

#define COLUMNS "name project bytes quota_bytes saved_at saved_by"

static const struct field QUOTA_OPTION[] = {
    {"quota_bytes", FIELD_INTEGER, "How much it may hold; by default the limit `volume_bytes`"},
    {0},
};

static bool add_name(json_t *body, char **arguments, struct error *err)
{
    return json_object_set_new(body, "name", json_lossy_text(arguments[0])) == 0;
}

static const struct verb VERBS[] = {
    {"create", "NAME", "Makes an empty volume", "POST", "/v1/volumes", COLUMNS, QUOTA_OPTION,
     add_name, .example = "deskbox volume create work",
     .details = "\"deskbox session create --volumes work:/home/user\" then starts a session with "
                "it, which saves it when it ends."},
    {"list", "", "Lists the volumes", "GET", "/v1/volumes", COLUMNS " failure.error",
     .example = "deskbox volume list"},
    {"show", "NAME", "Describes a volume, and the sessions that use it", "GET", "/v1/volumes/*",
     OUTPUT_ALL, .example = "deskbox volume show work"},
    {"resize", "NAME", "Changes a volume's quota", "PUT", "/v1/volumes/*", COLUMNS,
     .example = "deskbox volume resize work --quota-bytes 5GiB"},
    {"delete", "NAME", "Deletes a volume, with its files", "DELETE", "/v1/volumes/*", "",
     .example = "deskbox volume delete work"},
    {0},
};

const struct command VOLUME_COMMAND = {"volume", "Makes, lists and deletes volumes", VERBS,
                                       "/v1/volumes"};
