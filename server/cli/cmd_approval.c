/* deskbox approval: what waits for a person, and the decision. */
#include "server/cli/commands.h"

#include "server/cli/output.h"

#define COLUMNS "id state kind method host port expires_at decided_by url"

static bool allow(json_t *body, char **arguments, struct error *err)
{
    if (json_get_boolean(body, "remember", false))
        json_object_set_new(body, "remember", json_string("session"));
    else
        json_object_del(body, "remember");
    return json_object_set_new(body, "decision", json_string("allow")) == 0;
}

static bool deny(json_t *body, char **arguments, struct error *err)
{
    return json_object_set_new(body, "decision", json_string("deny")) == 0;
}

static const struct field LIST_OPTIONS[] = {
    {"session", FIELD_TEXT, "Only this session's"},
    {"state", FIELD_TEXT, "Only those in this state",
     .choices = "pending, allowed, denied, expired, cancelled"},
    {0},
};

static const struct field ALLOW_OPTIONS[] = {
    {"remember", FIELD_BOOLEAN, "Allow this site for the rest of the session"},
    {"note", FIELD_TEXT, "For the replay"},
    {0},
};

static const struct field DENY_OPTIONS[] = {{"note", FIELD_TEXT, "For the agent and the replay"},
                                            {0}};

static const struct verb VERBS[] = {
    {"list", "", "Lists approvals, newest first", "GET", "/v1/approvals", COLUMNS, LIST_OPTIONS,
     .example = "deskbox approval list --state pending"},
    {"show", "ID", "Shows exactly what is asked", "GET", "/v1/approvals/*", OUTPUT_ALL,
     .example = "deskbox approval show $APPROVAL"},
    {"allow", "ID", "Lets it go ahead", "POST", "/v1/approvals/*", COLUMNS, ALLOW_OPTIONS, allow,
     .example = "deskbox approval allow $APPROVAL --remember"},
    {"deny", "ID", "Refuses it", "POST", "/v1/approvals/*", COLUMNS, DENY_OPTIONS, deny,
     .example = "deskbox approval deny $APPROVAL --note 'Not our supplier'"},
    {0},
};

const struct command APPROVAL_COMMAND = {"approval", "Lists and decides approvals", VERBS,
                                         "/v1/approvals?state=pending"};
