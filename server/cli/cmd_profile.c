/* deskbox profile: the saved browser profiles. */
#include "server/cli/commands.h"

#include "server/cli/output.h"

static const struct verb VERBS[] = {
    {"list", "", "Lists the saved browser profiles", "GET", "/v1/profiles",
     "name project bytes saved_at saved_by", .example = "deskbox profile list",
     .details = "\"deskbox session create --profile\" makes one, which is saved when that session "
                "ends."},
    {"show", "NAME", "Describes a profile, and the sessions that use it", "GET", "/v1/profiles/*",
     OUTPUT_ALL, .example = "deskbox profile show crm"},
    {"delete", "NAME", "Deletes a profile, with its cookies and logins", "DELETE", "/v1/profiles/*",
     "", .example = "deskbox profile delete crm"},
    {0},
};

const struct command PROFILE_COMMAND = {"profile", "Lists and deletes browser profiles", VERBS,
                                        "/v1/profiles"};
