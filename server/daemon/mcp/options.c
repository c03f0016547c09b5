#include "server/daemon/mcp/options.h"

#include "common/limits.h"
#include "server/daemon/mcp/tools.h"
#include "server/daemon/sessions/options.h"
#include "server/protocol/fields.h"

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
    {0},
};

const struct field *mcp_option_fields(void)
{
    static struct field *all;
    if (!all)
        all = options_fields(OWN);
    return all;
}

json_t *mcp_options_for_session(json_t *options)
{
    return options_for_session(OWN, options);
}

bool mcp_options_check(json_t *options, const struct limits *limits, struct error *err)
{
    return options_check(OWN, options, limits, err) && tools_check_choice(options, err);
}
