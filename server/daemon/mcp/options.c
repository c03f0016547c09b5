#include "server/daemon/mcp/options.h"

#include "common/limits.h"
#include "server/daemon/mcp/tools.h"
#include "server/daemon/sessions/sessions.h"
#include "server/protocol/fields.h"

#include <string.h>

static const struct field OWN[] = {
    {"session", FIELD_TEXT, "The id of a session to use, in place of opening one", .min = 1, 63},
    {"tools", FIELD_TEXT, "Offer only these, with commas between", .min = 1, 1000},
    {"format", FIELD_TEXT, "Of screenshots; PNG by default", .choices = "png, jpeg"},
    {"max_bytes", FIELD_INTEGER,
     "A screenshot that would be larger comes as a JPEG that fits; 700,000 by default", .min = 1,
     INT32_MAX},
    {"sign_in", FIELD_BOOLEAN,
     "Keep the viewer's token out of the link that the model is told; true by default if others "
     "can reach the server"},
    {"linger_s", FIELD_INTEGER, "How long a session outlasts a lost client; 30 by default",
     .min = 1, LIMIT_SESSION_TTL_S},
};

const struct field *mcp_option_fields(void)
{
    static struct field *all;
    if (all)
        return all;
    size_t count = 0;
    while (SESSION_FIELDS[count].name)
        count++;
    all = xcalloc(ARRAY_SIZE(OWN) + count + 1, sizeof(*all));
    memcpy(all, OWN, sizeof(OWN));
    memcpy(all + ARRAY_SIZE(OWN), SESSION_FIELDS, count * sizeof(*all));
    return all;
}

json_t *mcp_options_for_session(json_t *options)
{
    json_t *fields = json_deep_copy(options);
    for (size_t i = 0; i < ARRAY_SIZE(OWN); i++)
        json_object_del(fields, OWN[i].name);
    return fields;
}

bool mcp_options_check(json_t *options, const struct limits *limits, struct error *err)
{
    if (!fields_check_within(mcp_option_fields(), options, limits, err) ||
        !tools_check_choice(options, err))
        return false;
    json_auto_t *fields = mcp_options_for_session(options);
    if (json_object_get(options, "session") && json_object_size(fields))
        return error_set(err, ERROR_BAD_REQUEST,
                         "%s is for opening a session, and this connection has one already",
                         json_object_iter_key(json_object_iter(fields)));
    return true;
}
