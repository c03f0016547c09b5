/* deskbox snapshot: the stored snapshots. */
#include "server/cli/commands.h"

#include "server/cli/output.h"
#include "server/cli/verbs.h"

static const struct field LIST_OPTIONS[] = {{"session", FIELD_TEXT, "Only this session's"}, {0}};
static const struct field FILES_OPTIONS[] = {VERBS_OUTPUT_OPTION, {0}};

static const struct verb VERBS[] = {
    {"list", "", "Lists snapshots, newest first", "GET", "/v1/snapshots",
     "id session subject bytes created_at name", LIST_OPTIONS, .example = "deskbox snapshot list",
     .details = "\"deskbox session snapshot\" makes one, and \"deskbox session create --snapshot\" "
                "starts from one."},
    {"show", "ID", "Describes a snapshot, and whether this host can resume it", "GET",
     "/v1/snapshots/*", OUTPUT_ALL, .example = "deskbox snapshot show $SNAPSHOT"},
    {"files", "ID", "Saves its /home/user as a tar archive", .options = FILES_OPTIONS,
     .download = "/v1/snapshots/*/files",
     .example = "deskbox snapshot files $SNAPSHOT --output home.tar"},
    {"delete", "ID", "Deletes a snapshot", "DELETE", "/v1/snapshots/*", "",
     .example = "deskbox snapshot delete $SNAPSHOT"},
    {0},
};

const struct command SNAPSHOT_COMMAND = {"snapshot", "Lists, opens and deletes snapshots", VERBS,
                                         "/v1/snapshots"};
