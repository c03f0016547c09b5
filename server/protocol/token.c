#include "server/protocol/token.h"

#include "common/clock.h"
#include "common/text.h"

static const char *const ROLE_NAMES[] = {"agent", "viewer", "operator", "auditor", "admin"};

const char *role_name(enum role role)
{
    return role ? ROLE_NAMES[__builtin_ctz(role)] : "none";
}

enum role role_from_name(const char *name)
{
    for (size_t i = 0; i < ARRAY_SIZE(ROLE_NAMES); i++)
        if (text_equal(name, ROLE_NAMES[i]))
            return 1 << i;
    return 0;
}

char *roles_names(unsigned roles)
{
    AUTO_BUFFER struct buffer names = {0};
    for (; roles; roles &= roles - 1) {
        bool last = !(roles & (roles - 1));
        if (names.length)
            buffer_append_text(&names, last ? " or " : ", ");
        buffer_append_text(&names, role_name(roles));
    }
    return xstrdup(buffer_text(&names));
}

bool token_check_role(const struct token *token, unsigned roles, const char *what,
                      struct error *err)
{
    if (token->role & roles)
        return true;
    AUTO_FREE char *names = roles_names(roles);
    return error_set(err, ERROR_FORBIDDEN, "%s needs the role %s, and this token's is %s", what,
                     names, role_name(token->role));
}

bool token_reaches_project(const struct token *token, const char *project)
{
    return token->crosses_projects || text_equal(token->project, project);
}

struct ownership ownership_of(const json_t *document, const char *session_key)
{
    return (struct ownership){json_get_string(document, session_key, ""),
                              json_get_string(document, "project", NULL),
                              json_get_string(document, "subject", NULL)};
}

bool token_sees_only_its_own(const struct token *token)
{
    return token->role == ROLE_AGENT && !*token->session;
}

bool token_sees(const struct token *token, struct ownership ownership)
{
    return token_reaches_project(token, ownership.project) &&
           (!*token->session || text_equal(token->session, ownership.session)) &&
           (!token_sees_only_its_own(token) || text_equal(token->subject, ownership.subject));
}

json_t *token_actor(const struct token *token)
{
    return json_pack("{ss ss ss ss}", "kind", role_name(token->role), "subject", token->subject,
                     "token_id", token->id, "role", role_name(token->role));
}

struct token token_from_actor(const json_t *actor)
{
    struct token token = {.role = role_from_name(json_get_string(actor, "role", NULL))};
    text_copy(token.id, sizeof(token.id), json_get_string(actor, "token_id", ""));
    text_copy(token.subject, sizeof(token.subject), json_get_string(actor, "subject", ""));
    return token;
}

int64_t token_expiry_within(const struct token *token, int64_t ttl_s)
{
    int64_t wanted = ttl_s ? clock_wall_ms() + ttl_s * 1000 : 0;
    return wanted && token->expires_ms ? MIN(wanted, token->expires_ms)
                                       : MAX(wanted, token->expires_ms);
}

bool token_check_project(const struct token *token, const char *project, struct error *err)
{
    size_t length = strspn(project, "abcdefghijklmnopqrstuvwxyz0123456789-_");
    if (project[length] || length == 0 || length >= NAME_SIZE)
        return error_set(err, ERROR_BAD_REQUEST, "project must be up to %d of a-z, 0-9, - and _",
                         NAME_SIZE - 1);
    return token_reaches_project(token, project) ||
           error_set(err, ERROR_FORBIDDEN, "only the first admin token reaches other projects");
}
